//! The limits on chat templates.

/// Bytes in a chat template's source.
pub const TEMPLATE_SOURCE_BYTES: usize = 256 << 10;
/// Words and symbols in one chain of operators, which compiles recursively and in quadratic time.
pub const TEMPLATE_CHAIN_TOKENS: usize = 2_000;
/// Work in one rendering. A unit buys an instruction or 64 bytes, so this bounds memory too.
pub const TEMPLATE_FUEL: u64 = 4_000_000;
/// Bytes in the prompt, and in any one value on the way to it.
pub const TEMPLATE_VALUE_BYTES: usize = 8 << 20;
/// Levels of lists and maps in one value.
pub const TEMPLATE_VALUE_DEPTH: usize = 64;
/// The stack that a template runs on, which holds the deepest recursion that the rest allows.
pub const TEMPLATE_STACK_BYTES: usize = 64 << 20;

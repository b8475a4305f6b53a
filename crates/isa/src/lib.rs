//! The contract between Millstream's compiler and its devices.
//!
//! [`op`] lists the instructions, [`mod@reference`] defines every bit that they produce, and [`Device`] is
//! what runs them. This crate does no I/O.

pub mod access;
pub mod arith;
pub mod assembly;
mod counters;
mod device;
mod encoding;
mod fault;
mod field;
pub mod format;
pub mod machine;
pub mod manual;
pub mod op;
pub mod operand;
#[cfg(feature = "random")]
pub mod random;
pub mod reference;
mod sequencer;
pub mod special;
pub mod systemverilog;
mod table;
mod version;
mod violation;

pub use counters::Counters;
pub use device::{Arguments, Device, DeviceError, DramLayout, Entry, ReadOnlyDram};
pub use encoding::{Instruction, decode_program, encode_program};
pub use fault::{Fault, FaultCode};
pub use format::Format;
pub use machine::Machine;
pub use op::Op;
pub use operand::{Unit, Waits};
pub use sequencer::Sequencer;
pub use version::{Form, InstructionSet, Unsupported, version_needed};
pub use violation::{Rule, Violation};

/// The latest version. Each adds [`Form`]s, and changes no encoding and no result.
pub const ISA_VERSION: u32 = 2;
/// Every instruction is this long.
pub const INSTRUCTION_BYTES: usize = 64;
/// Registers of 64 bits. `r0` is always zero.
pub const REGISTERS: usize = 32;
/// The host sets this many registers, from `r1` on.
pub const ARGUMENTS: usize = 8;
/// How deep loops may nest.
pub const MAX_LOOP_DEPTH: usize = 4;
/// The greatest count of rows, columns or iterations.
pub const MAX_COUNT: u64 = (1 << 20) - 1;
/// The greatest number of terms in a matrix product's sum; 48 bits hold that many, unless shifts scale them.
pub const MAX_INPUTS: u64 = (1 << 17) - 1;
/// No unit ever has more instructions than this issued and not complete.
pub const MAX_OUTSTANDING: u8 = 128;
/// Elements in a group: the granule of vector rows and of weight scales.
pub const GROUP: usize = 32;
/// Transfers, tiles and rows of 16-bit elements start on multiples of this many bytes.
pub const LINE_BYTES: usize = 64;

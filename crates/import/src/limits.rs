//! The largest sizes that a checkpoint may have. Each is well above any published model's, and together
//! they keep every product within 64 bits and every graph quick to build.

/// Layers.
pub const LAYERS: usize = 1024;
/// Tokens in the vocabulary.
pub const VOCABULARY: usize = 1 << 22;
/// Elements in one token's value, all heads together. A longer dot product could overflow 48 bits.
pub const WIDTH: usize = (1 << 17) - 1;
/// Heads, or groups of heads, in a layer.
pub const HEADS: usize = 1024;
/// Elements in a head, and the size of a state or of a latent.
pub const HEAD_WIDTH: usize = 4096;
/// Taps of a convolution.
pub const TAPS: usize = 32;
/// Routed experts in a layer.
pub const EXPERTS: usize = 4096;
/// Layers times experts, and layers times heads of latent attention: each has matrices of its own.
pub const MATRIX_SETS: usize = 1 << 17;
/// KV heads in all layers together. Each has instructions of its own. LLaMA-65B has 5,120.
pub const KV_HEADS: usize = 1 << 14;
/// Positions in a context or a window. RoPE needs each to be exact in f32.
pub const CONTEXT: usize = 1 << 24;
/// Elements in all matrices together.
pub const PARAMETERS: u64 = 1 << 43;
/// Bytes in an index of shards. A tensor takes about 100, and Kimi K3 has half a million.
pub const INDEX_BYTES: u64 = 128 << 20;
/// Bytes in the headers of all shards together. A tensor takes about 130.
pub const HEADER_BYTES: u64 = 128 << 20;
/// Files that an index names.
pub const SHARDS: usize = 10_000;
/// Bytes in the headers of a GGUF file's parts together. Gemma 4's, with its vocabulary, has 16 MB.
pub const GGUF_HEADER_BYTES: u64 = 64 << 20;
/// Keys, and tensors, in a GGUF file's parts together.
pub const GGUF_ENTRIES: usize = 1 << 16;
/// Bytes in a piece of a SentencePiece vocabulary. Finding its merges takes quadratic time.
pub const PIECE_BYTES: usize = 256;
/// Groups in a compressed-tensors config. Each is tried on every module.
pub const SCHEMES: usize = 64;

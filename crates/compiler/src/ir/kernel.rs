//! What a tile operation does. A kernel names no buffer and no symbol, so the same one recurs in every layer.

use std::rc::Rc;

use millstream_graph::{Binary, Groups, Unary};
use millstream_isa::Format;
use millstream_quantize::StateBits;

use super::buffer::View;
use super::op::TileOp;

/// An f32 that is equal only to the same bits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Float(u32);

impl Float {
    pub(crate) fn get(self) -> f32 {
        f32::from_bits(self.0)
    }
}

impl From<f32> for Float {
    fn from(value: f32) -> Self {
        Self(value.to_bits())
    }
}

impl std::fmt::Debug for Float {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.get().fmt(out)
    }
}

/// Each variant's comment lists its inputs, then its outputs after an arrow, then its symbols in brackets. A buffer
/// that is changed in place is on both sides.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kernel {
    /// → rows \[call rows\], which are so far apart.
    Input { stride: u32 },
    /// rows → \[call rows\]
    Output,
    /// → fixed rows \[parameter\], whose rows are so far apart.
    Param { stride: u32 },
    /// → the rows of each token's position \[table\]
    ByPosition,
    /// → packed matrices, as fixed rows that are tiles \[bank\]
    Weights { format: Format, inputs: usize, outputs: usize },
    /// buffer → spilled buffer
    Spill,
    /// spilled buffer → buffer
    Reload,
    /// x → y
    Reshape,
    /// first, second → y
    Concat,
    /// whole → piece
    Slice,
    /// piece → whole, of which it writes only that part.
    Place,
    /// x → y
    Unary(Unary),
    /// x, and the source unless it is a scalar → y
    Binary(Binary, Source),
    /// `x × first source + second source`, likewise.
    MulAdd(Source, Source),
    /// x → y
    RmsNorm { epsilon: Float },
    /// x → y
    LayerNorm { epsilon: Float },
    /// x → y
    Softmax,
    /// each candidate, gain, query → y
    Mix { epsilon: Float },
    /// x, angles → y
    Rope,
    /// x → codes
    Quantize,
    /// x → codes that fit a byte, for a cache of this format, with scales that are no powers of two.
    QuantizeBytes(Format),
    /// x → y \[Hadamard matrix\], head by head.
    Hadamard,
    /// piece, and the steps unless it is the first → the steps of all pieces so far
    Step,
    /// piece, steps → codes, of which it writes only that part.
    Round,
    /// codes, and the weights if they are on chip → y \[bank\]
    MatMul { format: Format },
    /// codes → \[cache\]
    Append(Cache),
    /// x → queries, scaled, for cached heads that each serve `group`.
    Queries { scale: Float, group: usize },
    /// queries, and the sinks of all heads if there are any → y \[keys, values\]
    Attention(Attention),
    /// → window, of which it writes the earlier tokens \[state\], whose rows are so far apart.
    LoadHistory { stride: u32 },
    /// x, taps, window → y, window
    Conv,
    /// window → \[state\]
    StoreHistory { stride: u32 },
    /// → fixed rows \[state\]
    LoadState(Recurrence),
    /// queries, keys, values, log decay, strength → y \[state\]. A resident state is a buffer on both sides instead.
    Recurrence(Recurrence),
    /// fixed rows → \[state\]
    StoreState(Recurrence),
    /// scores → marks
    Choose { count: usize, groups: Option<Groups> },
    /// marks, scores → each expert's weight
    Weigh { normalise: bool, scale: Float },
    /// x, marks, weights → y \[what the expert names\]
    Experts(Rc<Expert>),
    /// The same on spilled buffers. With several slabs, it has a second output for its own use.
    SpilledExperts(Rc<Expert>, ExpertsPlan),
    /// x → y \[bank\]
    Conv2d(Conv2d),
    /// codes → \[logits, each band, and the centre if there is one\]
    Head(Head),
}

/// An operand of a function of elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    /// Shaped as the result.
    Full,
    /// An element for each head of each token.
    Column,
    /// One head's elements, for all heads and tokens.
    Row,
    Scalar(Float),
}

/// One head of a cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cache {
    pub(crate) width: usize,
    pub(crate) format: Format,
    pub(crate) window: Option<usize>,
    /// A later layer reads it too. By then a long call could have overwritten a ring, so it keeps every position.
    pub(crate) is_read_later: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Attention {
    pub(crate) keys: Cache,
    pub(crate) values: Cache,
    /// The values are the keys, as with a latent.
    pub(crate) shared: bool,
    /// Query heads for each cached head.
    pub(crate) group: usize,
    pub(crate) soft_cap: Option<Float>,
    pub(crate) plan: AttentionPlan,
}

/// How attention walks over heads, tokens and blocks of positions. No choice here changes a bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AttentionPlan {
    /// Cached heads at once. For one token they share vector instructions; for several they take turns.
    pub(crate) heads: usize,
    /// Tokens at once, if that is fewer than the tile has.
    pub(crate) tokens: Option<usize>,
    /// Unless it is 0, whole blocks go in two runs of so many, which take turns.
    pub(crate) blocks: usize,
    /// Blocks are loaded into the scratchpad, and multiplied from there.
    pub(crate) staged: bool,
}

impl AttentionPlan {
    pub(crate) const PLAIN: Self = Self { heads: 1, tokens: None, blocks: 0, staged: false };
}

/// How a recurrence's update comes from the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Rule {
    /// `strength × (value − S · key)`
    Delta,
    /// `strength × value`
    Additive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Method {
    /// Token by token, with each head's state loaded and stored in its turn.
    Streamed,
    /// Token by token, on a state that other operations load and store.
    Resident,
    /// Many tokens at once, on the matrix unit.
    Chunked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Recurrence {
    pub(crate) rule: Rule,
    pub(crate) method: Method,
    pub(crate) bits: StateBits,
    /// Of one head's state as it is stored: its rows, and the bytes from each to the next.
    pub(crate) rows: usize,
    pub(crate) row_bytes: u32,
    /// Heads in the whole state, of which an operation may have only a piece.
    pub(crate) all_heads: usize,
}

impl Recurrence {
    pub(crate) fn head_bytes(self) -> u64 {
        self.rows as u64 * u64::from(self.row_bytes)
    }

    pub(crate) fn slot_bytes(self) -> u64 {
        self.all_heads as u64 * self.head_bytes()
    }
}

/// What each routed expert does to the tokens that chose it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Expert {
    pub(crate) input: View,
    pub(crate) ops: Vec<TileOp>,
    pub(crate) output: View,
    /// For each symbol, the bytes from one expert's part to the next one's.
    pub(crate) strides: Vec<u64>,
    /// How many experts a token chooses.
    pub(crate) chosen: usize,
}

/// How experts serve more tokens than the scratchpad holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ExpertsPlan {
    /// The most tokens that an expert takes at once.
    pub(crate) rows: usize,
    /// All the tokens' inputs are loaded once. Otherwise each is loaded for each of its experts.
    pub(crate) keeps_input: bool,
    /// Runs of the result's columns, which are summed on chip one after another.
    pub(crate) slabs: usize,
}

/// Each pair is a height, then a width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Conv2d {
    pub(crate) format: Format,
    pub(crate) size: [usize; 2],
    pub(crate) window: [usize; 2],
    pub(crate) stride: [usize; 2],
    pub(crate) padding: [usize; 2],
    pub(crate) padded: [usize; 2],
    pub(crate) places: [usize; 2],
    /// Lines of the result in one product.
    pub(crate) band: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Head {
    /// The rows and the format of each band of token ids.
    pub(crate) bands: Rc<[(usize, Format)]>,
    pub(crate) centred: bool,
    pub(crate) soft_cap: Option<Float>,
    /// Logits in each part that leaves for DRAM.
    pub(crate) part: usize,
}

impl Kernel {
    /// The inputs, by their places, whose buffers its first output may take over.
    pub(crate) fn in_place(&self) -> &'static [usize] {
        match self {
            Self::Binary(_, Source::Full) | Self::MulAdd(Source::Full, _) => &[0, 1],
            Self::Unary(_)
            | Self::Binary(..)
            | Self::MulAdd(..)
            | Self::RmsNorm { .. }
            | Self::LayerNorm { .. }
            | Self::Softmax
            | Self::Rope
            | Self::Conv => &[0],
            _ => &[],
        }
    }

    /// Whether it only loads what no program changes, so that loading again replaces a spill.
    pub(crate) fn loads_constant(&self) -> bool {
        matches!(self, Self::Input { .. } | Self::Param { .. } | Self::ByPosition)
    }

    /// Whether it must keep its order with others that name the same piece of a symbol.
    pub(crate) fn is_stateful(&self) -> bool {
        matches!(
            self,
            Self::Append(_)
                | Self::Attention(_)
                | Self::LoadHistory { .. }
                | Self::StoreHistory { .. }
                | Self::LoadState(_)
                | Self::Recurrence(_)
                | Self::StoreState(_)
        )
    }
}

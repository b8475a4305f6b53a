//! Where each symbol lies in DRAM. All of a model's programs share one layout.

use millstream_graph::Model;
use millstream_image::{Buffer, Routes, Slot, Span};
use millstream_isa::Machine;
use millstream_isa::machine::zynq::ROW_BYTES;

use crate::build::{Address, GRANULE, row_bytes};
use crate::ir::{CallRows, Constant, Item, Symbol, Symbols, Variable};
use crate::kernels::CacheRows;

/// What the sizes of variables follow from.
#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    pub(crate) context: usize,
    /// The most tokens in any call, and the most of them that get logits.
    pub(crate) rows: usize,
    pub(crate) logit_rows: usize,
    pub(crate) spilled_bytes: u64,
}

/// Each part of DRAM is counted from its own start. The programs follow the constants.
pub(crate) struct Layout {
    pub(crate) context: usize,
    offsets: Vec<(Address, u64)>,
    pub(crate) constants_bytes: u64,
    pub(crate) spills: Address,
    pub(crate) writable_bytes: u64,
}

/// What the host must know of the variables.
#[derive(Default)]
pub(crate) struct Directory {
    pub(crate) embeddings: Option<Buffer>,
    pub(crate) logits: Option<Buffer>,
    pub(crate) routes: Vec<Routes>,
    pub(crate) rings: Vec<Span>,
    pub(crate) ring_slack: Option<usize>,
}

fn variable_bytes(variable: Variable, sizes: Sizes) -> u64 {
    match variable {
        Variable::Rows { of, width } => {
            let rows = if of == CallRows::Logits { sizes.logit_rows } else { sizes.rows };
            rows as u64 * u64::from(row_bytes(width))
        }
        Variable::Cache { cache, heads } => {
            heads as u64 * cache.format.matrix_bytes(CacheRows::of(cache, sizes.context).rows, cache.width)
        }
        Variable::Columns { .. } => 0,
        Variable::State { slot_bytes } => slot_bytes * Slot::COUNT as u64,
    }
}

impl Layout {
    pub(crate) fn new(model: &Model, symbols: &Symbols, sizes: Sizes, machine: &Machine) -> Self {
        let matrix_alignment = if machine.platform.memory.deal_rows { ROW_BYTES } else { GRANULE };
        let mut constants_bytes = 0u64;
        let mut variables_bytes = 0;
        let take = |end: &mut u64, bytes: u64| std::mem::replace(end, *end + bytes.next_multiple_of(GRANULE));
        let mut offsets: Vec<(Address, u64)> = Vec::with_capacity(symbols.items.len());
        for item in &symbols.items {
            offsets.push(match item {
                Item::Constant(constant) => {
                    if matches!(constant, Constant::Matrices(..)) {
                        constants_bytes = constants_bytes.next_multiple_of(matrix_alignment);
                    }
                    let offset = take(&mut constants_bytes, constant.bytes(model, sizes.context));
                    (Address::read_only(offset), offset)
                }
                Item::Variable(variable) => {
                    let offset = match *variable {
                        Variable::Columns { of, first } => offsets[of.0].1 + 4 * first as u64,
                        _ => take(&mut variables_bytes, variable_bytes(*variable, sizes)),
                    };
                    (Address::writable(offset), offset)
                }
            });
        }
        Self {
            context: sizes.context,
            offsets,
            constants_bytes,
            spills: Address::writable(variables_bytes),
            writable_bytes: variables_bytes + sizes.spilled_bytes,
        }
    }

    pub(crate) fn address(&self, symbol: Symbol) -> Address {
        self.offsets[symbol.0].0
    }

    /// In the order of their addresses.
    pub(crate) fn constants(&self, symbols: &Symbols) -> Vec<(u64, Constant)> {
        let constant = |(item, &(_, offset)): (&Item, _)| match item {
            Item::Constant(constant) => Some((offset, constant.clone())),
            Item::Variable(_) => None,
        };
        symbols.items.iter().zip(&self.offsets).filter_map(constant).collect()
    }

    /// The writable part starts at `read_only_bytes`.
    pub(crate) fn directory(&self, symbols: &Symbols, sizes: Sizes, read_only_bytes: u64) -> Directory {
        let mut directory = Directory::default();
        for (item, (_, offset)) in symbols.items.iter().zip(&self.offsets) {
            let Item::Variable(variable) = *item else { continue };
            let address = read_only_bytes + offset;
            match variable {
                Variable::Rows { of, width } => {
                    let buffer = Buffer { address, stride: row_bytes(width), width };
                    match of {
                        CallRows::Embeddings => directory.embeddings = Some(buffer),
                        CallRows::Logits => directory.logits = Some(buffer),
                        CallRows::Routes { layer, is_main: true } => {
                            directory.routes.push(Routes { layer, weights: buffer })
                        }
                        CallRows::Routes { is_main: false, .. } | CallRows::Hidden => {}
                    }
                }
                Variable::Cache { cache, .. } => {
                    if let CacheRows { rows, window: Some(window), is_ring: true } =
                        CacheRows::of(cache, self.context)
                    {
                        directory.rings.push(Span { address, bytes: variable_bytes(variable, sizes) });
                        directory.ring_slack =
                            Some(directory.ring_slack.unwrap_or(usize::MAX).min(rows - window));
                    }
                }
                Variable::Columns { .. } | Variable::State { .. } => {}
            }
        }
        directory
    }
}

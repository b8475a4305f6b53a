//! The things in DRAM that operations name. All of a model's programs share them.

use std::collections::HashMap;
use std::ops::Range;

use millstream_graph::{BankId, Param, Rope};
use millstream_isa::Format;

use super::kernel::Cache;

/// An index into [`Symbols`]; in an [expert](super::Expert), into the symbols of the operation that runs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Symbol(pub(crate) usize);

/// Something in the read-only part.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Constant {
    /// The bank's matrices, one after another. Only a lone matrix can be cut to some of its rows.
    Matrices(BankId, Range<usize>, Format),
    /// The row that calibration has subtracted from each of this head's, as a `w16` matrix.
    HeadCentre(BankId),
    /// An orthogonal matrix that mixes the elements of a head of this width.
    Hadamard(usize),
    /// The parameter's elements in f32, as rows of this width that each start on a group.
    Rows(Param, usize),
    /// For each position of the context, a row of cosines and a row of sines, each as wide as the rotated part of
    /// a head. The first half of the sines is negated.
    Rope(Rope),
    /// The same from a stored table, with one row of f32 for each position.
    Positions(Param),
}

/// Rows of f32 that pass between the host and the programs, one for each token of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CallRows {
    Embeddings,
    Logits,
    /// The main network's last hidden rows, for the draft network.
    Hidden,
    /// Each expert's weight in a layer of the main network, or of the draft.
    Routes {
        layer: Option<usize>,
        is_main: bool,
    },
}

/// Something in the writable part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Variable {
    Rows {
        of: CallRows,
        width: usize,
    },
    /// Earlier rows from their column `first` on. It takes no room of its own.
    Columns {
        of: Symbol,
        first: usize,
    },
    Cache {
        cache: Cache,
        heads: usize,
    },
    /// A copy of a recurrence's or a convolution's state for each slot.
    State {
        slot_bytes: u64,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Item {
    Constant(Constant),
    Variable(Variable),
}

/// In the order of their first use, which is nearly the order in which decode reads them.
#[derive(Default)]
pub(crate) struct Symbols {
    pub(crate) items: Vec<Item>,
    /// The symbols that two graphs or layers may share, in short lists.
    shared: HashMap<String, Vec<Symbol>>,
}

impl Symbols {
    /// A variable that is nobody else's.
    pub(crate) fn private(&mut self, variable: Variable) -> Symbol {
        self.add(Item::Variable(variable))
    }

    pub(crate) fn rows(&mut self, of: CallRows, width: usize) -> Symbol {
        self.share(format!("{of:?}"), Item::Variable(Variable::Rows { of, width }))
    }

    pub(crate) fn constant(&mut self, constant: Constant) -> Symbol {
        let list = match &constant {
            Constant::Matrices(bank, ..) | Constant::HeadCentre(bank) => bank.0.to_string(),
            Constant::Rows(param, _) | Constant::Positions(param) => param.tensor.clone(),
            Constant::Rope(_) | Constant::Hadamard(_) => String::new(),
        };
        self.share(list, Item::Constant(constant))
    }

    fn share(&mut self, list: String, item: Item) -> Symbol {
        let known = self.shared.get(&list).into_iter().flatten().find(|known| self.items[known.0] == item);
        known.copied().unwrap_or_else(|| {
            let symbol = self.add(item);
            self.shared.entry(list).or_default().push(symbol);
            symbol
        })
    }

    fn add(&mut self, item: Item) -> Symbol {
        self.items.push(item);
        Symbol(self.items.len() - 1)
    }
}

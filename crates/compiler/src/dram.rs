//! Lays out DRAM as the programs ask for things. All of a model's programs share one layout.

use std::collections::HashMap;

use millstream_graph::{Model, ValueId};
use millstream_isa::GROUP;

use crate::contents::Constant;

const GRANULE: u64 = 4 * GROUP as u64;

/// Something in the writable part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Variable {
    Embeddings,
    Logits,
    /// The main network's last hidden rows, for the draft network.
    Hidden,
    /// The cache, state or routes of a node.
    Node {
        draft: bool,
        node: ValueId,
    },
}

pub(crate) struct Dram {
    pub(crate) constants: Vec<(u64, Constant)>,
    pub(crate) constants_end: u64,
    pub(crate) variables_end: u64,
    variables: HashMap<Variable, u64>,
}

impl Dram {
    /// The writable part will begin at `read_only_bytes`.
    pub(crate) fn new(read_only_bytes: u64) -> Self {
        Self {
            constants: Vec::new(),
            constants_end: 0,
            variables_end: read_only_bytes,
            variables: HashMap::new(),
        }
    }

    /// The address of a constant. Constants lie in the order of their first use, which is how decode reads them.
    pub(crate) fn constant(&mut self, constant: Constant, model: &Model) -> u64 {
        if let Some((address, _)) = self.constants.iter().find(|(_, placed)| *placed == constant) {
            return *address;
        }
        let address = self.constants_end;
        self.constants_end += constant.bytes(model).next_multiple_of(GRANULE);
        self.constants.push((address, constant));
        address
    }

    /// The address of a variable, which has the same size in every program.
    pub(crate) fn variable(&mut self, variable: Variable, bytes: u64) -> u64 {
        *self.variables.entry(variable).or_insert_with(|| {
            let address = self.variables_end;
            self.variables_end += bytes.next_multiple_of(GRANULE);
            address
        })
    }
}

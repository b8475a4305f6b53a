//! The format of each tensor.

use std::collections::BTreeMap;
use std::fmt;

use millstream_graph::{Bank, BankId, Model};
use millstream_quantize::{AnyFormat, Precision, Runs, family_name, tensor_kind};
use serde::Serialize;

use crate::table::Table;

/// What a candidate keeps everything in.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Formats {
    cache_bits: usize,
    state_bits: usize,
    pub(super) tensors: Vec<Tensor>,
}

/// A matrix of the main network, the like matrices of a layer's experts, or a band of the head.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Tensor {
    #[serde(skip)]
    bank: BankId,
    #[serde(skip)]
    pub(super) kind: String,
    tensor: String,
    family: &'static str,
    pub(super) layer: Option<usize>,
    /// The first and the last id of a band.
    tokens: Option<[usize; 2]>,
    format: String,
    runs_on_device: bool,
    weights: u64,
    bits_per_weight: f64,
    /// That of its products alone, if layers' errors were measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) error: Option<f64>,
}

/// The name of a bank's tensors, with `*` for the part in which they differ.
fn shared_name(bank: &Bank) -> String {
    let [first, last] = [0, bank.matrices.len() - 1].map(|matrix| bank.matrices[matrix].tensor.split('.'));
    Vec::from_iter(first.zip(last).map(|(first, last)| if first == last { first } else { "*" })).join(".")
}

impl Formats {
    pub(super) fn new(model: &Model, map: &Precision<AnyFormat>) -> Self {
        let mut tensors = Vec::new();
        for id in model.main_banks() {
            let bank = &model[id];
            for (rows, format) in map.bands(bank) {
                let weights = rows.len() * bank.inputs();
                tensors.push(Tensor {
                    bank: id,
                    kind: tensor_kind(bank),
                    tensor: shared_name(bank),
                    family: family_name(bank.role),
                    layer: bank.layer,
                    tokens: (rows.len() < bank.outputs()).then(|| [rows.start, rows.end - 1]),
                    format: format.to_string(),
                    runs_on_device: matches!(format, AnyFormat::Device(_)),
                    weights: (bank.matrices.len() * weights) as u64,
                    bits_per_weight: format.matrix_bits(rows.len(), bank.inputs()) as f64 / weights as f64,
                    error: None,
                });
            }
        }
        Self { cache_bits: map.cache.format().code_bits(), state_bits: 8 * map.state.bytes(), tensors }
    }

    pub(super) fn bits_per_weight(&self) -> f64 {
        let bits: f64 =
            self.tensors.iter().map(|tensor| tensor.bits_per_weight * tensor.weights as f64).sum();
        bits / self.tensors.iter().map(|tensor| tensor.weights).sum::<u64>() as f64
    }

    pub(super) fn add_errors(&mut self, errors: &BTreeMap<BankId, f64>) {
        self.tensors.iter_mut().for_each(|tensor| tensor.error = errors.get(&tensor.bank).copied());
    }
}

/// A line for each kind of tensor and format.
impl fmt::Display for Formats {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut lines: BTreeMap<_, Vec<&Tensor>> = BTreeMap::new();
        for tensor in &self.tensors {
            lines.entry((tensor.family, &tensor.kind, &tensor.format)).or_default().push(tensor);
        }
        let mut table = Table::of_words(["Family", "tensor", "format", "where"]);
        for ((family, kind, format), tensors) in lines {
            let layers = Runs::from_iter(tensors.iter().filter_map(|tensor| tensor.layer)).to_string();
            let bands =
                tensors.iter().filter_map(|tensor| tensor.tokens).flat_map(|[first, last]| first..=last);
            let places = [("layers", layers), ("tokens", Runs::from_iter(bands).to_string())];
            let place = places.into_iter().find(|(_, runs)| !runs.is_empty());
            let place = place.map(|(what, runs)| format!("{what} {runs}")).unwrap_or_default();
            table.row([family, kind, format, &place]);
        }
        table.fmt(out)
    }
}

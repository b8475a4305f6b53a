//! The parts of a model that a map can tell apart, and the map that gives each a format.

use std::collections::BTreeMap;
use std::ops::Range;

use millstream_graph::{Bank, BankId, Model, Op, Role};
use millstream_isa::{Format, Machine};
use millstream_quantize::{Precision, Rule, Scope, family_name, tensor_kind};

/// Where the multipliers set the pace, a byte saved still counts for this share of its time on the port.
const IDLE_BYTE_WORTH: f64 = 0.01;
/// Tokenizers number their commonest tokens first. So the head is cut here, and again at each double of it.
const FIRST_BAND_TOKENS: usize = 256;

/// One kind of tensor in one layer, or one band of the head.
#[derive(Clone)]
pub(super) struct Part {
    pub(super) role: Role,
    pub(super) layer: Option<usize>,
    pub(super) kind: String,
    pub(super) banks: Vec<BankId>,
    pub(super) tokens: Option<Range<usize>>,
    /// The share of its bytes that a decode step reads.
    pub(super) streamed: f64,
}

/// A format for each part.
pub(super) type Choice = Vec<Format>;

/// The main network's matrices, except for its gates, which stay at `w16`.
pub(super) struct Parts<'a> {
    pub(super) model: &'a Model,
    pub(super) all: Vec<Part>,
    /// What the memory delivers in a cycle.
    bytes_per_cycle: f64,
    /// What all engines take in one.
    weights_per_cycle: f64,
}

/// A head in bands, or any other part whole.
fn banded(part: Part, vocabulary: usize) -> Vec<Part> {
    if part.role != Role::Head {
        return vec![part];
    }
    let end = |start: usize| (2 * start).max(FIRST_BAND_TOKENS).min(vocabulary);
    let starts = std::iter::successors(Some(0), |&start| Some(end(start)).filter(|&next| next < vocabulary));
    starts.map(|start| Part { tokens: Some(start..end(start)), ..part.clone() }).collect()
}

impl<'a> Parts<'a> {
    pub(super) fn new(model: &'a Model, machine: &Machine, bytes_per_cycle: f64) -> Self {
        let mut streamed = BTreeMap::new();
        for node in &model.main.nodes {
            if let Op::Experts(experts) = &node.op
                && let Op::Choose(choose) = &model.main[experts.chosen].op
            {
                let share = choose.count as f64 / model.main[experts.chosen].shape.width as f64;
                streamed.extend(node.op.banks().into_iter().map(|bank| (bank, share)));
            }
        }
        let mut groups = BTreeMap::<_, Vec<BankId>>::new();
        for bank in model.main_banks().filter(|&bank| model[bank].role != Role::Gate) {
            groups
                .entry((model[bank].role, tensor_kind(&model[bank]), model[bank].layer))
                .or_default()
                .push(bank);
        }
        let part = |((role, kind, layer), banks): (_, Vec<BankId>)| Part {
            role,
            layer,
            kind,
            streamed: streamed.get(&banks[0]).copied().unwrap_or(1.0),
            banks,
            tokens: None,
        };
        Self {
            model,
            all: groups.into_iter().flat_map(|group| banded(part(group), model.vocabulary())).collect(),
            bytes_per_cycle,
            weights_per_cycle: (machine.experiments.engines * machine.core.matrix.weights_per_cycle) as f64,
        }
    }

    pub(super) fn choose(&self, format: impl Fn(&Part) -> Format) -> Choice {
        self.all.iter().map(format).collect()
    }

    /// Adds up a measure of the rows and columns of each of a part's matrices.
    fn sum(&self, part: usize, measure: impl Fn(usize, usize) -> u64) -> u64 {
        let Part { banks, tokens, .. } = &self.all[part];
        let of = |bank: &Bank| {
            bank.matrices.len() as u64
                * measure(tokens.as_ref().map_or(bank.outputs(), Range::len), bank.inputs())
        };
        banks.iter().map(|&bank| of(&self.model[bank])).sum()
    }

    pub(super) fn bytes(&self, part: usize, format: Format) -> u64 {
        self.sum(part, |rows, cols| format.matrix_bytes(rows, cols))
    }

    /// Bits per weight, gates included.
    pub(super) fn bits(&self, choice: &Choice) -> f64 {
        let gates =
            self.model.main_banks().map(|bank| &self.model[bank]).filter(|bank| bank.role == Role::Gate);
        let gates = gates
            .map(|bank| bank.matrices.len() as u64 * Format::W16.matrix_bytes(bank.outputs(), bank.inputs()));
        let bytes: u64 =
            choice.iter().enumerate().map(|(part, &format)| self.bytes(part, format)).chain(gates).sum();
        8.0 * bytes as f64
            / self.model.main_banks().map(|bank| self.model[bank].weights()).sum::<u64>() as f64
    }

    /// What a part adds to a decode step: the longer of its time on the port and on the multipliers.
    pub(super) fn cycles(&self, part: usize, format: Format) -> f64 {
        let weights = self.sum(part, |rows, cols| (rows * cols) as u64);
        let streaming = self.bytes(part, format) as f64 / self.bytes_per_cycle;
        (streaming.max(weights as f64 / self.weights_per_cycle) + IDLE_BYTE_WORTH * streaming)
            * self.all[part].streamed
    }

    pub(super) fn total_cycles(&self, choice: &Choice) -> f64 {
        choice.iter().enumerate().map(|(part, &format)| self.cycles(part, format)).sum()
    }

    /// A short map that makes this choice, with the cache and state of `base`.
    pub(super) fn map(&self, choice: &Choice, base: &Precision) -> Precision {
        let count = |format: &Format| choice.iter().filter(|&chosen| chosen == format).count();
        let weights = crate::tune::FORMATS.into_iter().max_by_key(count).unwrap_or(Format::W8);
        let (chosen, mut rules): (Vec<(&Part, &Format)>, _) =
            (self.all.iter().zip(choice).collect(), Vec::new());
        for family in chosen.chunk_by(|a, b| a.0.role == b.0.role) {
            let scope = Scope { family: Some(family_name(family[0].0.role).to_owned()), ..Scope::default() };
            if family.iter().all(|(_, format)| *format == family[0].1) {
                rules.push(Rule { scope, format: *family[0].1 });
                continue;
            }
            for kind in family.chunk_by(|a, b| a.0.kind == b.0.kind) {
                for format in crate::tune::FORMATS
                    .into_iter()
                    .filter(|format| kind.iter().any(|(_, chosen)| *chosen == format))
                {
                    let parts = kind.iter().filter(|(_, chosen)| **chosen == format).map(|(part, _)| part);
                    let mut scope = scope.clone();
                    if kind[0].0.role == Role::Head {
                        scope.tokens = Some(parts.filter_map(|part| part.tokens.clone()).flatten().collect());
                    } else {
                        scope.tensor = Some(kind[0].0.kind.clone());
                        scope.layers = Some(parts.filter_map(|part| part.layer).collect());
                    }
                    rules.push(Rule { scope, format });
                }
            }
        }
        rules.retain(|rule| rule.format != weights);
        Precision { weights, rules, ..base.clone() }
    }
}

#[test]
fn a_written_map_makes_the_choice_that_it_was_written_for() {
    for name in ["llama", "gemma3", "qwen3_5", "qwen3_5_moe", "kimi_linear", "nemotron_h", "mamba2"] {
        let model = millstream_import::Checkpoint::open(format!("../../tests/models/{name}"))
            .unwrap()
            .model()
            .unwrap();
        let parts = Parts::new(&model, &Machine::preset("kv260").unwrap(), 125.0);
        for spread in 0..4 {
            let format = |part: usize| crate::tune::FORMATS[(part * spread + part * part / 7) % 5];
            let choice: Choice = (0..parts.all.len()).map(format).collect();
            let map =
                Precision::from_toml(&parts.map(&choice, &Precision::uniform(Format::W8)).to_toml()).unwrap();
            map.check(&model).unwrap();
            for (part, format) in parts.all.iter().zip(&choice) {
                for bank in part.banks.iter().map(|&bank| &model[bank]) {
                    let rows = part.tokens.clone().unwrap_or(0..bank.outputs());
                    let covers = |(band, chosen): &(Range<usize>, Format)| {
                        band.start <= rows.start && rows.end <= band.end && chosen == format
                    };
                    assert!(map.bands(bank).iter().any(covers), "{name} {}", part.kind);
                }
            }
        }
    }
}

#[test]
fn narrowing_saves_cycles_only_while_the_port_sets_the_pace() {
    let model = millstream_import::Checkpoint::open("../../tests/models/llama").unwrap().model().unwrap();
    let gain = |weights: u64, engines: u64, bytes_per_cycle: f64| {
        let mut machine = Machine::preset("kv260").unwrap();
        (machine.core.matrix.weights_per_cycle, machine.experiments.engines) = (weights, engines);
        let parts = Parts::new(&model, &machine, bytes_per_cycle);
        parts.cycles(0, Format::W8) / parts.cycles(0, Format::W4)
    };
    assert!(gain(64, 1, 125.0) < 1.01);
    assert!([gain(256, 1, 125.0), gain(64, 4, 125.0), gain(64, 1, 30.0)].iter().all(|&gain| gain > 1.7));
}

//! The parts of a model that a map can tell apart, what each may be set to, and the map that makes a choice of those.

use std::collections::BTreeMap;
use std::ops::Range;

use millstream_graph::{Bank, BankId, Model, Op, Role};
use millstream_isa::{Format, GROUP};
use millstream_quantize::{CacheBits, Precision, Rule, Scope, StateBits, family_name, tensor_kind};

/// Tokenizers number their commonest tokens first. So the head's first band ends here, and each later one half as far again.
const FIRST_BAND_TOKENS: usize = 256;

/// What a part is set to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Setting {
    Weights(Format),
    Cache(CacheBits),
    State(StateBits),
}

/// One kind of tensor in one layer, or one band of the head.
#[derive(Clone)]
pub(super) struct Matrices {
    pub(super) role: Role,
    pub(super) layer: Option<usize>,
    pub(super) kind: String,
    pub(super) banks: Vec<BankId>,
    /// The rows of a band of the head.
    pub(super) tokens: Option<Range<usize>>,
    /// The share of its bytes that a decode step reads.
    pub(super) streamed: f64,
}

#[derive(Clone)]
pub(super) struct Part {
    /// `None` for the cache and the state.
    pub(super) matrices: Option<Matrices>,
    /// The widest first.
    pub(super) settings: Vec<Setting>,
}

/// A setting for each part.
pub(super) type Choice = Vec<Setting>;

/// The main network's matrices, then its cache and its state.
pub(super) struct Parts<'a> {
    pub(super) model: &'a Model,
    pub(super) all: Vec<Part>,
}

impl Matrices {
    /// A head in bands, or any others whole.
    fn banded(self, vocabulary: usize) -> Vec<Self> {
        if self.role != Role::Head {
            return vec![self];
        }
        let end =
            |start: usize| (start + start / 2).next_multiple_of(GROUP).max(FIRST_BAND_TOKENS).min(vocabulary);
        let starts =
            std::iter::successors(Some(0), |&start| Some(end(start)).filter(|&next| next < vocabulary));
        starts.map(|start| Self { tokens: Some(start..end(start)), ..self.clone() }).collect()
    }

    /// Those that it has of one of its banks.
    pub(super) fn rows(&self, bank: &Bank) -> Range<usize> {
        self.tokens.clone().unwrap_or(0..bank.outputs())
    }

    /// Adds up a measure of the rows and columns of each.
    fn sum(&self, model: &Model, measure: impl Fn(usize, usize) -> u64) -> u64 {
        let of = |bank: &Bank| bank.matrices.len() as u64 * measure(self.rows(bank).len(), bank.inputs());
        self.banks.iter().map(|&bank| of(&model[bank])).sum()
    }

    pub(super) fn weights(&self, model: &Model) -> u64 {
        self.sum(model, |rows, cols| (rows * cols) as u64)
    }

    pub(super) fn bytes(&self, model: &Model, format: Format) -> u64 {
        self.sum(model, |rows, cols| format.matrix_bytes(rows, cols))
    }
}

impl<'a> Parts<'a> {
    /// The cache and the state may have these widths, the widest first.
    pub(super) fn new(model: &'a Model, caches: &[CacheBits], states: &[StateBits]) -> Self {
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
        for id in model.main_banks() {
            groups.entry((model[id].role, tensor_kind(&model[id]), model[id].layer)).or_default().push(id);
        }
        let matrices = |((role, kind, layer), banks): (_, Vec<BankId>)| Matrices {
            role,
            layer,
            kind,
            tokens: None,
            streamed: streamed.get(&banks[0]).copied().unwrap_or(1.0),
            banks,
        };
        let part = |matrices| Part {
            matrices: Some(matrices),
            settings: Precision::WEIGHT_FORMATS.map(Setting::Weights).into(),
        };
        let others = [
            Vec::from_iter(caches.iter().copied().map(Setting::Cache)),
            Vec::from_iter(states.iter().copied().map(Setting::State)),
        ];
        let others = others.map(|settings| Part { matrices: None, settings });
        let weights =
            groups.into_iter().flat_map(|group| matrices(group).banded(model.vocabulary())).map(part);
        Self { model, all: weights.chain(others).collect() }
    }

    /// Each part of matrices, with its number.
    pub(super) fn matrices(&self) -> impl Iterator<Item = (usize, &Matrices)> {
        self.all.iter().enumerate().filter_map(|(number, part)| Some((number, part.matrices.as_ref()?)))
    }

    pub(super) fn widest(&self) -> Choice {
        self.all.iter().map(|part| part.settings[0]).collect()
    }

    /// What every cost is counted from, even where the cache or the state may not be so wide.
    pub(super) fn baseline(&self) -> Choice {
        let exact = |setting| match setting {
            Setting::Weights(_) => Setting::Weights(Format::W16),
            Setting::Cache(_) => Setting::Cache(CacheBits::Sixteen),
            Setting::State(_) => Setting::State(StateBits::ThirtyTwo),
        };
        self.widest().into_iter().map(exact).collect()
    }

    /// These formats, with the widest cache and state.
    pub(super) fn with_formats(&self, format: impl Fn(&Matrices) -> Format) -> Choice {
        let mut choice = self.widest();
        self.matrices().for_each(|(part, matrices)| choice[part] = Setting::Weights(format(matrices)));
        choice
    }

    /// What `--precision` gives for a format's name.
    pub(super) fn uniform(&self, format: Format) -> Choice {
        self.with_formats(|matrices| if matrices.role == Role::Gate { Format::W16 } else { format })
    }

    /// The fewest bytes that the matrices can have. Padding makes no format smaller than a narrower one.
    pub(super) fn smallest(&self) -> Choice {
        let narrowest = Precision::WEIGHT_FORMATS.into_iter().min_by_key(|format| format.code_bits());
        self.with_formats(|_| narrowest.unwrap_or(Format::W16))
    }

    /// The same with the narrowest cache and state too.
    pub(super) fn narrowest(&self) -> Choice {
        let narrow = |(part, smallest): (&Part, Setting)| match part.matrices {
            Some(_) => smallest,
            None => part.settings[part.settings.len() - 1],
        };
        self.all.iter().zip(self.smallest()).map(narrow).collect()
    }

    /// Of its matrices. The cache and the state have none.
    pub(super) fn bytes(&self, part: usize, setting: Setting) -> u64 {
        match (&self.all[part].matrices, setting) {
            (Some(matrices), Setting::Weights(format)) => matrices.bytes(self.model, format),
            _ => 0,
        }
    }

    pub(super) fn weights(&self) -> u64 {
        self.model.main_banks().map(|bank| self.model[bank].weights()).sum()
    }

    pub(super) fn total_bytes(&self, choice: &Choice) -> u64 {
        choice.iter().enumerate().map(|(part, &setting)| self.bytes(part, setting)).sum()
    }

    /// Bits per weight.
    pub(super) fn bits(&self, choice: &Choice) -> f64 {
        8.0 * self.total_bytes(choice) as f64 / self.weights() as f64
    }

    /// A short map that makes this choice.
    pub(super) fn map(&self, choice: &Choice) -> Precision {
        let mut map = Precision::uniform(Format::W8);
        let mut chosen: Vec<(&Matrices, Format)> = Vec::new();
        for (part, &setting) in self.all.iter().zip(choice) {
            match setting {
                Setting::Weights(format) => {
                    chosen.extend(part.matrices.iter().map(|matrices| (matrices, format)))
                }
                Setting::Cache(bits) => map.cache = bits,
                Setting::State(bits) => map.state = bits,
            }
        }
        let count = |format: &Format| {
            chosen.iter().filter(|(matrices, chosen)| chosen == format && matrices.role != Role::Gate).count()
        };
        map.weights = Precision::WEIGHT_FORMATS.into_iter().max_by_key(count).unwrap_or(Format::W8);
        for family in chosen.chunk_by(|a, b| a.0.role == b.0.role) {
            let unnamed = if family[0].0.role == Role::Gate { Format::W16 } else { map.weights };
            map.rules.extend(rules(family).into_iter().filter(|rule| rule.format != unnamed));
        }
        map
    }
}

/// Rules that give each part of one family its format.
fn rules(family: &[(&Matrices, Format)]) -> Vec<Rule> {
    let (first, format) = family[0];
    let scope = Scope { family: Some(family_name(first.role).to_owned()), ..Scope::default() };
    if family.iter().all(|(_, chosen)| *chosen == format) {
        return vec![Rule { scope, format }];
    }
    let mut rules = Vec::new();
    for kind in family.chunk_by(|a, b| a.0.kind == b.0.kind) {
        for format in Precision::WEIGHT_FORMATS {
            let parts =
                Vec::from_iter(kind.iter().filter(|(_, chosen)| *chosen == format).map(|(part, _)| part));
            let Some(part) = parts.first() else { continue };
            let mut scope = scope.clone();
            if part.role == Role::Head {
                scope.tokens = Some(parts.iter().filter_map(|part| part.tokens.clone()).flatten().collect());
            } else {
                scope.tensor = Some(part.kind.clone());
                scope.layers = part.layer.map(|_| parts.iter().filter_map(|part| part.layer).collect());
            }
            rules.push(Rule { scope, format });
        }
    }
    rules
}

#[test]
fn a_written_map_makes_the_choice_that_it_was_written_for() {
    for name in ["llama", "gemma3", "qwen3_5", "qwen3_5_moe", "kimi_linear", "nemotron_h", "mamba2"] {
        let checkpoint = millstream_import::Checkpoint::open(format!("../../tests/models/{name}")).unwrap();
        let model = checkpoint.model().unwrap();
        let parts = Parts::new(&model, &[CacheBits::Sixteen], &[StateBits::ThirtyTwo]);
        for spread in 0..4 {
            let setting =
                |(at, part): (usize, &Part)| part.settings[(at * spread + at * at / 7) % part.settings.len()];
            let choice: Choice = parts.all.iter().enumerate().map(setting).collect();
            let map = Precision::from_toml(&parts.map(&choice).to_toml()).unwrap();
            map.check(&model).unwrap();
            for (part, matrices) in parts.matrices() {
                for bank in matrices.banks.iter().map(|&bank| &model[bank]) {
                    let rows = matrices.rows(bank);
                    let covers = |(band, format): &(Range<usize>, Format)| {
                        band.start <= rows.start
                            && rows.end <= band.end
                            && Setting::Weights(*format) == choice[part]
                    };
                    assert!(map.bands(bank).iter().any(covers), "{name} {}", matrices.kind);
                }
            }
        }
    }
}

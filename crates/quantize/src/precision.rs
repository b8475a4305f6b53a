//! Which format each matrix, cache and state is kept in.

use std::ops::Range;
use std::path::{Path, PathBuf};

use millstream_graph::{Bank, Model, Op, Role};
use millstream_isa::{Format, GROUP};
use serde::{Deserialize, Serialize};

use crate::{FAMILIES, MapError, RuleError, Runs, Scope};

/// Each band of a head costs instructions of its own.
const MAX_BANDS: usize = 64;

/// The precision of everything that a model keeps in DRAM.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Precision<F = Format> {
    /// The format of ordinary matrices that no rule names.
    pub weights: F,
    /// Keys and values.
    pub cache: CacheBits,
    /// Recurrent state.
    pub state: StateBits,
    /// Where several name a matrix, the last one counts.
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rule<F>>,
    /// Where its fitted weights are, if `tune` wrote it.
    #[serde(skip)]
    pub tuned: Option<TunedImage>,
}

/// The image that a map was tuned with. Two are equal if their checksums are.
#[derive(Clone, Debug, Eq)]
pub struct TunedImage {
    /// Its file, from the map's folder.
    pub file: PathBuf,
    /// Its checksum, in hexadecimal.
    pub checksum: String,
    /// The map's own file.
    pub map: PathBuf,
}

impl TunedImage {
    /// Where the image may be: where the map says, or beside a map that was renamed along with it.
    pub fn places(&self) -> [PathBuf; 2] {
        [self.map.parent().unwrap_or(Path::new("")).join(&self.file), self.map.with_extension("")]
    }
}

impl PartialEq for TunedImage {
    fn eq(&self, other: &Self) -> bool {
        self.checksum == other.checksum
    }
}

/// A format for some matrices.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule<F = Format> {
    /// Which matrices.
    pub scope: Scope,
    /// Their format.
    pub format: F,
}

/// The width of cached keys and values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CacheBits {
    /// `w16`
    Sixteen,
    /// `c8`
    Eight,
    /// `c4`
    Four,
}

/// The width of recurrent state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum StateBits {
    /// f32
    ThirtyTwo,
    /// IEEE half precision, rounded after every token.
    Sixteen,
}

impl Precision {
    /// The formats that weights can have, widest first, and of one width the closest first.
    pub const WEIGHT_FORMATS: [Format; 10] = [
        Format::W16,
        Format::W8,
        Format::W6,
        Format::W5,
        Format::T4,
        Format::W4,
        Format::Mxfp4,
        Format::W3,
        Format::T2,
        Format::W2,
    ];

    /// One format for all ordinary matrices, with a 16-bit cache and f32 state.
    pub const fn uniform(weights: Format) -> Self {
        Self {
            weights,
            cache: CacheBits::Sixteen,
            state: StateBits::ThirtyTwo,
            rules: Vec::new(),
            tuned: None,
        }
    }

    /// The same formats, without the weights that they were tuned with.
    pub fn formats(&self) -> Self {
        Self { tuned: None, ..self.clone() }
    }

    /// Whether calibration takes the mean row out of the head, so that the programs must add its product back.
    pub fn centres_head(&self, model: &Model) -> bool {
        let is_narrow = |head| self.bands(&model[head]).iter().any(|(_, format)| format.has_group_scales());
        model.main.head().is_some_and(|head| head.soft_cap.is_none() && is_narrow(head.weights))
    }
}

impl<F: Clone + PartialEq + From<Format>> Precision<F> {
    /// The rows of a bank's matrices, in bands of one format each. Only a head can have several.
    pub fn bands(&self, bank: &Bank) -> Vec<(Range<usize>, F)> {
        // The latest first, back to one that names every row, since that one hides all before it.
        let mut rules: Vec<&Rule<F>> = Vec::new();
        for rule in self.rules.iter().rev().filter(|rule| rule.scope.count(bank, &bank.matrices[..1]) > 0) {
            rules.push(rule);
            if rule.scope.tokens.is_none() {
                break;
            }
        }
        let runs = rules.iter().flat_map(|rule| &rule.scope.tokens).flat_map(|tokens| &tokens.0);
        let mut starts: Vec<usize> =
            runs.flat_map(|&(first, last)| [first, last.saturating_add(1)]).chain([0]).collect();
        starts.retain(|&start| start < bank.outputs());
        starts.sort_unstable();
        starts.dedup();
        let mut bands: Vec<(Range<usize>, F)> = Vec::new();
        for start in starts {
            let rule =
                rules.iter().find(|rule| rule.scope.tokens.as_ref().is_none_or(|runs| runs.contains(start)));
            let format = rule.map_or(self.default_format(bank), |rule| rule.format.clone());
            match bands.last_mut() {
                Some((_, last)) if *last == format => continue,
                Some((rows, _)) => rows.end = start,
                None => {}
            }
            bands.push((start..bank.outputs(), format));
        }
        bands
    }

    fn default_format(&self, bank: &Bank) -> F {
        match bank.role {
            Role::Gate => Format::W16.into(),
            // Drafts are only guesses, so their head is as small as can be, except in the near-exact baseline.
            Role::DraftHead if self.weights != Format::W16.into() => Format::W4.into(),
            _ => self.weights.clone(),
        }
    }
}

impl Precision {
    /// The packed size of one of a bank's matrices.
    pub fn matrix_bytes(&self, bank: &Bank) -> u64 {
        self.bands(bank)
            .into_iter()
            .map(|(rows, format)| format.matrix_bytes(rows.len(), bank.inputs()))
            .sum()
    }

    /// Refuses whatever the map says that cannot apply to this model.
    pub fn check(&self, model: &Model) -> Result<(), MapError> {
        for (number, Rule { scope, .. }) in (1..).zip(&self.rules) {
            check_scope(scope, model).map_err(|source| MapError::InapplicableRule {
                number,
                conditions: scope.conditions().join(", "),
                source,
            })?;
        }
        let has =
            |is: fn(&Op) -> bool| model.graphs().flat_map(|graph| &graph.nodes).any(|node| is(&node.op));
        if self.cache != CacheBits::Sixteen && !has(|op| matches!(op, Op::Cache(_))) {
            return Err(MapError::NoCache);
        }
        if self.state != StateBits::ThirtyTwo && !has(|op| matches!(op, Op::DeltaRule(_) | Op::StateSpace(_)))
        {
            return Err(MapError::NoState);
        }
        match model.banks.iter().map(|bank| self.bands(bank).len()).find(|&bands| bands > MAX_BANDS) {
            Some(bands) => Err(MapError::TooManyBands { bands, most: MAX_BANDS }),
            None => Ok(()),
        }
    }
}

fn check_scope(scope: &Scope, model: &Model) -> Result<(), RuleError> {
    scope.tokens.iter().try_for_each(|tokens| check_tokens(tokens, model.vocabulary()))?;
    let mut layers = Vec::new();
    for bank in &model.banks {
        match scope.count(bank, &bank.matrices) {
            0 => {}
            all if all == bank.matrices.len() => layers.push(bank.layer),
            _ => return Err(RuleError::SomeExperts),
        }
    }
    let last_layer = model.banks.iter().filter_map(|bank| bank.layer).max().unwrap_or(0);
    let is_empty = |&&(first, last): &&(usize, usize)| {
        last > last_layer || !layers.iter().flatten().any(|layer| (first..=last).contains(layer))
    };
    let layer = match scope.layers.iter().flat_map(|layers| &layers.0).find(is_empty) {
        _ if layers.is_empty() => None,
        Some(&(_, last)) => Some(last),
        None => return Ok(()),
    };
    let present = FAMILIES.iter().filter(|(_, role)| model.banks.iter().any(|bank| bank.role == *role));
    Err(RuleError::NoMatch {
        layer,
        last_layer,
        families: present.map(|(name, _)| *name).collect(),
        tensor: model.banks.first().map_or("none", |bank| &bank.matrices[0].tensor).to_owned(),
    })
}

/// A band's logits must start on a group.
fn check_tokens(tokens: &Runs, vocabulary: usize) -> Result<(), RuleError> {
    let is_edge = |id: usize| id.is_multiple_of(GROUP) || id == vocabulary;
    tokens.0.iter().try_for_each(|&(first, last)| match last < vocabulary {
        false => Err(RuleError::UnknownToken { token: last, last: vocabulary - 1 }),
        true if is_edge(first) && is_edge(last + 1) => Ok(()),
        true => Err(RuleError::PartOfAGroup {
            first: first / GROUP * GROUP,
            last: (last + 1).next_multiple_of(GROUP).min(vocabulary) - 1,
        }),
    })
}

impl std::fmt::Display for Precision {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.formats() == Self::uniform(self.weights) {
            true => self.weights.fmt(formatter),
            false => formatter.pad("mixed"),
        }
    }
}

impl CacheBits {
    /// Each width under its name.
    pub const NAMED: [(&str, Self); 3] = [("16", Self::Sixteen), ("8", Self::Eight), ("4", Self::Four)];

    /// The format of the cache's tiles.
    pub fn format(self) -> Format {
        match self {
            Self::Sixteen => Format::W16,
            Self::Eight => Format::C8,
            Self::Four => Format::C4,
        }
    }
}

impl StateBits {
    /// Each width under its name.
    pub const NAMED: [(&str, Self); 2] = [("32", Self::ThirtyTwo), ("16", Self::Sixteen)];

    /// Bytes for each element.
    pub fn bytes(self) -> usize {
        match self {
            Self::ThirtyTwo => 4,
            Self::Sixteen => 2,
        }
    }
}

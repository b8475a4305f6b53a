//! Which format each matrix, cache and state is kept in.

use millstream_isa::Format;
use millstream_model::Model;
use millstream_model::param::{Bank, Role};
use serde::{Deserialize, Serialize};

use crate::{FAMILIES, Scope};

/// The precision of everything that a model keeps in DRAM.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Precision {
    /// The format of ordinary matrices that no rule names.
    pub weights: Format,
    /// Keys and values.
    pub cache: CacheBits,
    /// Recurrent state.
    pub state: StateBits,
    /// Where several name a matrix, the last one counts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rule>,
}

/// A format for some matrices.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    /// Which matrices.
    pub scope: Scope,
    /// Their format.
    pub format: Format,
}

/// The width of cached keys and values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CacheBits {
    /// `w16`
    Sixteen,
    /// `c8`
    Eight,
}

/// The width of recurrent state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StateBits {
    /// f32
    ThirtyTwo,
    /// IEEE half precision, rounded after every token.
    Sixteen,
}

impl Precision {
    /// The formats that weights can have, widest first.
    pub const WEIGHT_FORMATS: [Format; 5] = [Format::W16, Format::W8, Format::W6, Format::W5, Format::W4];

    /// One format for all ordinary matrices, with a 16-bit cache and f32 state.
    pub fn uniform(weights: Format) -> Self {
        Self { weights, cache: CacheBits::Sixteen, state: StateBits::ThirtyTwo, rules: Vec::new() }
    }

    /// The format of a bank's matrices.
    pub fn format(&self, bank: &Bank) -> Format {
        if let Some(rule) = self.rules.iter().rfind(|rule| rule.scope.has(bank, &bank.matrices[0])) {
            return rule.format;
        }
        match bank.role {
            Role::Gate => Format::W16,
            // Drafts are only guesses, so their head is as small as can be, except in the near-exact baseline.
            Role::DraftHead if self.weights != Format::W16 => Format::W4,
            _ => self.weights,
        }
    }

    /// Refuses a rule that names nothing in this model, or only some of a layer's experts.
    pub fn check(&self, model: &Model) -> Result<(), String> {
        for (number, Rule { scope, .. }) in (1..).zip(&self.rules) {
            let rule = format!("rule {number} of the precision map ({})", scope.conditions().join(", "));
            let mut layers = Vec::new();
            for bank in &model.banks {
                match bank.matrices.iter().filter(|matrix| scope.has(bank, matrix)).count() {
                    0 => {}
                    all if all == bank.matrices.len() => layers.push(bank.layer),
                    _ => {
                        return Err(format!(
                            "{rule} names only some of a layer's experts, which share one format; write * for the expert's number"
                        ));
                    }
                }
            }
            let mut runs = scope.layers.iter().flat_map(|layers| &layers.0);
            let last_layer = model.banks.iter().filter_map(|bank| bank.layer).max().unwrap_or(0);
            let is_empty = |&&(first, last): &&(usize, usize)| {
                last > last_layer || !layers.iter().flatten().any(|layer| (first..=last).contains(layer))
            };
            let unmatched = match runs.find(is_empty) {
                _ if layers.is_empty() => String::new(),
                Some(&(_, last)) => format!(" in layer {last}"),
                None => continue,
            };
            let present =
                FAMILIES.iter().filter(|(_, role)| model.banks.iter().any(|bank| bank.role == *role));
            return Err(format!(
                "{rule} matches nothing{unmatched}; this model has layers 0 to {last_layer}, the families {}, and tensors such as {}",
                present.map(|(name, _)| *name).collect::<Vec<_>>().join(", "),
                model.banks[0].matrices[0].tensor
            ));
        }
        Ok(())
    }
}

impl std::fmt::Display for Precision {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match *self == Self::uniform(self.weights) {
            true => self.weights.fmt(formatter),
            false => formatter.pad("mixed"),
        }
    }
}

impl CacheBits {
    /// Each width under its name.
    pub const NAMED: [(&str, Self); 2] = [("16", Self::Sixteen), ("8", Self::Eight)];

    /// The format of the cache's tiles.
    pub fn format(self) -> Format {
        match self {
            Self::Sixteen => Format::W16,
            Self::Eight => Format::C8,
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

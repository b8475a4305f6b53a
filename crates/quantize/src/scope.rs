//! Sets of matrices, named by family, layer, tensor and token.

use std::fmt;

use millstream_graph::{Bank, Param, Role};
use millstream_io::whole_number;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

/// Each family of matrices, under its name in a map.
pub const FAMILIES: [(&str, Role); 9] = [
    ("attention", Role::Attention),
    ("mla", Role::Mla),
    ("recurrent", Role::Recurrent),
    ("mlp", Role::Mlp),
    ("routed_experts", Role::RoutedExpert),
    ("shared_experts", Role::SharedExpert),
    ("gates", Role::Gate),
    ("head", Role::Head),
    ("draft_head", Role::DraftHead),
];

/// A family's name in a map.
pub fn family_name(role: Role) -> &'static str {
    FAMILIES.iter().find(|(_, family)| *family == role).map_or("", |(name, _)| name)
}

/// What a bank's tensors have in common with their like in other layers, such as `self_attn.q_proj` or
/// `mlp.experts.*.up_proj`. As a scope's `tensor`, it matches them all.
pub fn tensor_kind(bank: &Bank) -> String {
    let name = &bank.matrices[0].tensor;
    let is_index = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let parts: Vec<&str> = name.strip_suffix(".weight").unwrap_or(name).split('.').collect();
    let within_layer = parts.iter().position(|part| is_index(part)).map_or(0, |index| index + 1);
    let parts: Vec<_> =
        parts[within_layer..].iter().map(|&part| if is_index(part) { "*" } else { part }).collect();
    parts.join(".")
}

/// The matrices that meet every condition that is given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    /// A name from [`FAMILIES`].
    pub family: Option<String>,
    /// Layers, counted from 0.
    pub layers: Option<Runs>,
    /// Whole dotted parts of a tensor's name, in which `*` stands for any text and `?` for any character.
    pub tensor: Option<String>,
    /// Only the rows of a head that stand for these token ids.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokens: Option<Runs>,
}

/// Runs of layers or token ids, each from its first to its last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Runs(pub(crate) Vec<(usize, usize)>);

impl Scope {
    /// How many of these matrices of a bank the scope has. Gates must be named by family or tensor, and the draft's head,
    /// which shares its tensor with the main one, by family.
    pub(crate) fn count(&self, bank: &Bank, matrices: &[Param]) -> usize {
        let in_family = match (&self.family, bank.role) {
            (Some(family), role) => family == family_name(role),
            (None, Role::DraftHead) => false,
            (None, role) => role != Role::Gate || self.tensor.is_some(),
        };
        let has_bank = in_family
            && (self.tokens.is_none() || matches!(bank.role, Role::Head | Role::DraftHead))
            && self
                .layers
                .as_ref()
                .is_none_or(|layers| bank.layer.is_some_and(|layer| layers.contains(layer)));
        match &self.tensor {
            _ if !has_bank => 0,
            None => matrices.len(),
            Some(pattern) => {
                let pattern = WildMatch::new_case_insensitive(&format!("*.{pattern}.*"));
                matrices.iter().filter(|matrix| pattern.matches(&format!(".{}.", matrix.tensor))).count()
            }
        }
    }

    /// Each condition as a line of TOML.
    pub(crate) fn conditions(&self) -> Vec<String> {
        let [layers, tokens] = [&self.layers, &self.tokens].map(|runs| runs.as_ref().map(Runs::to_string));
        [("family", &self.family), ("tensor", &self.tensor), ("layers", &layers), ("tokens", &tokens)]
            .into_iter()
            .filter_map(|(key, value)| Some(format!("{key} = {}", toml::Value::from(value.as_deref()?))))
            .collect()
    }
}

impl Runs {
    /// Reads text such as `0-3, 7`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let run = |run: &str| {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            let (first, last) = (whole_number(first)?, whole_number(last)?);
            (first <= last).then_some((first, last))
        };
        text.split(',').map(run).collect::<Option<_>>().map(Self)
    }

    /// The same numbers in the fewest runs, ascending.
    pub(crate) fn joined(mut self) -> Self {
        self.0.sort_unstable();
        self.0.dedup_by(|(first, last), (_, end)| {
            let touches = *first <= end.saturating_add(1);
            if touches {
                *end = (*end).max(*last);
            }
            touches
        });
        self
    }

    pub(crate) fn contains(&self, number: usize) -> bool {
        self.0.iter().any(|&(first, last)| (first..=last).contains(&number))
    }
}

impl FromIterator<usize> for Runs {
    fn from_iter<I: IntoIterator<Item = usize>>(numbers: I) -> Self {
        Self(numbers.into_iter().map(|number| (number, number)).collect()).joined()
    }
}

impl fmt::Display for Runs {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let run = |&(first, last)| if first == last { format!("{first}") } else { format!("{first}-{last}") };
        formatter.write_str(&self.0.iter().map(run).collect::<Vec<_>>().join(", "))
    }
}

//! What a sweep varies.

use std::collections::HashSet;

use millstream_cost_model::HeldBack;

use super::MAX_POINTS;
use crate::label::CLOCK_KEY;
use crate::numbers::{in_binary_unit, short};
use crate::setting::plain;
use crate::{FindPrecision, Setting, SettingError};

/// The values of one key, or of several that move together.
#[derive(Clone, Debug)]
pub struct Axis(pub(crate) Vec<Vec<Setting>>);

impl Axis {
    /// Reads `KEY=V1,V2`, or `KEY+KEY=V1+W1,V2+W2`, in which a lone value goes to every key.
    pub fn parse(text: &str, find: FindPrecision) -> Result<Self, SettingError> {
        Self::read(text, find).map_err(|error| error.in_option("vary", text))
    }

    fn read(text: &str, find: FindPrecision) -> Result<Self, SettingError> {
        let (keys, values) = text.split_once('=').ok_or(SettingError::NoAxis)?;
        let keys: Vec<&str> = keys.split('+').collect();
        let step = |value: &str| {
            if matches!(value.as_bytes(), [b'0', b'0'..=b'9', b'0'..=b'9']) {
                return Err(SettingError::Thousands(value.to_owned()));
            }
            let parts: Vec<&str> = if keys.len() == 1 { vec![value] } else { value.split('+').collect() };
            if ![1, keys.len()].contains(&parts.len()) {
                return Err(SettingError::Parts { value: value.to_owned(), keys: keys.len() });
            }
            keys.iter().zip(parts.iter().cycle()).map(|(key, part)| Setting::parse(key, part, find)).collect()
        };
        let axis = Self(values.split(',').take(MAX_POINTS + 1).map(step).collect::<Result<_, _>>()?);
        let mut seen = HashSet::new();
        match (0..axis.0.len()).find(|&step| !seen.insert(axis.label(step))) {
            Some(step) => Err(SettingError::Repeated(axis.label(step))),
            None => Ok(axis),
        }
    }

    pub(crate) fn moves_clock(&self) -> bool {
        self.keys().any(|key| key == CLOCK_KEY)
    }

    /// The keys that it moves.
    pub fn keys(&self) -> impl Iterator<Item = &'static str> {
        self.0[0].iter().map(Setting::key)
    }

    pub(crate) fn name(&self) -> String {
        self.keys().collect::<Vec<_>>().join("+")
    }

    /// The values of a step, each once if they are the same.
    pub(crate) fn label(&self, step: usize) -> String {
        let mut values: Vec<String> = self.0[step].iter().map(|setting| plain(&setting.value())).collect();
        values.truncate(if values.iter().all(|value| *value == values[0]) { 1 } else { values.len() });
        values.join("+")
    }

    /// The same for a picture, with sizes in binary units and rates in GB/s.
    pub(crate) fn brief_label(&self, step: usize) -> String {
        let brief = |setting: &Setting| match (setting.key(), setting.value().as_u64()) {
            (key, Some(bytes)) if key.ends_with(".bytes") => {
                in_binary_unit(bytes, ["B", "KiB", "MiB", "GiB"])
            }
            (key, Some(rate)) if key.ends_with("_mb_per_s") => format!("{}B/s", short(1e6 * rate as f64)),
            ("position" | "context" | "prefill", Some(count)) => in_binary_unit(count, ["", "k", "M", "G"]),
            _ => plain(&setting.value()),
        };
        let mut values = Vec::from_iter(self.0[step].iter().map(brief));
        values.dedup();
        values.join("+")
    }

    /// Other axes change the work, so their points do not compete.
    pub(crate) fn is_of_machine(&self) -> bool {
        self.0[0].iter().all(Setting::is_of_machine)
    }

    /// What a step is put in order by.
    pub(crate) fn size(&self, step: usize) -> f64 {
        self.0[step][0].size()
    }

    /// Its steps, from the least value to the greatest.
    pub(crate) fn ascending(&self) -> Vec<usize> {
        let mut steps = Vec::from_iter(0..self.0.len());
        steps.sort_by(|&one, &other| self.size(one).total_cmp(&self.size(other)));
        steps
    }

    /// The first of a step's rates of DRAM that is held back.
    pub(crate) fn held_back<'a>(&self, step: usize, held_back: &'a [HeldBack]) -> Option<&'a HeldBack> {
        held_back.iter().find(|held| self.0[step].iter().any(|setting| setting.key() == held.rate))
    }

    /// Whether a step only raises rates of which a lower step already has all that gets through.
    pub(crate) fn is_wasted(&self, step: usize, held_back: &[HeldBack]) -> bool {
        self.0[step].iter().enumerate().all(|(place, rate)| {
            let Some(held) = held_back.iter().find(|held| held.rate == rate.key()) else { return false };
            self.0
                .iter()
                .any(|other| (held.carried_mb_per_s as f64..rate.size()).contains(&other[place].size()))
        })
    }
}

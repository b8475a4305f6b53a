//! How a precision map writes a format: as a name, or as a table that changes a named one or lists levels.

use millstream_io::{Scalar, Settings, number, same_word, switch, whole_number};
use toml::{Table, Value};

use super::{AnyFormat, Element, Float, Group, OwnFormat};
use crate::Precision;

const OWN_NAMES: &str = "fp8_e4m3, fp8_e5m2, nvfp4, nf4, int2 to int8";
const MAX_LEVELS: usize = 256;
const SCALES: [(&str, Float); 3] = [("f32", Float::F32), ("f16", Float::F16), ("bf16", Float::BF16)];
/// QLoRA's: quantiles of a normal distribution, seven below zero and eight above.
const NF4: [f32; 16] = [
    -1.0,
    -0.696_192_8,
    -0.525_073_05,
    -0.394_917_5,
    -0.284_441_38,
    -0.184_773_43,
    -0.091_050_036,
    0.0,
    0.079_580_3,
    0.160_930_2,
    0.246_112_3,
    0.337_915_24,
    0.440_709_83,
    0.562_617,
    0.722_956_84,
    1.0,
];

impl AnyFormat {
    /// Every name, for a message.
    pub fn names() -> String {
        let of_device = Precision::WEIGHT_FORMATS.map(|format| format.name()).join(", ");
        format!("{of_device}, and for `eval` alone {OWN_NAMES}")
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        let of_device = Precision::WEIGHT_FORMATS.into_iter().find(|format| same_word(format.name(), name));
        of_device.map(Self::Device).or_else(|| OwnFormat::named(name).map(Self::Own))
    }

    /// The format that a key gives, if it is there.
    pub(crate) fn read(settings: &mut Settings, key: &str) -> Result<Option<Self>, String> {
        let read = |value: &Value| match value {
            Value::Table(table) => Some(OwnFormat::from_table(table.clone()).map(Self::Own)),
            name => Self::named(&name.spelling()?).map(Ok),
        };
        let format = settings.read(key, &format!("one of {}", Self::names()), read)?;
        format.transpose().map_err(|problem| format!("in `{key}`, {problem}"))
    }
}

impl OwnFormat {
    fn new(name: &str, element: Element, group: Group, scale: Float) -> Self {
        Self { name: name.to_owned(), element, group, scale, scales_scales: false }
    }

    fn named(name: &str) -> Option<Self> {
        let integer = |bits: usize| {
            Self::new(
                &format!("int{bits}"),
                Element::Integer { bits, zero_point: false },
                Group::Of(128),
                Float::F16,
            )
        };
        let others = [
            Self::new("fp8_e4m3", Element::Float(Float::E4M3), Group::Row, Float::F32),
            Self::new("fp8_e5m2", Element::Float(Float::E5M2), Group::Row, Float::F32),
            Self {
                scales_scales: true,
                ..Self::new("nvfp4", Element::Float(Float::E2M1), Group::Of(16), Float::E4M3)
            },
            Self::of_levels("nf4", NF4.map(f64::from).into()),
        ];
        others.into_iter().chain((2..=8).map(integer)).find(|format| same_word(&format.name, name))
    }

    fn of_levels(name: &str, levels: Vec<f64>) -> Self {
        Self::new(name, Element::Levels(levels), Group::Of(64), Float::F32)
    }

    fn from_table(table: Table) -> Result<Self, String> {
        let mut table = Settings::new(table, &["type", "levels", "group", "scale", "zero_point"])?;
        let named =
            table.read("type", &format!("one of {OWN_NAMES}"), |name| Self::named(&name.spelling()?))?;
        let must_be = format!("a list of 2 to {MAX_LEVELS} finite numbers that ascend");
        let mut format = match (named, table.read("levels", &must_be, read_levels)?) {
            (Some(named), None) => named,
            (None, Some(levels)) => Self::of_levels(&format!("{} levels", levels.len()), levels),
            _ => return Err("give either `type` or `levels`".to_owned()),
        };
        if let Some(group) = table.read("group", "a number of weights, \"row\" or \"tensor\"", read_group)? {
            format.group = group;
            format.name += &match group {
                Group::Of(size) => format!(", groups of {size}"),
                Group::Row => ", by row".to_owned(),
                Group::Tensor => ", by tensor".to_owned(),
            };
        }
        if let Some((name, scale)) = table.choice("scale", &SCALES.map(|named| (named.0, named)))? {
            (format.scale, format.scales_scales) = (scale, false);
            format.name += &format!(", {name} scales");
        }
        if table.read("zero_point", "true or false", switch)? == Some(true) {
            let Element::Integer { zero_point, .. } = &mut format.element else {
                return Err("`zero_point` applies only to integers; leave it out".to_owned());
            };
            *zero_point = true;
            format.name += ", zero points";
        }
        Ok(format)
    }
}

fn read_levels(value: &Value) -> Option<Vec<f64>> {
    // As f32, so that no level is too large or too small to divide by.
    let level = |value| number(value).map(|level| f64::from(level as f32)).filter(|level| level.is_finite());
    let levels: Vec<f64> = value.as_array()?.iter().map(level).collect::<Option<_>>()?;
    ((2..=MAX_LEVELS).contains(&levels.len()) && levels.is_sorted_by(|a, b| a < b)).then_some(levels)
}

fn read_group(value: &Value) -> Option<Group> {
    let is = |word: &str| value.as_str().is_some_and(|given| same_word(given, word));
    match whole_number(value) {
        Some(size @ 1..) => Some(Group::Of(size)),
        _ if is("row") => Some(Group::Row),
        _ => is("tensor").then_some(Group::Tensor),
    }
}

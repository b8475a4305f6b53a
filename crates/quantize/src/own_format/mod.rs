//! Formats that the device lacks, to which weights can be rounded for the float model.

mod element;
mod schema;

use std::fmt;

use millstream_isa::Format;

use self::element::{Element, Float};
use crate::{CacheBits, MapError, Precision, Rule, StateBits};

/// A format that a precision map can name.
#[derive(Clone, Debug, PartialEq)]
pub enum AnyFormat {
    /// The device runs it.
    Device(Format),
    /// It can only be judged.
    Own(OwnFormat),
}

/// Elements in groups, each of which is scaled to its extremes and rounded to the nearest.
#[derive(Clone, Debug, PartialEq)]
pub struct OwnFormat {
    name: String,
    element: Element,
    group: Group,
    scale: Float,
    /// Whether the groups' scales are themselves scaled, by one f32 for the tensor.
    scales_scales: bool,
}

/// The weights that share a scale.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Group {
    /// So many neighbours in a row. A row's last group may have fewer.
    Of(usize),
    Row,
    Tensor,
}

/// The least and the greatest of some weights and zero.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extremes {
    least: f32,
    greatest: f32,
}

impl Extremes {
    /// Takes in more weights.
    pub fn with(self, weights: &[f32]) -> Self {
        weights.iter().fold(self, |Self { least, greatest }, &weight| Self {
            least: least.min(weight),
            greatest: greatest.max(weight),
        })
    }
}

impl OwnFormat {
    /// Whether rounding needs the extremes of the whole tensor.
    pub fn has_tensor_scale(&self) -> bool {
        self.scales_scales || self.group == Group::Tensor
    }

    /// Replaces one row's weights by the values that the format holds for them.
    pub fn round(&self, row: &mut [f32], tensor: Extremes) {
        let unit = match self.scales_scales {
            true => Float::F32.round(self.ideal_scale(tensor) / self.scale.largest).max(f64::MIN_POSITIVE),
            false => 1.0,
        };
        for group in row.chunks_mut(self.group_size(row.len())) {
            let extremes = if self.group == Group::Tensor { tensor } else { Extremes::default().with(group) };
            let scale = self.scale.round(self.ideal_scale(extremes) / unit) * unit;
            if scale == 0.0 {
                group.fill(0.0);
                continue;
            }
            // In f32, as other quantizers divide. More digits would let the scale's own error break the ties.
            let scaled = |weight: f32| f64::from((f64::from(weight) / scale) as f32);
            let least = scaled(extremes.least);
            for weight in group {
                *weight = (self.element.round(scaled(*weight), least) * scale) as f32;
            }
        }
    }

    fn ideal_scale(&self, extremes: Extremes) -> f64 {
        let (below, above) = (-f64::from(extremes.least), f64::from(extremes.greatest));
        (if self.element.has_zero_point() { below + above } else { below.max(above) }) / self.element.reach()
    }

    fn group_size(&self, cols: usize) -> usize {
        if let Group::Of(size) = self.group { size } else { cols }
    }

    fn matrix_bits(&self, rows: usize, cols: usize) -> usize {
        let groups =
            if self.group == Group::Tensor { 1 } else { rows * cols.div_ceil(self.group_size(cols)) };
        let zero_point = if self.element.has_zero_point() { self.element.bits() } else { 0 };
        let unit = if self.scales_scales { Float::F32.bits } else { 0 };
        rows * cols * self.element.bits() + groups * (self.scale.bits + zero_point) + unit
    }
}

impl AnyFormat {
    /// The size of a matrix with its scales.
    pub fn matrix_bits(&self, rows: usize, cols: usize) -> u64 {
        match self {
            Self::Device(format) => 8 * format.matrix_bytes(rows, cols),
            Self::Own(format) => format.matrix_bits(rows, cols) as u64,
        }
    }
}

impl From<Format> for AnyFormat {
    fn from(format: Format) -> Self {
        Self::Device(format)
    }
}

impl fmt::Display for AnyFormat {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Device(format) => format.fmt(out),
            Self::Own(format) => out.pad(&format.name),
        }
    }
}

impl Precision<AnyFormat> {
    /// One format for all ordinary matrices, by its name.
    pub fn named(name: &str) -> Option<Self> {
        let Precision { cache, state, .. } = Precision::uniform(Format::W8);
        Some(Self { weights: AnyFormat::named(name)?, cache, state, rules: Vec::new(), tuned: None })
    }

    /// The first format that it names and the device lacks.
    pub fn own_format(&self) -> Option<&AnyFormat> {
        let mut formats = [&self.weights].into_iter().chain(self.rules.iter().map(|rule| &rule.format));
        formats.find(|format| matches!(format, AnyFormat::Own(_)))
    }

    /// The same map with `w8` in place of each format that the device lacks.
    pub fn with_stand_ins(&self) -> Precision {
        let stand_in =
            |format: &AnyFormat| if let AnyFormat::Device(format) = format { *format } else { Format::W8 };
        let rule =
            |rule: &Rule<AnyFormat>| Rule { scope: rule.scope.clone(), format: stand_in(&rule.format) };
        Precision {
            weights: stand_in(&self.weights),
            cache: self.cache,
            state: self.state,
            rules: self.rules.iter().map(rule).collect(),
            tuned: self.tuned.clone(),
        }
    }

    /// Refuses a map that the device cannot run.
    pub fn for_device(&self) -> Result<Precision, MapError> {
        match self.own_format() {
            Some(format) => Err(MapError::NotOnDevice { format: format.to_string() }),
            None => Ok(self.with_stand_ins()),
        }
    }

    /// Refuses what the float model cannot show, in a map that only it can run.
    pub(crate) fn check_own_formats(&self) -> Result<(), MapError> {
        let keys = [
            ("cache_bits", self.cache != CacheBits::Sixteen),
            ("state_bits", self.state != StateBits::ThirtyTwo),
            ("image", self.tuned.is_some()),
        ];
        match self.own_format().zip(keys.into_iter().find(|(_, is_given)| *is_given)) {
            Some((format, (key, _))) => Err(MapError::NotInFloat { format: format.to_string(), key }),
            None => Ok(()),
        }
    }
}

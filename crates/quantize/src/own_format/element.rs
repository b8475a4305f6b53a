//! The values that a scaled weight, or a scale, can take.

/// As `round_ties_even` below 2⁵¹, which without SSE4.1 is a call that takes most of the rounding's time.
fn nearest_whole(value: f64) -> f64 {
    const NO_FRACTION: f64 = (3u64 << 51) as f64;
    value + NO_FRACTION - NO_FRACTION
}

/// A binary floating-point type with subnormals, which saturates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Float {
    pub(super) bits: usize,
    mantissa_bits: i32,
    /// That of the least normal number.
    least_exponent: i32,
    pub(super) largest: f64,
}

impl Float {
    /// These three are the Open Compute Project's. E4M3 has no infinity, and E2M1 no NaN either.
    pub(super) const E2M1: Self = Self { bits: 4, mantissa_bits: 1, least_exponent: 0, largest: 6.0 };
    pub(super) const E4M3: Self = Self { bits: 8, mantissa_bits: 3, least_exponent: -6, largest: 448.0 };
    pub(super) const E5M2: Self = Self { bits: 8, mantissa_bits: 2, least_exponent: -14, largest: 57344.0 };
    pub(super) const F16: Self = Self { bits: 16, mantissa_bits: 10, least_exponent: -14, largest: 65504.0 };
    pub(super) const BF16: Self = Self {
        bits: 16,
        mantissa_bits: 7,
        least_exponent: -126,
        largest: f32::from_bits(0x7f7f_0000) as f64,
    };
    pub(super) const F32: Self =
        Self { bits: 32, mantissa_bits: 23, least_exponent: -126, largest: f32::MAX as f64 };

    /// To the nearest, with ties to even.
    pub(super) fn round(self, value: f64) -> f64 {
        const BIAS: i32 = 1023;
        let exponent = ((value.abs().to_bits() >> 52) as i32 - BIAS).max(self.least_exponent);
        let step = f64::from_bits(((exponent - self.mantissa_bits + BIAS) as u64) << 52);
        (nearest_whole(value / step) * step).clamp(-self.largest, self.largest)
    }
}

/// What each weight is stored as.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Element {
    Float(Float),
    /// Symmetric about zero, unless each group has a zero point.
    Integer {
        bits: usize,
        zero_point: bool,
    },
    /// Ascending.
    Levels(Vec<f64>),
}

impl Element {
    pub(super) fn bits(&self) -> usize {
        match self {
            Self::Float(float) => float.bits,
            Self::Integer { bits, .. } => *bits,
            Self::Levels(levels) => levels.len().next_power_of_two().ilog2() as usize,
        }
    }

    pub(super) fn has_zero_point(&self) -> bool {
        matches!(self, Self::Integer { zero_point: true, .. })
    }

    /// What a group's largest magnitude is scaled to; or with a zero point, its whole span.
    pub(super) fn reach(&self) -> f64 {
        match self {
            Self::Float(float) => float.largest,
            Self::Integer { bits, zero_point } => f64::from((1 << (bits - usize::from(!zero_point))) - 1),
            Self::Levels(levels) => levels[levels.len() - 1].max(-levels[0]),
        }
    }

    /// The nearest value to a scaled weight, in a group whose `least` is scaled too.
    pub(super) fn round(&self, value: f64, least: f64) -> f64 {
        match self {
            Self::Float(float) => float.round(value),
            Self::Integer { zero_point, .. } => {
                let reach = self.reach();
                let lowest = if *zero_point { nearest_whole(least).max(-reach) } else { -reach };
                nearest_whole(value).clamp(lowest, if *zero_point { lowest + reach } else { reach })
            }
            Self::Levels(levels) => {
                let above = levels.partition_point(|&level| level < value).clamp(1, levels.len() - 1);
                let (low, high) = (levels[above - 1], levels[above]);
                if value - low <= high - value { low } else { high }
            }
        }
    }
}

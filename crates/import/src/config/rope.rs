//! RoPE settings, and the frequencies that they give.
//!
//! An angle is a frequency times a position, so a frequency's last bit matters in long contexts. Each step
//! is therefore done in the precision that transformers uses: f32 for tables, f64 for scalars.

use std::f64::consts::TAU;

use millstream_graph::{LongRope, Rope};
use millstream_io::number;

use super::Fields;
use crate::error::{Error, Result};
use crate::limits;

#[derive(Clone, Copy, PartialEq)]
enum Scaling {
    None,
    Linear,
    Llama3,
    Yarn,
    Long,
    Proportional,
}

const SCALINGS: &[(&str, Scaling)] = &[
    ("default", Scaling::None),
    // Dynamic scaling starts only beyond `max_position_embeddings`, where the context ends.
    ("dynamic", Scaling::None),
    ("linear", Scaling::Linear),
    ("llama3", Scaling::Llama3),
    ("yarn", Scaling::Yarn),
    ("longrope", Scaling::Long),
    ("proportional", Scaling::Proportional),
];

/// Phi-3 had two earlier names for LongRoPE.
const PHI_SCALINGS: &[(&str, Scaling)] = &[
    ("default", Scaling::None),
    ("longrope", Scaling::Long),
    ("su", Scaling::Long),
    ("yarn", Scaling::Long),
];
/// Phi-3 takes its original context from the top of the config alone, with this default.
const PHI_ORIGINAL_CONTEXT: usize = 4096;

const PARTIAL: &str = "partial_rotary_factor";
const ORIGINAL: &str = "original_max_position_embeddings";
const FULL: &str = "full_attention";
const SLIDING: &str = "sliding_attention";

/// What an architecture knows about its rotation before the config is read.
#[derive(Clone, Copy)]
pub(crate) struct RopeSpec {
    pub head_width: usize,
    pub context: usize,
    /// The field that holds the base in transformers 4, if there is one, and the base's default.
    pub theta: (Option<&'static str>, f64),
    /// The default `partial_rotary_factor`, in an architecture that has one.
    pub partial: Option<f64>,
    pub is_phi: bool,
}

impl RopeSpec {
    pub fn new(head_width: usize, context: usize, theta: f64) -> Self {
        Self { head_width, context, theta: (Some("rope_theta"), theta), partial: None, is_phi: false }
    }

    /// The rotation of an architecture that has only one.
    pub fn read(self, config: &Fields) -> Result<Rope> {
        self.read_section(config, &rope_section(config)?)
    }

    /// The same, where `parameters` has the settings.
    pub fn read_section(self, config: &Fields, parameters: &Fields) -> Result<Rope> {
        parameters.only(FULL, ())?;
        parameters.only(SLIDING, ())?;
        self.rope(&Settings { config, shared: parameters, sections: std::slice::from_ref(parameters) })
    }

    /// The rotation of one kind of layer, where `by_kind` has a section for each. `rope_scaling` is for full attention.
    pub fn read_kind(self, config: &Fields, by_kind: &Fields, is_sliding: bool) -> Result<Rope> {
        let has_any = |keys: &[&str]| keys.iter().any(|key| by_kind.get(key).is_some());
        if has_any(&["rope_type", "type", "rope_theta"]) && !has_any(&[FULL, SLIDING]) {
            return Err(config.must_be("rope_parameters", format!("split into `{FULL}` and `{SLIDING}`")));
        }
        let sections = match is_sliding {
            true => vec![by_kind.section(SLIDING)?],
            false => vec![config.section("rope_scaling")?, by_kind.section(FULL)?],
        };
        self.rope(&Settings { config, shared: by_kind, sections: &sections })
    }

    fn rope(self, settings: &Settings) -> Result<Rope> {
        let theta = self.base(settings)?;
        let scaling = settings.scaling(if self.is_phi { PHI_SCALINGS } else { SCALINGS })?;
        let width = self.rotated_width(settings, scaling)?;
        // The f64 power, rounded once, is the correctly rounded f32 one.
        let power =
            |pair: usize| libm::pow(f64::from(theta as f32), f64::from((2 * pair) as f32 / width as f32));
        let periods: Vec<f32> = (0..width.div_ceil(2)).map(|pair| power(pair) as f32).collect();
        let plain = periods.iter().map(|period| 1.0 / period);

        let frequencies = match scaling {
            Scaling::None => plain.collect(),
            Scaling::Linear => {
                let factor = settings.required("factor")? as f32;
                plain.map(|frequency| frequency / factor).collect()
            }
            Scaling::Llama3 => llama3(settings, plain, self.original_context(settings)? as f64)?,
            Scaling::Proportional => proportional(settings, plain, width)?,
            Scaling::Yarn => return self.yarn(settings, theta, &periods),
            Scaling::Long => return self.long(settings, &periods),
        };
        Ok(Rope { frequencies, amplitude: 1.0, long: None })
    }

    fn base(self, settings: &Settings) -> Result<f64> {
        let (older_key, default) = self.theta;
        let in_section = settings.find("rope_theta").map(|section| (section, "rope_theta"));
        let Some((holder, key)) = in_section.or(older_key.map(|key| (settings.config, key))) else {
            return Ok(default);
        };
        let theta = holder.positive(key)?.unwrap_or(default);
        if theta <= 1.0 { Err(holder.must_be(key, "above 1")) } else { Ok(theta) }
    }

    fn rotated_width(self, settings: &Settings, scaling: Scaling) -> Result<usize> {
        let holder = settings.find(PARTIAL).unwrap_or(settings.config);
        let fraction = match self.partial {
            _ if scaling == Scaling::Proportional => 1.0,
            // A null stops transformers from filling in the default.
            Some(_) if holder.is_null(PARTIAL) => 1.0,
            Some(default) => holder.number(PARTIAL, 0.0..=1.0)?.unwrap_or(default),
            None => holder.only(PARTIAL, 1.0).map(|()| 1.0)?,
        };
        let width = (self.head_width as f64 * fraction) as usize;
        // transformers rounds an odd part of a head up to whole pairs, and spaces their frequencies by the odd width.
        if width == 0 || width.next_multiple_of(2) > self.head_width {
            let key = if fraction < 1.0 { PARTIAL } else { "head_dim" };
            let problem =
                format!("gives RoPE {width} elements to turn, but must give a positive, even number");
            return Err(holder.error(key, problem));
        }
        Ok(width)
    }

    fn original_context(self, settings: &Settings) -> Result<usize> {
        if self.is_phi {
            return settings.config.size(ORIGINAL, PHI_ORIGINAL_CONTEXT, limits::CONTEXT);
        }
        let holder =
            if settings.config.get(ORIGINAL).is_some() { settings.config } else { settings.holder(ORIGINAL) };
        holder.size(ORIGINAL, self.context, limits::CONTEXT)
    }

    /// Slows each pair by a factor of its own, from one list up to the original context and from another beyond it.
    fn long(self, settings: &Settings, periods: &[f32]) -> Result<Rope> {
        let original_context = self.original_context(settings)?;
        if original_context < 2 {
            return Err(settings.config.error(ORIGINAL, "is 1, but must be at least 2 for LongRoPE"));
        }
        let slowed = |key: &str| -> Result<Vec<f32>> {
            let factors =
                settings.holder(key).factors(key, periods.len())?.ok_or_else(|| settings.missing(key))?;
            Ok(factors.iter().zip(periods).map(|(factor, period)| 1.0 / (factor * period)).collect())
        };
        let original = original_context as f64;
        let stretch = settings.positive("factor")?.unwrap_or(self.context as f64 / original);
        let implied = (1.0 + libm::log(stretch.max(1.0)) / libm::log(original)).sqrt();
        let frequencies = slowed("short_factor")?;
        let long = LongRope { original_context, frequencies: slowed("long_factor")? };
        Ok(Rope {
            frequencies,
            amplitude: settings.positive("attention_factor")?.unwrap_or(implied) as f32,
            long: (original_context < self.context).then_some(long),
        })
    }

    /// Keeps fast pairs, slows down slow ones, and ramps between them by index.
    fn yarn(self, settings: &Settings, theta: f64, periods: &[f32]) -> Result<Rope> {
        let original = self.original_context(settings)? as f64;
        let factor = settings.positive("factor")?.unwrap_or(self.context as f64 / original);
        let width = 2.0 * periods.len() as f64;
        let pair_with_turns =
            |turns: f64| width * libm::log(original / (turns * TAU)) / (2.0 * libm::log(theta));
        let mut low = pair_with_turns(settings.nonzero("beta_fast")?.unwrap_or(32.0));
        let mut high = pair_with_turns(settings.nonzero("beta_slow")?.unwrap_or(1.0));
        if settings.shared.switch("truncate", true)? {
            (low, high) = (low.floor(), high.ceil());
        }
        (low, high) = (low.max(0.0), high.min(width - 1.0));
        let length = if low == high { 0.001 } else { high - low };
        let blend = |(pair, period): (usize, &f32)| {
            let kept = 1.0 - ((pair as f32 - low as f32) / length as f32).clamp(0.0, 1.0);
            1.0 / (factor as f32 * period) * (1.0 - kept) + 1.0 / period * kept
        };

        let gain = |weight| yarn_gain(factor, weight);
        let implied = match (settings.nonzero("mscale")?, settings.nonzero("mscale_all_dim")?) {
            (Some(rotated), Some(all)) => gain(rotated) / gain(all),
            _ => gain(1.0),
        };
        let amplitude = settings.positive("attention_factor")?.unwrap_or(implied) as f32;
        Ok(Rope { frequencies: periods.iter().enumerate().map(blend).collect(), amplitude, long: None })
    }
}

/// The object with the settings of an architecture that has one rotation. It is empty if there is none.
pub(crate) fn rope_section<'a>(config: &Fields<'a>) -> Result<Fields<'a>> {
    let scaling = config.section("rope_scaling")?;
    if scaling.is_empty() { config.section("rope_parameters") } else { Ok(scaling) }
}

/// What DeepSeek multiplies the scores of attention by, where the rotation is scaled.
pub(crate) fn score_gain(config: &Fields) -> Result<f64> {
    let section = rope_section(config)?;
    let settings = Settings { config, shared: &section, sections: std::slice::from_ref(&section) };
    let is_scaled = settings.scaling(SCALINGS)? != Scaling::None;
    match settings.nonzero("mscale_all_dim")?.filter(|_| is_scaled) {
        Some(weight) => Ok(yarn_gain(settings.required("factor")?, weight).powi(2)),
        None => Ok(1.0),
    }
}

fn yarn_gain(factor: f64, weight: f64) -> f64 {
    0.1 * weight * libm::log(factor.max(1.0)) + 1.0
}

/// Pairs span the whole head, and only a share of them, the fastest, turn.
fn proportional(settings: &Settings, plain: impl Iterator<Item = f32>, width: usize) -> Result<Vec<f32>> {
    let share = settings.find(PARTIAL).unwrap_or(settings.config).number(PARTIAL, 0.0..=1.0)?.unwrap_or(1.0);
    let turning = (share * width as f64 / 2.0) as usize;
    let factor = settings.holder("factor").factor("factor")?;
    Ok(plain
        .enumerate()
        .map(|(pair, frequency)| if pair < turning { frequency / factor } else { 0.0 })
        .collect())
}

/// Keeps short wavelengths, stretches long ones, and blends between them by wavelength.
fn llama3(settings: &Settings, plain: impl Iterator<Item = f32>, original: f64) -> Result<Vec<f32>> {
    let factor = settings.required("factor")? as f32;
    let (low, high) = (settings.required("low_freq_factor")?, settings.required("high_freq_factor")?);
    if high <= low {
        return Err(settings
            .holder("high_freq_factor")
            .must_be("high_freq_factor", "above `low_freq_factor`"));
    }
    let scale = |frequency: f32| {
        // PyTorch divides a scalar by a tensor through the reciprocal.
        let wavelength = 1.0 / frequency * TAU as f32;
        if wavelength < (original / high) as f32 {
            frequency
        } else if wavelength > (original / low) as f32 {
            frequency / factor
        } else {
            let kept = (1.0 / wavelength * original as f32 - low as f32) / (high - low) as f32;
            (1.0 - kept) * frequency / factor + kept * frequency
        }
    };
    Ok(plain.map(scale).collect())
}

/// The objects that a setting may be in. Earlier sections take precedence, and `config` comes last.
struct Settings<'a> {
    config: &'a Fields<'a>,
    /// What all kinds of layer have in common. transformers looks for `truncate` nowhere else.
    shared: &'a Fields<'a>,
    sections: &'a [Fields<'a>],
}

impl Settings<'_> {
    fn find(&self, key: &str) -> Option<&Fields<'_>> {
        self.sections.iter().find(|section| section.get(key).is_some())
    }

    /// The section that has the setting, or else the one that it belongs in.
    fn holder(&self, key: &str) -> &Fields<'_> {
        self.find(key).or(self.sections.first()).unwrap_or(self.config)
    }

    fn scaling(&self, choices: &[(&str, Scaling)]) -> Result<Scaling> {
        let key = if self.find("rope_type").is_some() { "rope_type" } else { "type" };
        let named = self.find(key).map(|section| section.choice(key, choices)).transpose()?;
        Ok(named.flatten().unwrap_or(Scaling::None))
    }

    fn missing(&self, key: &str) -> Error {
        self.holder(key).must_be(key, "given for this kind of scaling")
    }

    fn positive(&self, key: &str) -> Result<Option<f64>> {
        self.holder(key).positive(key)
    }

    fn required(&self, key: &str) -> Result<f64> {
        self.positive(key)?.ok_or_else(|| self.missing(key))
    }

    /// A setting for which zero means omitted.
    fn nonzero(&self, key: &str) -> Result<Option<f64>> {
        if self.holder(key).get(key).and_then(number) == Some(0.0) {
            return Ok(None);
        }
        self.positive(key)
    }
}

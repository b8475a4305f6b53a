//! RoPE settings, and the frequencies that they give.
//!
//! An angle is a frequency times a position, so a frequency's last bit matters in long contexts. Each step
//! is therefore done in the precision that transformers uses: f32 for tables, f64 for scalars.

use std::f64::consts::TAU;

use millstream_graph::Rope;
use millstream_io::number;

use super::Fields;
use crate::error::Result;
use crate::limits;

#[derive(Clone, Copy)]
enum Scaling {
    None,
    Linear,
    Llama3,
    Yarn,
}

const SCALINGS: &[(&str, Scaling)] = &[
    ("default", Scaling::None),
    // Dynamic scaling starts only beyond `max_position_embeddings`, where the context ends.
    ("dynamic", Scaling::None),
    ("linear", Scaling::Linear),
    ("llama3", Scaling::Llama3),
    ("yarn", Scaling::Yarn),
];

/// What an architecture knows about its rotation before the config is read.
#[derive(Clone, Copy)]
pub(crate) struct RopeSpec {
    pub head_width: usize,
    pub context: usize,
    /// The field that holds the base in transformers 4, and its default.
    pub theta: (&'static str, f64),
    /// The default `partial_rotary_factor`, in an architecture that has one.
    pub partial: Option<f64>,
}

impl RopeSpec {
    pub fn new(head_width: usize, context: usize) -> Self {
        Self { head_width, context, theta: ("rope_theta", 10_000.0), partial: None }
    }

    /// The rotation of an architecture that has only one.
    pub fn read(self, config: &Fields) -> Result<Rope> {
        let scaling = config.section("rope_scaling")?;
        let parameters = if scaling.is_empty() { config.section("rope_parameters")? } else { scaling };
        parameters.only("full_attention", ())?;
        parameters.only("sliding_attention", ())?;
        self.read_from(config, &parameters, std::slice::from_ref(&parameters))
    }

    /// The rotation that `sections` describe. Earlier ones take precedence, and `config` comes last. `shared` is
    /// the object that all kinds of layer have in common.
    pub fn read_from(self, config: &Fields, shared: &Fields, sections: &[Fields]) -> Result<Rope> {
        let settings = Settings { config, shared, sections };
        let (legacy_key, default_theta) = self.theta;
        let (holder, key) = settings.find("rope_theta").map_or((config, legacy_key), |s| (s, "rope_theta"));
        let theta = holder.positive(key)?.unwrap_or(default_theta);
        if theta <= 1.0 {
            return Err(holder.must_be(key, "above 1"));
        }
        let width = self.rotated_width(&settings)?;
        // The f64 power, rounded once, is the correctly rounded f32 one.
        let power =
            |pair: usize| libm::pow(f64::from(theta as f32), f64::from((2 * pair) as f32 / width as f32));
        let periods: Vec<f32> = (0..width / 2).map(|pair| power(pair) as f32).collect();
        let plain = periods.iter().map(|period| 1.0 / period);

        let type_key = if settings.find("rope_type").is_some() { "rope_type" } else { "type" };
        let scaling =
            settings.find(type_key).map(|section| section.choice(type_key, SCALINGS)).transpose()?;
        let frequencies = match scaling.flatten().unwrap_or(Scaling::None) {
            Scaling::None => plain.collect(),
            Scaling::Linear => {
                let factor = settings.required("factor")? as f32;
                plain.map(|frequency| frequency / factor).collect()
            }
            Scaling::Llama3 => llama3(&settings, plain, self.original_context(&settings)?)?,
            Scaling::Yarn => return self.yarn(&settings, theta, &periods),
        };
        Ok(Rope { frequencies, amplitude: 1.0 })
    }

    fn rotated_width(self, settings: &Settings) -> Result<usize> {
        const KEY: &str = "partial_rotary_factor";
        let holder = settings.find(KEY).unwrap_or(settings.config);
        let fraction = match self.partial {
            // A null stops transformers from filling in the default.
            Some(_) if holder.is_null(KEY) => 1.0,
            Some(default) => holder.number(KEY, 0.0..=1.0)?.unwrap_or(default),
            None => holder.only(KEY, 1.0).map(|()| 1.0)?,
        };
        let width = (self.head_width as f64 * fraction) as usize;
        if width == 0 || !width.is_multiple_of(2) {
            let key = if fraction < 1.0 { KEY } else { "head_dim" };
            let problem =
                format!("gives RoPE {width} elements to turn, but must give a positive, even number");
            return Err(holder.error(key, problem));
        }
        Ok(width)
    }

    fn original_context(self, settings: &Settings) -> Result<f64> {
        const KEY: &str = "original_max_position_embeddings";
        let holder = if settings.config.get(KEY).is_some() { settings.config } else { settings.holder(KEY) };
        Ok(holder.size(KEY, self.context, limits::CONTEXT)? as f64)
    }

    /// Keeps fast pairs, slows down slow ones, and ramps between them by index.
    fn yarn(self, settings: &Settings, theta: f64, periods: &[f32]) -> Result<Rope> {
        let original = self.original_context(settings)?;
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

        let gain = |weight: f64| 0.1 * weight * libm::log(factor.max(1.0)) + 1.0;
        let implied = match (settings.nonzero("mscale")?, settings.nonzero("mscale_all_dim")?) {
            (Some(rotated), Some(all)) => gain(rotated) / gain(all),
            _ => gain(1.0),
        };
        let amplitude = settings.positive("attention_factor")?.unwrap_or(implied) as f32;
        Ok(Rope { frequencies: periods.iter().enumerate().map(blend).collect(), amplitude })
    }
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

/// The objects that a setting may be in.
struct Settings<'a> {
    config: &'a Fields<'a>,
    /// transformers looks for `truncate` nowhere else.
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

    fn positive(&self, key: &str) -> Result<Option<f64>> {
        self.holder(key).positive(key)
    }

    fn required(&self, key: &str) -> Result<f64> {
        self.positive(key)?.ok_or_else(|| self.holder(key).must_be(key, "given for this kind of scaling"))
    }

    /// A setting for which zero means omitted.
    fn nonzero(&self, key: &str) -> Result<Option<f64>> {
        if self.holder(key).get(key).and_then(number) == Some(0.0) {
            return Ok(None);
        }
        self.positive(key)
    }
}

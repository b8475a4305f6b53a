//! Rotary position embedding.

use super::prelude::*;

/// Turns element `j` of each head with element `j + frequencies.len()`; later elements pass through.
#[derive(Clone, Debug, PartialEq)]
pub struct Rope {
    /// Radians per position. An angle is the f32 product of a position and one of these.
    pub frequencies: Vec<f32>,
    /// Multiplies every sine and cosine.
    pub amplitude: f32,
}

/// Rotates each head by the token's position.
#[derive(Clone, Debug, PartialEq)]
pub struct Rotate {
    /// The input.
    pub x: ValueId,
    /// The angles.
    pub rope: Rope,
}

impl Operator for Rotate {
    const NAMES: &[&str] = &["rope"];
    const AXIS: Axis = Axis::Tokens;
    const IS_RECURRENT: bool = false;

    operands!(x: Tokens);

    fn stored(&self) -> Vec<Stored<'_>> {
        Vec::new()
    }

    fn print<'a>(&'a self, line: &mut Line<'a>) {
        line.named("frequencies", &self.rope.frequencies).unless("amplitude", &self.rope.amplitude, &1.0);
    }

    fn parse(reader: &mut Reader) -> Result<Self> {
        let x = reader.value()?;
        let frequencies = reader.named("frequencies")?;
        Ok(Self { x, rope: Rope { frequencies, amplitude: reader.optional("amplitude")?.unwrap_or(1.0) } })
    }

    fn shape(&self, site: Site, _: Option<Shape>) -> Check<Shape> {
        let x = site.shape(self.x);
        let Rope { frequencies, amplitude } = &self.rope;
        require((1..=x.width / 2).contains(&frequencies.len()), "the pairs must fit a head")?;
        let finite = frequencies.iter().chain([amplitude]).all(|value| value.is_finite());
        require(finite, "frequencies and amplitude must be finite")?;
        Ok(x)
    }

    fn evaluate(&self, frame: Frame, _: Shape) -> Result<Rows> {
        let pairs = self.rope.frequencies.len();
        let amplitude = f64::from(self.rope.amplitude);
        Ok(frame.by_head(self.x, |position, _, x| {
            let mut turned = x.to_vec();
            for (j, frequency) in self.rope.frequencies.iter().enumerate() {
                let (sin, cos) = f64::from(position as f32 * frequency).sin_cos();
                turned[j] = amplitude * (x[j] * cos - x[j + pairs] * sin);
                turned[j + pairs] = amplitude * (x[j + pairs] * cos + x[j] * sin);
            }
            turned
        }))
    }

    fn demand(&self, _: Site, shape: Shape) -> Demand {
        Demand::per_element(Shape { width: self.rope.frequencies.len(), ..shape }, 6)
    }
}

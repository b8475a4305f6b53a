//! Rotary position embedding.

use super::prelude::*;

/// Turns element `j` of each head with element `j + frequencies.len()`; later elements pass through.
#[derive(Clone, Debug, PartialEq)]
pub struct Rope {
    /// Radians per position. An angle is the f32 product of a position and one of these.
    pub frequencies: Vec<f32>,
    /// Multiplies every sine and cosine.
    pub amplitude: f32,
    /// What takes the place of the frequencies in a long context.
    pub long: Option<LongRope>,
}

/// LongRoPE's second set of frequencies. They hold for every position of a context that has more than the original's.
#[derive(Clone, Debug, PartialEq)]
pub struct LongRope {
    /// The positions that the model was first trained for.
    pub original_context: usize,
    /// As many as in the first set.
    pub frequencies: Vec<f32>,
}

impl Rope {
    /// The frequencies for a context of so many positions.
    pub fn frequencies_for(&self, context: usize) -> &[f32] {
        let long = self.long.as_ref().filter(|long| context > long.original_context);
        long.map_or(&self.frequencies, |long| &long.frequencies)
    }

    /// Turns each head of `width` elements forwards, or back if the `direction` is −1.
    fn turn(&self, rows: &Rows, width: usize, direction: f64) -> Rows {
        let frequencies = self.frequencies_for(rows.len());
        let pairs = frequencies.len();
        let amplitude = f64::from(self.amplitude);
        let mut turned = rows.clone();
        for (position, row) in turned.iter_mut().enumerate() {
            for (j, frequency) in frequencies.iter().enumerate() {
                let (sin, cos) = (direction * f64::from(position as f32 * frequency)).sin_cos();
                for head in row.chunks_mut(width) {
                    let (x, y) = (head[j], head[j + pairs]);
                    (head[j], head[j + pairs]) =
                        (amplitude * (x * cos - y * sin), amplitude * (y * cos + x * sin));
                }
            }
        }
        turned
    }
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
        if let Some(long) = &self.rope.long {
            line.named("original_context", &long.original_context).named("long", &long.frequencies);
        }
    }

    fn parse(reader: &mut Reader) -> Result<Self> {
        let x = reader.value()?;
        let frequencies = reader.named("frequencies")?;
        let amplitude = reader.optional("amplitude")?.unwrap_or(1.0);
        let long = match reader.optional("original_context")? {
            Some(original_context) => Some(LongRope { original_context, frequencies: reader.named("long")? }),
            None => None,
        };
        Ok(Self { x, rope: Rope { frequencies, amplitude, long } })
    }

    fn shape(&self, site: Site, _: Option<Shape>) -> Check<Shape> {
        let x = site.shape(self.x);
        let Rope { frequencies, amplitude, long } = &self.rope;
        require((1..=x.width / 2).contains(&frequencies.len()), "the pairs must fit a head")?;
        let fits = |long: &LongRope| long.original_context > 0 && long.frequencies.len() == frequencies.len();
        require(long.as_ref().is_none_or(fits), "the long frequencies need a context, and must be as many")?;
        let both_sets = frequencies.iter().chain(long.iter().flat_map(|long| &long.frequencies));
        let finite = both_sets.chain([amplitude]).all(|value| value.is_finite());
        require(finite, "frequencies and amplitude must be finite")?;
        Ok(x)
    }

    fn evaluate(&self, frame: Frame, shape: Shape) -> Result<Rows> {
        Ok(self.rope.turn(frame.rows(self.x), shape.width, 1.0))
    }

    fn backward(&self, frame: Frame, gradient: &Rows) -> Result<Vec<Rows>> {
        Ok(vec![self.rope.turn(gradient, frame.site.shape(self.x).width, -1.0)])
    }

    fn demand(&self, _: Site, shape: Shape) -> Demand {
        Demand::per_element(Shape { width: self.rope.frequencies.len(), ..shape }, 6)
    }
}

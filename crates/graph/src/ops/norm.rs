//! The operators that scale each head by a sum over it.

use super::prelude::*;
use crate::evaluate::rows::{dot, softmax, softmax_backward};

/// What a text that names no epsilon means.
pub(super) const USUAL_EPSILON: f32 = 1e-5;

/// Each head divided by `sqrt(mean of its squares + epsilon)`.
#[derive(Clone, Debug, PartialEq)]
pub struct RmsNorm {
    /// The input.
    pub x: ValueId,
    /// Added to the mean.
    pub epsilon: f32,
}

impl Operator for RmsNorm {
    const NAMES: &[&str] = &["rms_norm"];
    const AXIS: Axis = Axis::Tokens;
    const IS_RECURRENT: bool = false;

    operands!(x: Tokens);

    fn stored(&self) -> Vec<Stored<'_>> {
        Vec::new()
    }

    fn print<'a>(&'a self, line: &mut Line<'a>) {
        line.named("epsilon", &self.epsilon);
    }

    fn parse(reader: &mut Reader) -> Result<Self> {
        Ok(Self { x: reader.value()?, epsilon: reader.optional("epsilon")?.unwrap_or(USUAL_EPSILON) })
    }

    fn shape(&self, site: Site, _: Option<Shape>) -> Check<Shape> {
        check_epsilon(self.epsilon)?;
        Ok(site.shape(self.x))
    }

    fn evaluate(&self, frame: Frame, _: Shape) -> Result<Rows> {
        Ok(frame.by_head(self.x, |_, _, x| rms_norm(x, self.epsilon)))
    }

    fn backward(&self, frame: Frame, gradient: &Rows) -> Result<Vec<Rows>> {
        Ok(vec![
            frame.by_head_with(self.x, gradient, |x, gradient| rms_norm_backward(x, gradient, self.epsilon)),
        ])
    }

    fn demand(&self, _: Site, shape: Shape) -> Demand {
        Demand::per_element(shape, 3)
    }
}

/// Each head less its mean, divided by `sqrt(its variance + epsilon)`.
#[derive(Clone, Debug, PartialEq)]
pub struct LayerNorm {
    /// The input.
    pub x: ValueId,
    /// Added to the variance.
    pub epsilon: f32,
}

impl Operator for LayerNorm {
    const NAMES: &[&str] = &["layer_norm"];
    const AXIS: Axis = Axis::Tokens;
    const IS_RECURRENT: bool = false;

    operands!(x: Tokens);

    fn stored(&self) -> Vec<Stored<'_>> {
        Vec::new()
    }

    fn print<'a>(&'a self, line: &mut Line<'a>) {
        line.named("epsilon", &self.epsilon);
    }

    fn parse(reader: &mut Reader) -> Result<Self> {
        Ok(Self { x: reader.value()?, epsilon: reader.optional("epsilon")?.unwrap_or(USUAL_EPSILON) })
    }

    fn shape(&self, site: Site, _: Option<Shape>) -> Check<Shape> {
        check_epsilon(self.epsilon)?;
        Ok(site.shape(self.x))
    }

    fn evaluate(&self, frame: Frame, _: Shape) -> Result<Rows> {
        Ok(frame.by_head(self.x, |_, _, x| rms_norm(&centred(x), self.epsilon)))
    }

    fn backward(&self, frame: Frame, gradient: &Rows) -> Result<Vec<Rows>> {
        let back =
            |x: &[f64], gradient: &[f64]| centred(&rms_norm_backward(&centred(x), gradient, self.epsilon));
        Ok(vec![frame.by_head_with(self.x, gradient, back)])
    }

    fn demand(&self, _: Site, shape: Shape) -> Demand {
        Demand::per_element(shape, 5)
    }
}

/// The softmax of each head.
#[derive(Clone, Debug, PartialEq)]
pub struct Softmax {
    /// The input.
    pub x: ValueId,
}

impl Operator for Softmax {
    const NAMES: &[&str] = &["softmax"];
    const AXIS: Axis = Axis::Tokens;
    const IS_RECURRENT: bool = false;

    operands!(x: Tokens);

    fn stored(&self) -> Vec<Stored<'_>> {
        Vec::new()
    }

    fn print(&self, _: &mut Line) {}

    fn parse(reader: &mut Reader) -> Result<Self> {
        Ok(Self { x: reader.value()? })
    }

    fn shape(&self, site: Site, _: Option<Shape>) -> Check<Shape> {
        Ok(site.shape(self.x))
    }

    fn evaluate(&self, frame: Frame, _: Shape) -> Result<Rows> {
        Ok(frame.by_head(self.x, |_, _, x| softmax(x)))
    }

    fn backward(&self, frame: Frame, gradient: &Rows) -> Result<Vec<Rows>> {
        Ok(vec![frame.by_head_with(self.x, gradient, |x, gradient| softmax_backward(&softmax(x), gradient))])
    }

    fn demand(&self, _: Site, shape: Shape) -> Demand {
        Demand::per_element(shape, 5)
    }
}

pub(super) fn check_epsilon(epsilon: f32) -> Check {
    require(epsilon.is_finite() && epsilon >= 0.0, "epsilon must be finite and not negative")
}

pub(super) fn rms_norm(x: &[f64], epsilon: f32) -> Vec<f64> {
    let root = (dot(x, x) / x.len() as f64 + f64::from(epsilon)).sqrt();
    x.iter().map(|x| x / root).collect()
}

pub(super) fn rms_norm_backward(x: &[f64], gradient: &[f64], epsilon: f32) -> Vec<f64> {
    let mean_square = dot(x, x) / x.len() as f64 + f64::from(epsilon);
    let (along, root) = (dot(x, gradient) / x.len() as f64 / mean_square, mean_square.sqrt());
    gradient.iter().zip(x).map(|(gradient, x)| (gradient - along * x) / root).collect()
}

fn centred(x: &[f64]) -> Vec<f64> {
    let mean = x.iter().sum::<f64>() / x.len() as f64;
    x.iter().map(|x| x - mean).collect()
}

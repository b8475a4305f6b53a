//! Products of a value and stored matrices.

use super::prelude::*;
use crate::demand::MatrixUse;
use crate::evaluate::rows::{map, soft_cap, soft_cap_slope, zip};
use crate::param::Role;
use crate::site::is_positive;
use crate::value::BankId;

/// Head `h` of `x` times matrix `h` of the bank. Usually there is one of each.
#[derive(Clone, Debug, PartialEq)]
pub struct Linear {
    /// The input.
    pub x: ValueId,
    /// As many matrices as `x` has heads. Within an expert, one for each expert.
    pub weights: BankId,
}

impl Operator for Linear {
    const NAMES: &[&str] = &["linear"];
    const AXIS: Axis = Axis::Tokens;
    const IS_RECURRENT: bool = false;
    const FITS_AN_EXPERT: bool = true;

    operands!(x: Tokens);

    fn stored(&self) -> Vec<Stored<'_>> {
        vec![Stored::Bank(self.weights)]
    }

    fn print<'a>(&'a self, line: &mut Line<'a>) {
        line.bank(self.weights);
    }

    fn parse(reader: &mut Reader) -> Result<Self> {
        Ok(Self { x: reader.value()?, weights: reader.bank(Role::Mlp)? })
    }

    fn shape(&self, site: Site, _: Option<Shape>) -> Check<Shape> {
        let x = site.shape(self.x);
        let bank = site.bank(self.weights)?;
        require(bank.inputs == x.width, "the bank must match the input")?;
        require(
            bank.matrices == site.experts.unwrap_or(x.heads),
            "the bank must have a matrix for each head, or for each expert",
        )?;
        Ok(Shape { width: bank.outputs, ..x })
    }

    fn evaluate(&self, frame: Frame, _: Shape) -> Result<Rows> {
        frame.linear(self.weights, self.x)
    }

    fn backward(&self, frame: Frame, gradient: &Rows) -> Result<Vec<Rows>> {
        Ok(vec![frame.linear_backward(self.weights, self.x, gradient)?])
    }

    fn demand(&self, site: Site, shape: Shape) -> Demand {
        Demand::products(vec![MatrixUse::new(site.banks, self.weights, shape.heads, shape.heads)])
    }
}

/// The logits of the tokens that want them: `cap × tanh(weights × x ÷ cap)`, or the plain product without a cap.
#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    /// A flat value: the hidden state after the final norm.
    pub x: ValueId,
    /// One matrix, `vocabulary × hidden`.
    pub weights: BankId,
    /// The cap.
    pub soft_cap: Option<f32>,
}

impl Operator for Head {
    const NAMES: &[&str] = &["head"];
    const AXIS: Axis = Axis::Wanted;
    const IS_RECURRENT: bool = false;

    operands!(x: Tokens);

    fn stored(&self) -> Vec<Stored<'_>> {
        vec![Stored::Bank(self.weights)]
    }

    fn print<'a>(&'a self, line: &mut Line<'a>) {
        line.bank(self.weights).optional("soft_cap", &self.soft_cap);
    }

    fn parse(reader: &mut Reader) -> Result<Self> {
        Ok(Self {
            x: reader.value()?,
            weights: reader.bank(Role::Head)?,
            soft_cap: reader.optional("soft_cap")?,
        })
    }

    fn shape(&self, site: Site, _: Option<Shape>) -> Check<Shape> {
        let bank = site.bank(self.weights)?;
        require(site.shape(self.x) == Shape::flat(bank.inputs), "the input must be flat and match the bank")?;
        require(bank.matrices == 1, "a head has one matrix")?;
        require(self.soft_cap.is_none_or(is_positive), "a soft cap must be positive")?;
        Ok(Shape::flat(bank.outputs))
    }

    fn evaluate(&self, frame: Frame, _: Shape) -> Result<Rows> {
        Ok(map(&frame.linear(self.weights, self.x)?, |logit| soft_cap(logit, self.soft_cap)))
    }

    fn backward(&self, frame: Frame, gradient: &Rows) -> Result<Vec<Rows>> {
        let mut gradient = gradient.clone();
        if self.soft_cap.is_some() {
            let logits = frame.linear(self.weights, self.x)?;
            gradient =
                zip(&gradient, &logits, |gradient, logit| gradient * soft_cap_slope(logit, self.soft_cap));
        }
        Ok(vec![frame.linear_backward(self.weights, self.x, &gradient)?])
    }

    fn demand(&self, site: Site, _: Shape) -> Demand {
        Demand::products(vec![MatrixUse::new(site.banks, self.weights, 1, 1)])
    }
}

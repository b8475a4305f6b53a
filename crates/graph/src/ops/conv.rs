//! The short convolution over tokens.

use super::prelude::*;
use crate::param::Param;

/// A causal depthwise convolution over tokens.
#[derive(Clone, Debug, PartialEq)]
pub struct Conv {
    /// A flat value.
    pub x: ValueId,
    /// `taps × channels`; the last row meets the current token.
    pub taps: Param,
}

impl Operator for Conv {
    const NAMES: &[&str] = &["conv"];
    const AXIS: Axis = Axis::Tokens;
    const IS_RECURRENT: bool = true;

    operands!(x: Tokens);

    fn stored(&self) -> Vec<Stored<'_>> {
        vec![Stored::Param(&self.taps)]
    }

    fn print<'a>(&'a self, line: &mut Line<'a>) {
        line.next(&self.taps);
    }

    fn parse(reader: &mut Reader) -> Result<Self> {
        Ok(Self { x: reader.value()?, taps: reader.next()? })
    }

    fn shape(&self, site: Site, _: Option<Shape>) -> Check<Shape> {
        require(
            site.shape(self.x) == Shape::flat(self.taps.cols),
            "the input must be flat and match the taps",
        )?;
        Ok(site.shape(self.x))
    }

    fn evaluate(&self, frame: Frame, shape: Shape) -> Result<Rows> {
        let x = frame.rows(self.x);
        let taps = frame.param(&self.taps)?;
        let row = |token: usize| {
            let mut sum = vec![0.0; shape.width];
            for (past, tap) in x[..=token].iter().rev().zip(taps.rchunks(shape.width)) {
                sum.iter_mut().zip(past).zip(tap).for_each(|((sum, x), tap)| *sum += x * tap);
            }
            sum
        };
        Ok((0..x.len()).map(row).collect())
    }

    fn backward(&self, frame: Frame, gradient: &Rows) -> Result<Vec<Rows>> {
        let taps = frame.param(&self.taps)?;
        let mut of_x = frame.zeros(self.x);
        for (token, gradient) in gradient.iter().enumerate() {
            for (past, tap) in of_x[..=token].iter_mut().rev().zip(taps.rchunks(gradient.len())) {
                past.iter_mut()
                    .zip(gradient)
                    .zip(tap)
                    .for_each(|((sum, gradient), tap)| *sum += gradient * tap);
            }
        }
        Ok(vec![of_x])
    }

    fn demand(&self, _: Site, shape: Shape) -> Demand {
        Demand {
            conv_state_elements: ((self.taps.rows - 1) * shape.width) as u64,
            param_elements: self.taps.elements() as u64,
            ..Demand::per_element(shape, 2 * self.taps.rows as u64)
        }
    }
}

//! Attention over a few values of the same token.

use super::norm::{USUAL_EPSILON, check_epsilon, rms_norm};
use super::prelude::*;
use crate::evaluate::rows::{accumulate, dot, softmax};
use crate::param::Param;

/// The candidates' sum, weighted by the softmax of their scores. One scores `(rms_norm(candidate) × gain) · query`.
#[derive(Clone, Debug, PartialEq)]
pub struct Mix {
    /// Flat values of one width, which are added in this order.
    pub candidates: Vec<ValueId>,
    /// The weight of the norm.
    pub gain: Param,
    /// As wide as a candidate.
    pub query: Param,
    /// That of the norm.
    pub epsilon: f32,
}

impl Operator for Mix {
    const NAMES: &[&str] = &["mix"];
    const AXIS: Axis = Axis::Tokens;
    const IS_RECURRENT: bool = false;

    fn operands(&self) -> Vec<(ValueId, Axis)> {
        self.candidates.iter().map(|&candidate| (candidate, Axis::Tokens)).collect()
    }

    fn operands_mut(&mut self) -> Vec<&mut ValueId> {
        self.candidates.iter_mut().collect()
    }

    fn stored(&self) -> Vec<Stored<'_>> {
        vec![Stored::Param(&self.gain), Stored::Param(&self.query)]
    }

    fn print<'a>(&'a self, line: &mut Line<'a>) {
        line.named("gain", &self.gain).named("query", &self.query).named("epsilon", &self.epsilon);
    }

    fn parse(reader: &mut Reader) -> Result<Self> {
        Ok(Self {
            candidates: reader.values()?,
            gain: reader.named("gain")?,
            query: reader.named("query")?,
            epsilon: reader.optional("epsilon")?.unwrap_or(USUAL_EPSILON),
        })
    }

    fn shape(&self, site: Site, _: Option<Shape>) -> Check<Shape> {
        let shape = Shape::flat(self.query.elements());
        require(!self.candidates.is_empty(), "there must be a candidate")?;
        let all_match = self.candidates.iter().all(|&candidate| site.shape(candidate) == shape);
        require(
            all_match && self.gain.elements() == shape.width,
            "candidates and gain must match the query",
        )?;
        check_epsilon(self.epsilon)?;
        Ok(shape)
    }

    fn evaluate(&self, frame: Frame, shape: Shape) -> Result<Rows> {
        let (gain, query) = (frame.param(&self.gain)?, frame.param(&self.query)?);
        let query = Vec::from_iter(gain.iter().zip(query).map(|(gain, query)| gain * query));
        Ok(frame.by_head(self.candidates[0], |token, _, _| {
            let rows = || self.candidates.iter().map(|&candidate| &frame.rows(candidate)[token]);
            let scores = Vec::from_iter(rows().map(|row| dot(&rms_norm(row, self.epsilon), &query)));
            let mut sum = vec![0.0; shape.width];
            rows().zip(softmax(&scores)).for_each(|(row, weight)| accumulate(&mut sum, weight, row));
            sum
        }))
    }

    fn demand(&self, _: Site, shape: Shape) -> Demand {
        let flops = 6 * self.candidates.len() as u64;
        Demand { param_elements: 2 * shape.width as u64, ..Demand::per_element(shape, flops) }
    }
}

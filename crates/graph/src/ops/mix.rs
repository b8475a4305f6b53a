//! Attention over a few values of the same token.

use super::norm::{USUAL_EPSILON, check_epsilon, rms_norm, rms_norm_backward};
use super::prelude::*;
use crate::evaluate::rows::{accumulate, dot, softmax, softmax_backward};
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

impl Mix {
    fn scaled_query(&self, frame: Frame) -> Result<Vec<f64>> {
        let (gain, query) = (frame.param(&self.gain)?, frame.param(&self.query)?);
        Ok(gain.iter().zip(query).map(|(gain, query)| gain * query).collect())
    }

    fn rows<'a>(&self, frame: Frame<'a>, token: usize) -> Vec<&'a [f64]> {
        self.candidates.iter().map(|&candidate| frame.rows(candidate)[token].as_slice()).collect()
    }

    fn weights(&self, rows: &[&[f64]], query: &[f64]) -> Vec<f64> {
        softmax(&Vec::from_iter(rows.iter().map(|row| dot(&rms_norm(row, self.epsilon), query))))
    }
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
        let query = self.scaled_query(frame)?;
        Ok(frame.by_head(self.candidates[0], |token, _, _| {
            let rows = self.rows(frame, token);
            let mut sum = vec![0.0; shape.width];
            rows.iter()
                .zip(self.weights(&rows, &query))
                .for_each(|(row, weight)| accumulate(&mut sum, weight, row));
            sum
        }))
    }

    fn backward(&self, frame: Frame, gradient: &Rows) -> Result<Vec<Rows>> {
        let query = self.scaled_query(frame)?;
        let mut of_candidates = Vec::from_iter(self.candidates.iter().map(|&id| frame.zeros(id)));
        for (token, gradient) in gradient.iter().enumerate() {
            let rows = self.rows(frame, token);
            let weights = self.weights(&rows, &query);
            let of_weights = Vec::from_iter(rows.iter().map(|row| dot(row, gradient)));
            for (number, of_score) in softmax_backward(&weights, &of_weights).into_iter().enumerate() {
                let sum = &mut of_candidates[number][token];
                accumulate(sum, weights[number], gradient);
                accumulate(sum, of_score, &rms_norm_backward(rows[number], &query, self.epsilon));
            }
        }
        Ok(of_candidates)
    }

    fn demand(&self, _: Site, shape: Shape) -> Demand {
        let flops = 6 * self.candidates.len() as u64;
        Demand { param_elements: 2 * shape.width as u64, ..Demand::per_element(shape, flops) }
    }
}

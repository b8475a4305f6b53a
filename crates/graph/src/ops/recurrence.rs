//! The linear recurrences, which keep a matrix for each head.

use super::prelude::*;
use crate::evaluate::rows::{accumulate, dot};

/// The gated delta rule. For each value head, with a state `S` of `value width × key width`:
/// `S ← S × exp(log_decay)`, then `S ← S + beta × (value − S·key) ⊗ key`, and the result is `S·query`.
#[derive(Clone, Debug, PartialEq)]
pub struct DeltaRule {
    /// Shaped as the keys.
    pub queries: ValueId,
    /// Key heads × key width.
    pub keys: ValueId,
    /// Shaped as the result.
    pub values: ValueId,
    /// Never positive. Flat with one element for each value head, or value heads × key width.
    pub log_decay: ValueId,
    /// Flat, one element for each value head.
    pub beta: ValueId,
}

impl Operator for DeltaRule {
    const NAMES: &[&str] = &["delta_rule"];
    const AXIS: Axis = Axis::Tokens;
    const IS_RECURRENT: bool = true;

    operands!(queries: Tokens, keys: Tokens, values: Tokens, log_decay: Tokens, beta: Tokens);

    fn stored(&self) -> Vec<Stored<'_>> {
        Vec::new()
    }

    fn print(&self, _: &mut Line) {}

    fn parse(reader: &mut Reader) -> Result<Self> {
        Ok(Self {
            queries: reader.value()?,
            keys: reader.value()?,
            values: reader.value()?,
            log_decay: reader.value()?,
            beta: reader.value()?,
        })
    }

    fn shape(&self, site: Site, _: Option<Shape>) -> Check<Shape> {
        let [keys, values, decay] = [self.keys, self.values, self.log_decay].map(|id| site.shape(id));
        let per_head = Shape::flat(values.heads);
        let per_channel = Shape { heads: values.heads, ..keys };
        require(site.shape(self.queries) == keys, "queries must be shaped as keys")?;
        require(values.heads.is_multiple_of(keys.heads), "value heads must share key heads evenly")?;
        require(site.shape(self.beta) == per_head, "beta must have one element for each head")?;
        require(decay == per_head || decay == per_channel, "decay must be per head or per key channel")?;
        Ok(values)
    }

    fn evaluate(&self, frame: Frame, shape: Shape) -> Result<Rows> {
        let Shape { heads, width } = shape;
        let mut states = vec![vec![vec![0.0; frame.site.shape(self.keys).width]; width]; heads];
        // Either 1 or the key width.
        let decays = frame.site.shape(self.log_decay).elements() / heads;
        Ok(frame.by_head(self.values, |token, head, value| {
            let [query, key] = [self.queries, self.keys].map(|id| frame.head(id, token, head, heads));
            let log_decay = &frame.rows(self.log_decay)[token][head * decays..][..decays];
            let decay: Vec<_> = log_decay.iter().map(|log| log.exp()).collect();
            let beta = frame.rows(self.beta)[token][head];
            let update = |(row, value): (&mut Vec<f64>, &f64)| {
                row.iter_mut().zip(decay.iter().cycle()).for_each(|(element, decay)| *element *= decay);
                let error = value - dot(row, key);
                accumulate(row, beta * error, key);
                dot(row, query)
            };
            states[head].iter_mut().zip(value).map(update).collect()
        }))
    }

    fn demand(&self, site: Site, shape: Shape) -> Demand {
        state_demand(shape, site.shape(self.keys).width, 7)
    }
}

/// A selective state-space recurrence. For each head, with a state `S` of `head width × state size`:
/// `S ← S × exp(log_decay) + (step × x) ⊗ b`, and the result is `S·c`.
#[derive(Clone, Debug, PartialEq)]
pub struct StateSpace {
    /// Shaped as the result.
    pub x: ValueId,
    /// Groups × state size.
    pub b: ValueId,
    /// Groups × state size.
    pub c: ValueId,
    /// Never positive. Flat, one element for each head.
    pub log_decay: ValueId,
    /// Flat, one element for each head.
    pub step: ValueId,
}

impl Operator for StateSpace {
    const NAMES: &[&str] = &["state_space"];
    const AXIS: Axis = Axis::Tokens;
    const IS_RECURRENT: bool = true;

    operands!(x: Tokens, b: Tokens, c: Tokens, log_decay: Tokens, step: Tokens);

    fn stored(&self) -> Vec<Stored<'_>> {
        Vec::new()
    }

    fn print(&self, _: &mut Line) {}

    fn parse(reader: &mut Reader) -> Result<Self> {
        Ok(Self {
            x: reader.value()?,
            b: reader.value()?,
            c: reader.value()?,
            log_decay: reader.value()?,
            step: reader.value()?,
        })
    }

    fn shape(&self, site: Site, _: Option<Shape>) -> Check<Shape> {
        let [x, b, c] = [self.x, self.b, self.c].map(|id| site.shape(id));
        require(b == c, "b and c must have one shape")?;
        require(x.heads.is_multiple_of(b.heads), "heads must share groups evenly")?;
        let per_head = [self.log_decay, self.step].iter().all(|&id| site.shape(id) == Shape::flat(x.heads));
        require(per_head, "decay and step must have one element for each head")?;
        Ok(x)
    }

    fn evaluate(&self, frame: Frame, shape: Shape) -> Result<Rows> {
        let Shape { heads, width } = shape;
        let mut states = vec![vec![vec![0.0; frame.site.shape(self.b).width]; width]; heads];
        Ok(frame.by_head(self.x, |token, head, x| {
            let [b, c] = [self.b, self.c].map(|id| frame.head(id, token, head, heads));
            let decay = frame.rows(self.log_decay)[token][head].exp();
            let step = frame.rows(self.step)[token][head];
            let update = |(row, x): (&mut Vec<f64>, &f64)| {
                row.iter_mut().for_each(|element| *element *= decay);
                accumulate(row, step * x, b);
                dot(row, c)
            };
            states[head].iter_mut().zip(x).map(update).collect()
        }))
    }

    fn demand(&self, site: Site, shape: Shape) -> Demand {
        state_demand(shape, site.shape(self.b).width, 5)
    }
}

/// The state has a row of `row_width` elements for each element of the result.
fn state_demand(result: Shape, row_width: usize, flops_per_element: u64) -> Demand {
    let state_elements = result.elements() as u64 * row_width as u64;
    Demand { flops: flops_per_element * state_elements, state_elements, ..Demand::default() }
}

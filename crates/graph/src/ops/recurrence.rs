//! The linear recurrences, which keep a matrix for each head.

use millstream_io::check_cancelled;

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

    fn backward(&self, frame: Frame, gradient: &Rows) -> Result<Vec<Rows>> {
        let Shape { heads, width } = frame.site.shape(self.values);
        let key_width = frame.site.shape(self.keys).width;
        let decays = frame.site.shape(self.log_decay).elements() / heads;
        let operands = [self.queries, self.keys, self.values, self.log_decay, self.beta];
        let [mut of_queries, mut of_keys, mut of_values, mut of_log_decay, mut of_beta] =
            operands.map(|id| frame.zeros(id));
        for head in 0..heads {
            check_cancelled()?;
            let decay = |row: &Vec<f64>| {
                Vec::from_iter(
                    row[head * decays..][..decays].iter().map(|log| log.exp()).cycle().take(key_width),
                )
            };
            let decay = Vec::from_iter(frame.rows(self.log_decay).iter().map(decay));
            let beta = |token: usize| frame.rows(self.beta)[token][head];
            // The state's rows do not affect one another, so only one row's history is kept at a time.
            let mut history = vec![(vec![0.0; key_width], 0.0); gradient.len()];
            for element in head * width..(head + 1) * width {
                let mut row = vec![0.0; key_width];
                for (token, (decayed, error)) in history.iter_mut().enumerate() {
                    let key = frame.head(self.keys, token, head, heads);
                    multiply(&mut row, &decay[token]);
                    decayed.copy_from_slice(&row);
                    *error = frame.rows(self.values)[token][element] - dot(&row, key);
                    accumulate(&mut row, beta(token) * *error, key);
                }
                let mut of_row = vec![0.0; key_width];
                for (token, (decayed, error)) in history.iter().enumerate().rev() {
                    let [query, key] = [self.queries, self.keys].map(|id| frame.head(id, token, head, heads));
                    let (of_result, update) = (gradient[token][element], beta(token) * error);
                    let of_query = frame.head_within(&mut of_queries[token], self.queries, head, heads);
                    accumulate(of_query, of_result, decayed);
                    accumulate(of_query, of_result * update, key);
                    accumulate(&mut of_row, of_result, query);
                    let of_update = dot(&of_row, key);
                    let of_error = beta(token) * of_update;
                    of_beta[token][head] += error * of_update;
                    of_values[token][element] = of_error;
                    let of_key = frame.head_within(&mut of_keys[token], self.keys, head, heads);
                    accumulate(of_key, update, &of_row);
                    accumulate(of_key, -of_error, decayed);
                    accumulate(&mut of_row, -of_error, key);
                    let of_logs = &mut of_log_decay[token][head * decays..][..decays];
                    for ((of_element, element), at) in of_row.iter().zip(decayed).zip((0..decays).cycle()) {
                        of_logs[at] += of_element * element;
                    }
                    multiply(&mut of_row, &decay[token]);
                }
            }
        }
        Ok(vec![of_queries, of_keys, of_values, of_log_decay, of_beta])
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

    fn backward(&self, frame: Frame, gradient: &Rows) -> Result<Vec<Rows>> {
        let Shape { heads, width } = frame.site.shape(self.x);
        let size = frame.site.shape(self.b).width;
        let [mut of_x, mut of_b, mut of_c, mut of_log_decay, mut of_step] =
            [self.x, self.b, self.c, self.log_decay, self.step].map(|id| frame.zeros(id));
        for head in 0..heads {
            check_cancelled()?;
            let decay = Vec::from_iter(frame.rows(self.log_decay).iter().map(|row| row[head].exp()));
            let step = |token: usize| frame.rows(self.step)[token][head];
            let mut history = vec![vec![0.0; size]; gradient.len()];
            for element in head * width..(head + 1) * width {
                let x = |token: usize| frame.rows(self.x)[token][element];
                let mut row = vec![0.0; size];
                for (token, decayed) in history.iter_mut().enumerate() {
                    row.iter_mut().for_each(|element| *element *= decay[token]);
                    decayed.copy_from_slice(&row);
                    accumulate(&mut row, step(token) * x(token), frame.head(self.b, token, head, heads));
                }
                let mut of_row = vec![0.0; size];
                for (token, decayed) in history.iter().enumerate().rev() {
                    let [b, c] = [self.b, self.c].map(|id| frame.head(id, token, head, heads));
                    let (of_result, update) = (gradient[token][element], step(token) * x(token));
                    let of_c = frame.head_within(&mut of_c[token], self.c, head, heads);
                    accumulate(of_c, of_result, decayed);
                    accumulate(of_c, of_result * update, b);
                    accumulate(&mut of_row, of_result, c);
                    let of_update = dot(&of_row, b);
                    of_x[token][element] = step(token) * of_update;
                    of_step[token][head] += x(token) * of_update;
                    accumulate(frame.head_within(&mut of_b[token], self.b, head, heads), update, &of_row);
                    of_log_decay[token][head] += dot(&of_row, decayed);
                    of_row.iter_mut().for_each(|element| *element *= decay[token]);
                }
            }
        }
        Ok(vec![of_x, of_b, of_c, of_log_decay, of_step])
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

fn multiply(row: &mut [f64], factors: &[f64]) {
    row.iter_mut().zip(factors).for_each(|(element, factor)| *element *= factor);
}

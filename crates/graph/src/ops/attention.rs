//! Causal attention, and the caches that it reads.

use std::ops::Range;

use millstream_io::check_cancelled;

use super::Op;
use super::prelude::*;
use crate::evaluate::rows::{accumulate, soft_cap, soft_cap_slope, softmax, softmax_backward, transposed};
use crate::param::Param;
use crate::site::is_positive;

/// Queries that meet the keys in one product.
const QUERY_BLOCK: usize = 64;

/// Appends a call's tokens to those of all earlier calls.
#[derive(Clone, Debug, PartialEq)]
pub struct Cache {
    /// Keys or values.
    pub x: ValueId,
    /// How many positions a token sees, itself included; `None` for all.
    pub window: Option<usize>,
}

impl Operator for Cache {
    const NAMES: &[&str] = &["cache"];
    const AXIS: Axis = Axis::Positions;
    const IS_RECURRENT: bool = false;

    operands!(x: Tokens);

    fn stored(&self) -> Vec<Stored<'_>> {
        Vec::new()
    }

    fn print<'a>(&'a self, line: &mut Line<'a>) {
        line.optional("window", &self.window);
    }

    fn parse(reader: &mut Reader) -> Result<Self> {
        Ok(Self { x: reader.value()?, window: reader.optional("window")? })
    }

    fn shape(&self, site: Site, _: Option<Shape>) -> Check<Shape> {
        require(self.window != Some(0), "a window holds at least the current token")?;
        Ok(site.shape(self.x))
    }

    fn evaluate(&self, frame: Frame, _: Shape) -> Result<Rows> {
        Ok(frame.rows(self.x).clone())
    }

    fn backward(&self, _: Frame, gradient: &Rows) -> Result<Vec<Rows>> {
        Ok(vec![gradient.clone()])
    }

    fn demand(&self, _: Site, shape: Shape) -> Demand {
        Demand { cache_written: Some(shape), ..Demand::default() }
    }
}

/// `softmax(cap(scale × queries · keys)) × values`, over the positions in the caches' window.
#[derive(Clone, Debug, PartialEq)]
pub struct Attention {
    /// As wide as the keys.
    pub queries: ValueId,
    /// A [`Cache`].
    pub keys: ValueId,
    /// A [`Cache`] with the keys' heads and window, or the keys themselves. The node's width says
    /// how many leading elements of each head are read.
    pub values: ValueId,
    /// Multiplies the scores.
    pub scale: f32,
    /// With a cap, a score `s` becomes `cap × tanh(s ÷ cap)`.
    pub soft_cap: Option<f32>,
    /// One more score for each head, which takes its share of the softmax and has no value.
    pub sinks: Option<Param>,
}

/// Some neighbouring queries of one head, and how they attend.
struct Block {
    head: usize,
    of_heads: usize,
    tokens: Range<usize>,
    /// The positions that any of them sees.
    seen: Range<usize>,
    /// Of each query with each of those keys.
    dots: Rows,
    /// Zero where a query does not see a key.
    weights: Rows,
}

impl Block {
    fn heads<'a>(&self, frame: Frame<'a>, id: ValueId, places: &Range<usize>) -> Vec<&'a [f64]> {
        places.clone().map(|token| frame.head(id, token, self.head, self.of_heads)).collect()
    }
}

impl Attention {
    /// Head by head, from the first token to the last.
    fn each_block(&self, frame: Frame, mut visit: impl FnMut(Block)) -> Result<()> {
        let window = window(frame.site, self.keys);
        let first_seen = |token: usize| window.map_or(0, |window| (token + 1).saturating_sub(window));
        let of_heads = frame.site.shape(self.queries).heads;
        let count = frame.rows(self.queries).len();
        let sinks = self.sinks.as_ref().map(|sinks| frame.param(sinks)).transpose()?;
        for (head, start) in
            (0..of_heads).flat_map(|head| (0..count).step_by(QUERY_BLOCK).map(move |at| (head, at)))
        {
            check_cancelled()?;
            let tokens = start..count.min(start + QUERY_BLOCK);
            let seen = first_seen(start)..tokens.end;
            let mut block = Block { head, of_heads, tokens, seen, dots: Rows::new(), weights: Rows::new() };
            let queries = block.heads(frame, self.queries, &block.tokens);
            block.dots = frame.products.dots(&queries, &block.heads(frame, self.keys, &block.seen));
            let weigh = |(token, dots): (usize, &Vec<f64>)| {
                let visible = first_seen(token) - block.seen.start..=token - block.seen.start;
                let score = |dot: &f64| soft_cap(f64::from(self.scale) * dot, self.soft_cap);
                let sink = sinks.as_ref().map(|sinks| sinks[head]);
                let shares = softmax(&Vec::from_iter(dots[visible.clone()].iter().map(score).chain(sink)));
                let mut weights = vec![0.0; dots.len()];
                weights[visible].iter_mut().zip(shares).for_each(|(weight, share)| *weight = share);
                weights
            };
            block.weights = (start..).zip(&block.dots).map(weigh).collect();
            visit(block);
        }
        Ok(())
    }
}

impl Operator for Attention {
    const NAMES: &[&str] = &["attention"];
    const AXIS: Axis = Axis::Tokens;
    const IS_RECURRENT: bool = false;

    operands!(queries: Tokens, keys: Positions, values: Positions);

    fn stored(&self) -> Vec<Stored<'_>> {
        self.sinks.iter().map(Stored::Param).collect()
    }

    fn print<'a>(&'a self, line: &mut Line<'a>) {
        line.named("scale", &self.scale).optional("soft_cap", &self.soft_cap).optional("sinks", &self.sinks);
    }

    fn parse(reader: &mut Reader) -> Result<Self> {
        let queries = reader.value()?;
        let usual_scale = (1.0 / (reader.shape(queries).width as f64).sqrt()) as f32;
        Ok(Self {
            queries,
            keys: reader.value()?,
            values: reader.value()?,
            scale: reader.optional("scale")?.unwrap_or(usual_scale),
            soft_cap: reader.optional("soft_cap")?,
            sinks: reader.optional("sinks")?,
        })
    }

    fn shape(&self, site: Site, stated: Option<Shape>) -> Check<Shape> {
        require(window(site, self.keys) == window(site, self.values), "keys and values must share a window")?;
        let [queries, keys, values] = [self.queries, self.keys, self.values].map(|id| site.shape(id));
        let width = stated.unwrap_or(values).width;
        require(queries.width == keys.width, "queries must be as wide as keys")?;
        require(queries.heads.is_multiple_of(keys.heads), "query heads must share key heads evenly")?;
        require(values.heads == keys.heads && width <= values.width, "values must match keys and result")?;
        require(
            is_positive(self.scale) && self.soft_cap.is_none_or(is_positive),
            "scale and cap must be positive",
        )?;
        let has_one_each = |sinks: &Param| sinks.elements() == queries.heads;
        require(self.sinks.as_ref().is_none_or(has_one_each), "there must be one sink for each head")?;
        Ok(Shape { heads: queries.heads, width })
    }

    fn evaluate(&self, frame: Frame, shape: Shape) -> Result<Rows> {
        let mut result = vec![Vec::new(); frame.rows(self.queries).len()];
        self.each_block(frame, |block| {
            let values = block.heads(frame, self.values, &block.seen);
            let values = Vec::from_iter(values.into_iter().map(|value| &value[..shape.width]));
            let parts = frame.products.mix(&block.weights, &values);
            result[block.tokens].iter_mut().zip(parts).for_each(|(row, part)| row.extend(part));
        })?;
        Ok(result)
    }

    fn backward(&self, frame: Frame, gradient: &Rows) -> Result<Vec<Rows>> {
        let [mut of_queries, mut of_keys, mut of_values] =
            [self.queries, self.keys, self.values].map(|id| frame.zeros(id));
        let heads = frame.site.shape(self.queries).heads;
        self.each_block(frame, |block| {
            let Block { head, tokens, seen, weights, .. } = &block;
            let width = gradient[tokens.start].len() / heads;
            let of_result = Vec::from_iter(tokens.clone().map(|at| &gradient[at][head * width..][..width]));
            let values = block.heads(frame, self.values, seen);
            let values = Vec::from_iter(values.into_iter().map(|value| &value[..width]));
            let mut of_dots = frame.products.dots(&of_result, &values);
            for ((row, weights), dots) in of_dots.iter_mut().zip(weights).zip(&block.dots) {
                let slope = |dot: &f64| {
                    f64::from(self.scale) * soft_cap_slope(f64::from(self.scale) * dot, self.soft_cap)
                };
                let of_scores = softmax_backward(weights, row);
                *row = of_scores.iter().zip(dots).map(|(of_score, dot)| of_score * slope(dot)).collect();
            }
            let add = |sums: &mut Rows, id, places: &Range<usize>, parts: Rows| {
                for (at, part) in places.clone().zip(parts) {
                    accumulate(frame.head_within(&mut sums[at], id, *head, heads), 1.0, &part);
                }
            };
            let queries = block.heads(frame, self.queries, tokens);
            let keys = block.heads(frame, self.keys, seen);
            add(&mut of_queries, self.queries, tokens, frame.products.mix(&of_dots, &keys));
            add(&mut of_keys, self.keys, seen, frame.products.mix(&transposed(&of_dots), &queries));
            add(&mut of_values, self.values, seen, frame.products.mix(&transposed(weights), &of_result));
        })?;
        Ok(vec![of_queries, of_keys, of_values])
    }

    fn demand(&self, site: Site, shape: Shape) -> Demand {
        let position_multiplications = (site.shape(self.queries).elements() + shape.elements()) as u64;
        let mut caches = vec![self.keys, self.values];
        caches.dedup();
        Demand {
            position_flops: 2 * position_multiplications + 5 * shape.heads as u64,
            position_multiplications,
            window: window(site, self.keys),
            param_elements: self.sinks.as_ref().map_or(0, |sinks| sinks.elements() as u64),
            caches_read: caches.into_iter().map(|id| site.shape(id)).collect(),
            ..Demand::default()
        }
    }
}

fn window(site: Site, cache: ValueId) -> Option<usize> {
    if let Op::Cache(cache) = site.op(cache) { cache.window } else { None }
}

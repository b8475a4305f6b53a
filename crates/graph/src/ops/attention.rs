//! Causal attention, and the caches that it reads.

use millstream_io::check_cancelled;

use super::Op;
use super::prelude::*;
use crate::evaluate::rows::{soft_cap, softmax};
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
        let window = window(frame.site, self.keys);
        let first_seen = |token: usize| window.map_or(0, |window| (token + 1).saturating_sub(window));
        let Shape { heads, width } = shape;
        let tokens = frame.rows(self.queries).len();
        let sinks = self.sinks.as_ref().map(|sinks| frame.param(sinks)).transpose()?;
        let mut result = vec![Vec::new(); tokens];
        for (head, start) in
            (0..heads).flat_map(|head| (0..tokens).step_by(QUERY_BLOCK).map(move |at| (head, at)))
        {
            check_cancelled()?;
            let oldest = first_seen(start);
            let end = tokens.min(start + QUERY_BLOCK);
            let rows =
                |id, first| Vec::from_iter((first..end).map(|token| frame.head(id, token, head, heads)));
            let mut weights = frame.products.dots(&rows(self.queries, start), &rows(self.keys, oldest));
            for (token, row) in (start..).zip(&mut weights) {
                let visible = first_seen(token) - oldest..=token - oldest;
                let score = |dot: &f64| soft_cap(f64::from(self.scale) * dot, self.soft_cap);
                let sink = sinks.as_ref().map(|sinks| sinks[head]);
                let probabilities =
                    softmax(&Vec::from_iter(row[visible.clone()].iter().map(score).chain(sink)));
                row.fill(0.0);
                row[visible].iter_mut().zip(probabilities).for_each(|(weight, share)| *weight = share);
            }
            let values = Vec::from_iter(rows(self.values, oldest).into_iter().map(|value| &value[..width]));
            let parts = frame.products.mix(&weights, &values);
            result[start..].iter_mut().zip(parts).for_each(|(row, part)| row.extend(part));
        }
        Ok(result)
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

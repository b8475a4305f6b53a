//! The operators that look back at earlier tokens.

use millstream_io::check_cancelled;

use super::{Pass, Products, Rows, accumulate, dot, soft_cap, softmax};
use crate::error::Result;
use crate::graph::{Attention, DeltaRule, Node, Op, Shape, StateSpace};

/// Queries that meet the keys in one product.
const QUERY_BLOCK: usize = 64;

impl Pass<'_> {
    pub(super) fn attention(&self, node: &Node, op: &Attention, products: &dyn Products) -> Result<Rows> {
        let window = if let Op::Cache { window, .. } = self.graph[op.keys].op { window } else { None };
        let first_seen = |token: usize| window.map_or(0, |window| (token + 1).saturating_sub(window));
        let Shape { heads, width } = node.shape;
        let tokens = self.rows(op.queries).len();
        let mut result = vec![Vec::new(); tokens];
        for (head, start) in
            (0..heads).flat_map(|head| (0..tokens).step_by(QUERY_BLOCK).map(move |at| (head, at)))
        {
            check_cancelled()?;
            let oldest = first_seen(start);
            let end = tokens.min(start + QUERY_BLOCK);
            let rows = |id, first| (first..end).map(move |token| self.head(id, token, head, heads));
            let mut weights = products
                .dots(&Vec::from_iter(rows(op.queries, start)), &Vec::from_iter(rows(op.keys, oldest)));
            for (token, row) in (start..).zip(&mut weights) {
                let visible = first_seen(token) - oldest..=token - oldest;
                let score = |dot: &f64| soft_cap(f64::from(op.scale) * dot, op.soft_cap);
                let probabilities = softmax(&row[visible.clone()].iter().map(score).collect::<Vec<_>>());
                row.fill(0.0);
                row[visible].copy_from_slice(&probabilities);
            }
            let values: Vec<_> = rows(op.values, oldest).map(|value| &value[..width]).collect();
            result[start..]
                .iter_mut()
                .zip(products.mix(&weights, &values))
                .for_each(|(row, part)| row.extend(part));
        }
        Ok(result)
    }

    pub(super) fn delta_rule(&self, node: &Node, op: &DeltaRule) -> Rows {
        let Shape { heads, width } = node.shape;
        let mut states = vec![vec![vec![0.0; self.graph[op.keys].shape.width]; width]; heads];
        // Either 1 or the key width.
        let decays = self.graph[op.log_decay].shape.elements() / heads;
        self.by_head(node, op.values, |token, head| {
            let [query, key, value] =
                [op.queries, op.keys, op.values].map(|id| self.head(id, token, head, heads));
            let log_decay = &self.rows(op.log_decay)[token][head * decays..][..decays];
            let decay: Vec<_> = log_decay.iter().map(|log| log.exp()).collect();
            let beta = self.rows(op.beta)[token][head];
            let update = |(row, value): (&mut Vec<f64>, &f64)| {
                row.iter_mut().zip(decay.iter().cycle()).for_each(|(element, decay)| *element *= decay);
                let error = value - dot(row, key);
                accumulate(row, beta * error, key);
                dot(row, query)
            };
            states[head].iter_mut().zip(value).map(update).collect()
        })
    }

    pub(super) fn state_space(&self, node: &Node, op: &StateSpace) -> Rows {
        let Shape { heads, width } = node.shape;
        let mut states = vec![vec![vec![0.0; self.graph[op.b].shape.width]; width]; heads];
        self.by_head(node, op.x, |token, head| {
            let [x, b, c] = [op.x, op.b, op.c].map(|id| self.head(id, token, head, heads));
            let (decay, step) = (self.rows(op.log_decay)[token][head].exp(), self.rows(op.step)[token][head]);
            let update = |(row, x): (&mut Vec<f64>, &f64)| {
                row.iter_mut().for_each(|element| *element *= decay);
                accumulate(row, step * x, b);
                dot(row, c)
            };
            states[head].iter_mut().zip(x).map(update).collect()
        })
    }
}

/// `taps` holds a row of channels for each tap, the oldest first.
pub(super) fn convolve(x: &Rows, taps: &[f64]) -> Rows {
    let row = |token: usize| {
        let mut sum = vec![0.0; x[token].len()];
        for (past, tap) in x[..=token].iter().rev().zip(taps.rchunks(sum.len())) {
            sum.iter_mut().zip(past).zip(tap).for_each(|((sum, x), tap)| *sum += x * tap);
        }
        sum
    };
    (0..x.len()).map(row).collect()
}

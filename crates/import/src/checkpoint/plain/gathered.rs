//! Puts a stored tensor together from the views that a model has of it.

use std::collections::HashMap;
use std::ops::Range;

use millstream_graph::{Param, Transform, Weights};
use millstream_io::check_cancelled;

use super::pairs::Pair;
use super::shard::Entry;
use crate::checkpoint::PIECE_ELEMENTS;
use crate::error::Result;

pub(super) struct Gathered<'a> {
    views: Vec<Pair<'a>>,
    weights: &'a dyn Weights,
}

/// One for each tensor, in the order of their first use.
pub(super) fn entries<'a>(pairs: Vec<Pair<'a>>, weights: &'a dyn Weights) -> Vec<Entry<'a>> {
    let mut places = HashMap::new();
    let mut tensors: Vec<Vec<Pair>> = Vec::new();
    for pair in pairs {
        let place = *places.entry(pair.target.tensor.clone()).or_insert(tensors.len());
        tensors.resize_with(places.len(), Vec::new);
        tensors[place].push(pair);
    }
    let entry = |views: Vec<Pair<'a>>| {
        let Param { tensor, stored_shape, .. } = views[0].target.clone();
        Entry::gathered(tensor, stored_shape, Gathered { views, weights })
    };
    tensors.into_iter().map(entry).collect()
}

impl Gathered<'_> {
    /// Fills `out` with the tensor's elements from `start` on. One that no view has is left as it is.
    pub fn read(&self, start: usize, out: &mut [f32]) -> Result<()> {
        let wanted = start..start + out.len();
        for Pair { source, target } in &self.views {
            for rows in batches_within(target, &wanted) {
                check_cancelled()?;
                let mut values = vec![0.0; rows.len() * target.cols];
                self.weights.read_rows(source, rows.clone(), &mut values)?;
                for (row, values) in rows.zip(values.chunks(target.cols)) {
                    let first = target.index(row, 0);
                    for (col, &value) in values.iter().enumerate() {
                        let index = first + col * target.strides.col_stride;
                        if wanted.contains(&index) {
                            out[index - start] = stored_for(target.transform, value);
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

/// The rows of a view that reach into some elements of its tensor, a few megabytes at a time.
fn batches_within(view: &Param, elements: &Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
    let reaches =
        |&row: &usize| view.index(row, 0) < elements.end && view.index(row, view.cols - 1) >= elements.start;
    let mut rows = (0..view.rows).filter(reaches);
    let first = rows.next();
    let rows = first.map_or(0..0, |first| first..rows.next_back().unwrap_or(first) + 1);
    let batch_rows = PIECE_ELEMENTS.div_ceil(view.cols);
    rows.clone().step_by(batch_rows).map(move |first| first..rows.end.min(first + batch_rows))
}

/// The stored number from which a transform makes this value.
fn stored_for(transform: Transform, value: f32) -> f32 {
    match transform {
        Transform::Plain => value,
        Transform::OnePlus => value - 1.0,
        // The exponential may have underflowed.
        Transform::NegExp if value == 0.0 => libm::logf(f32::MIN_POSITIVE),
        Transform::NegExp => libm::logf(-value),
    }
}

#[test]
fn any_piece_of_a_tensor_is_gathered_from_transposed_and_interleaved_views() {
    struct Indices;

    impl Weights for Indices {
        fn read_rows(
            &self,
            param: &Param,
            rows: Range<usize>,
            out: &mut [f32],
        ) -> std::result::Result<(), millstream_graph::Error> {
            let indices = rows.flat_map(|row| (0..param.cols).map(move |col| param.index(row, col) as f32));
            out.iter_mut().zip(indices).for_each(|(out, index)| *out = index);
            Ok(())
        }
    }

    let whole = Param::matrix("fused", 12, 4);
    let (turned, by_head) = (whole.slice_rows(0..4).transposed(), whole.slice_rows(4..12));
    let views = [
        turned.every_other_row(0),
        turned.every_other_row(1),
        by_head.slice_heads(2, 0..1),
        by_head.slice_heads(2, 1..4),
    ];
    let views = views.iter().map(|source| Pair { source, target: source.clone() }).collect();
    let gathered = Gathered { views, weights: &Indices };
    for start in 0..41 {
        let mut piece = [f32::NAN; 7];
        gathered.read(start, &mut piece).unwrap();
        assert_eq!(piece, std::array::from_fn(|at| (start + at) as f32));
    }
}

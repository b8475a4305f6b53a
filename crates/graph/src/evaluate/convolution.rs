//! Two-dimensional convolution.

use super::{Pass, Products, Rows};
use crate::error::Result;
use crate::graph::Conv2d;

impl Pass<'_> {
    pub(super) fn conv2d(&self, op: &Conv2d, products: &dyn Products) -> Result<Rows> {
        let channels = self.graph[op.x].shape.width;
        let convolve = |map: &Vec<f64>| {
            let patches: Rows = pixels(op.places()).map(|place| patch(op, map, channels, place)).collect();
            let patches: Vec<&[f64]> = patches.iter().map(Vec::as_slice).collect();
            Ok(products.project(op.weights, 0, &patches)?.concat())
        };
        self.rows(op.x).iter().map(convolve).collect()
    }
}

fn pixels([height, width]: [usize; 2]) -> impl Iterator<Item = [usize; 2]> {
    (0..height).flat_map(move |row| (0..width).map(move |column| [row, column]))
}

/// What the window covers at one of its places.
fn patch(op: &Conv2d, map: &[f64], channels: usize, place: [usize; 2]) -> Vec<f64> {
    let mut patch = Vec::new();
    for within in pixels(op.window) {
        let along = |axis: usize| {
            let at = (place[axis] * op.stride[axis] + within[axis]).checked_sub(op.padding[axis]);
            at.filter(|&at| at < op.size[axis])
        };
        match along(0).zip(along(1)) {
            Some((row, column)) => patch.extend(&map[(row * op.size[1] + column) * channels..][..channels]),
            None => patch.resize(patch.len() + channels, 0.0),
        }
    }
    patch
}

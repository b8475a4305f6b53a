//! Attention over a few values of each token, which all take a column of one small softmax.

use millstream_graph::Shape;
use millstream_isa::op::ReduceFn;

use super::norm::{inverse_roots, softmax};
use super::site::Site;
use super::tensor::Tensor;
use crate::build::{Block, Builder};

pub(super) fn mix(b: &mut Builder, site: &Site, epsilon: f32) {
    let result = site.output(0).tensor();
    let count = site.op.inputs.len() - 2;
    let candidates = || (0..count).map(|place| (place, site.input(place).tensor().flat()));
    let column = |rows: Tensor, place: usize| -> Block { rows.flat().along(place).with_cols(1) };

    let query = b.floats(1, result.shape.width);
    b.mul(query, site.input(count).fixed(), site.input(count + 1).fixed());
    let [factors, scores] = [(); 2].map(|()| Tensor::temporary(b, Shape::flat(count), result.tokens));
    for (place, candidate) in candidates() {
        b.reduce(ReduceFn::Sum, column(factors, place), candidate, candidate);
        b.reduce(ReduceFn::Sum, column(scores, place), candidate, query.shared_row());
    }
    inverse_roots(b, factors.flat(), result.shape.width, epsilon);
    b.mul(scores.flat(), scores.flat(), factors.flat());
    softmax(b, scores, scores);

    for (place, candidate) in candidates() {
        let weight = column(scores, place).column();
        match place {
            0 => b.mul(result.flat(), candidate, weight),
            _ => b.mul_add(result.flat(), candidate, weight, result.flat()),
        }
    }
}

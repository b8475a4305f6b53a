//! Experts on a tile whose inputs and result are in the scratchpad.

use super::body::{Body, Expand};
use crate::build::{Block, Builder, Num};
use crate::ir::{Expert, Form};
use crate::kernels::site::{Operand, Site};
use crate::kernels::tensor::Tokens;

/// How many of `experts` so many tokens use, and how many tokens each then has, if they choose at random.
pub(super) fn typical_use(experts: usize, chosen: usize, tokens: usize) -> (usize, usize) {
    let passed_over = (1.0 - chosen as f64 / experts as f64).powi(tokens as i32);
    let used = (experts as f64 * (1.0 - passed_over)).round().max(1.0);
    (used as usize, ((tokens * chosen) as f64 / used).round() as usize)
}

pub(in crate::kernels) fn on_chip(b: &mut Builder, site: &Site, expert: &Expert, expand: Expand) {
    let x = site.input(0);
    let marks = site.input(1).tensor();
    let result = site.output(0).tensor().flat();
    let tokens = site.tile.tokens;
    let experts = marks.shape.width;
    let (used, rows_each) = typical_use(experts, expert.chosen, b.typical(tokens.count) as usize);
    let add = |b: &mut Builder, number: Num, token: Num, output: Block| {
        let (dst, weights) = (b.row(result, token), b.row(site.input(2).tensor().flat(), token));
        let weight = b.along(weights, number);
        b.mul_add(dst, output, weight.scalar(), dst);
    };

    b.copy(result, 0.0);
    if tokens.single() {
        return each_expert(b, marks.flat().turned(), used, |b, number| {
            let mut body = Body::new(site, expert, expand, number, tokens);
            body.bind(expert.input, x.address);
            body.run(b, &expert.ops);
            let output = body.operand(b, expert.output).tensor().flat();
            add(b, number, 0.into(), output);
        });
    }
    // For each expert, how many tokens chose it and then which.
    let list_bytes = 4 * (tokens.most as u32 + 1);
    let lists = Block::new(b.temporary(experts as u64 * u64::from(list_bytes)), list_bytes, experts, 1);
    b.repeat(experts, |b, number| {
        let (list, marks) = (b.row(lists, number), b.along(marks.flat(), number));
        b.find(list.address, marks);
    });
    each_expert(b, lists, used, |b, number| {
        let list = b.row(lists, number).address;
        let count = b.read(list, tokens.most);
        b.expect(count, rows_each);
        let token_at = |b: &mut Builder, place: Num| {
            let entry = b.index(list + 4, place, 4);
            b.read(entry, tokens.most - 1)
        };
        let mut body = Body::new(site, expert, expand, number, Tokens { count, ..tokens });
        let gathered = body.operand(b, expert.input);
        b.repeat(count, |b, place| {
            let token = token_at(b, place);
            copy_row(b, (gathered, place), (x, token));
        });
        body.run(b, &expert.ops);
        let outputs = body.operand(b, expert.output).tensor().flat();
        b.repeat(count, |b, place| {
            let (token, output) = (token_at(b, place), b.row(outputs, place));
            add(b, number, token, output);
        });
    });
}

fn copy_row(b: &mut Builder, (dst, to): (Operand, Num), (src, from): (Operand, Num)) {
    if src.view.form == Form::Codes {
        return b.copy_quantized((dst.quantized(), to), (src.quantized(), from), src.view.shape.width);
    }
    let (dst, src) = (b.row(dst.tensor().flat(), to), b.row(src.tensor().flat(), from));
    b.copy(dst, src);
}

/// Calls `body` for each expert whose word in the column `used` is not zero.
fn each_expert(b: &mut Builder, used: Block, typical: usize, body: impl Fn(&mut Builder, Num)) {
    let experts = used.rows.constant().unwrap_or_default() as usize;
    let list = b.column(experts + 1).address;
    b.find(list, used);
    // Once this read has waited, those in the loop need not, and fetches can run ahead of the experts' work.
    let count = b.read(list, experts);
    b.expect(count, typical);
    b.repeat(count, |b, place| {
        let entry = b.index(list + 4, place, 4);
        let expert = b.read(entry, experts - 1);
        body(b, expert);
    });
}

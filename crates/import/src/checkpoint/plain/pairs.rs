//! Matches each of a model's parameters with its place in a published checkpoint.

use std::collections::HashSet;

use millstream_graph::{Graph, Model, Op, Param, Role, Rope, Weights};
use millstream_io::check_cancelled;

use crate::Config;
use crate::checkpoint::PIECE_ELEMENTS;
use crate::error::{Error, Result};

/// Two views of one shape.
pub(super) struct Pair<'a> {
    pub source: &'a Param,
    pub target: Param,
}

pub(super) fn head_is_embedding(model: &Model, weights: &dyn Weights) -> Result<bool> {
    let Some(head) = model.main.head() else { return Ok(true) };
    let (head, embedding) = (&model[head.weights].matrices[0], &model.embedding);
    let batch_rows = PIECE_ELEMENTS.div_ceil(head.cols);
    for first in (0..head.rows).step_by(batch_rows) {
        check_cancelled()?;
        let rows = first..head.rows.min(first + batch_rows);
        if weights.read(&head.slice_rows(rows.clone()))? != weights.read(&embedding.slice_rows(rows))? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Refuses a config whose model is another than the source.
pub(super) fn with_published<'a>(source: &'a Model, config: &Config) -> Result<Vec<Pair<'a>>> {
    let target = config.model()?;
    let unlike = |what: &str| {
        let problem = format!(
            "no config of transformers gives this model's {what}, so it cannot be written as a checkpoint; start from its safetensors"
        );
        Err(Error::file(config.path(), problem))
    };
    let same_rope = |(ours, theirs)| are_alike(ours, theirs);
    if !source.graphs().flat_map(ropes).zip(target.graphs().flat_map(ropes)).all(same_rope) {
        return unlike("RoPE");
    }
    // A checkpoint may lack the draft that its config has.
    let has_draft = source.draft.is_some();
    let (sources, targets) = (stored_params(source, has_draft), stored_params(&target, has_draft));
    let shape = |param: &&Param| (param.rows, param.cols);
    if !sources.iter().map(shape).eq(targets.iter().map(shape)) {
        return unlike("tensors");
    }
    let mut seen = HashSet::new();
    let pairs = sources.into_iter().zip(targets).filter(|&(_, target)| seen.insert(target));
    Ok(pairs.map(|(source, target)| Pair { source, target: target.clone() }).collect())
}

/// In an order that does not depend on their layout. The draft's head is left out, since a checkpoint has one for both.
fn stored_params(model: &Model, with_draft: bool) -> Vec<&Param> {
    let mut params = vec![&model.embedding];
    for node in model.graphs().take(1 + usize::from(with_draft)).flat_map(|graph| &graph.nodes) {
        let banks = node.op.banks().into_iter().map(|id| &model[id]);
        params.extend(banks.filter(|bank| bank.role != Role::DraftHead).flat_map(|bank| &bank.matrices));
        params.extend(node.op.params());
    }
    params
}

fn ropes(graph: &Graph) -> impl Iterator<Item = &Rope> {
    graph.nodes.iter().filter_map(|node| if let Op::Rope(op) = &node.op { Some(&op.rope) } else { None })
}

/// Whether they differ by no more than rounding. No context makes anything of a frequency below 10⁻²⁰.
fn are_alike(ours: &Rope, theirs: &Rope) -> bool {
    let numbers = |rope: &Rope| {
        let long = rope
            .long
            .iter()
            .flat_map(|long| long.frequencies.iter().copied().chain([long.original_context as f32]));
        Vec::from_iter(rope.frequencies.iter().copied().chain([rope.amplitude]).chain(long))
    };
    let (ours, theirs) = (numbers(ours), numbers(theirs));
    ours.len() == theirs.len()
        && ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() <= 1e-6 * a.abs() + 1e-20)
}

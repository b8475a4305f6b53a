//! Cuts chains of operations into pieces by heads or columns.
//!
//! One piece's vector work can then run beside the next one's products, and only one piece's intermediate values are
//! on chip at a time. Rows of a matrix are packed independently and heads never mix, so no bit changes.

use std::ops::Range;

use foldhash::{HashMap, HashMapExt};
use millstream_graph::Shape;
use millstream_isa::GROUP;

use super::liveness::Liveness;
use crate::ir::{BufferId, Buffers, Form, Kernel, Piece, Segment, Source, TileOp, View};

/// What a piece of an operation takes of one of its inputs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Whole,
    /// The piece's own heads or columns.
    Cut,
    /// The same of a flat value with an element for each head, which is too narrow to be made in pieces.
    Sliced,
}

/// Operations that are cut together.
pub(crate) struct Region {
    /// Ascending.
    ops: Vec<usize>,
    /// The most pieces.
    pub(crate) units: usize,
    pub(super) has_recurrence: bool,
}

/// `None` if the operation cannot be cut. Its outputs always are.
fn roles(op: &TileOp) -> Option<Vec<Role>> {
    use Role::{Cut, Sliced, Whole};
    let lead = op.outputs.first().or(op.inputs.first())?;
    let is_flat = lead.is_flat();
    let all = || vec![Cut; op.inputs.len()];
    let by_heads = || (!is_flat).then(all);
    match &op.kernel {
        Kernel::MatMul { .. } => is_flat.then(|| vec![Whole]),
        Kernel::Reshape
        | Kernel::Unary(_)
        | Kernel::Param { .. }
        | Kernel::LoadHistory { .. }
        | Kernel::Conv
        | Kernel::StoreHistory { .. } => Some(all()),
        Kernel::Binary(_, source) => Some(match source {
            Source::Column if is_flat => vec![Cut, Whole],
            Source::Row if !is_flat => vec![Cut, Whole],
            Source::Full | Source::Column | Source::Row | Source::Scalar(_) => all(),
        }),
        Kernel::Concat
        | Kernel::RmsNorm { .. }
        | Kernel::LayerNorm { .. }
        | Kernel::Softmax
        | Kernel::Quantize
        | Kernel::QuantizeBytes(_)
        | Kernel::Hadamard
        | Kernel::Append(_) => by_heads(),
        Kernel::Rope => (!is_flat).then(|| vec![Cut, Whole]),
        Kernel::Queries { .. } | Kernel::Attention(_) if cached_heads(op) != Some(1) => {
            Some([Cut, Whole][..op.inputs.len()].to_vec())
        }
        Kernel::Recurrence(_) if !is_flat => {
            let keys = if op.inputs[1].is_flat() { Whole } else { Cut };
            let decay = if op.inputs[3].is_flat() { Sliced } else { Cut };
            Some(vec![keys, keys, Cut, decay, Sliced])
        }
        _ => None,
    }
}

fn cached_heads(op: &TileOp) -> Option<usize> {
    match op.kernel {
        Kernel::Queries { group, .. } => Some(op.outputs[0].shape.heads / group),
        Kernel::Attention(kernel) => Some(op.outputs[0].shape.heads / kernel.group),
        _ => None,
    }
}

fn is_cut_by_columns(view: View) -> bool {
    view.is_flat() || view.form == Form::Fixed
}

/// A row's step is the greatest of its pieces', so this needs no whole input.
fn quantizes_a_row(op: &TileOp) -> bool {
    op.kernel == Kernel::Quantize && op.inputs[0].is_flat()
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

/// Which operations of a segment can be cut, and how.
struct Analysis<'a> {
    ops: &'a [TileOp],
    liveness: Liveness,
    roles: Vec<Option<Vec<Role>>>,
}

impl<'a> Analysis<'a> {
    fn of(segment: &'a Segment) -> Self {
        let ops = &segment.ops;
        let mut this = Self { ops, liveness: Liveness::of(segment), roles: ops.iter().map(roles).collect() };
        // Only rows of f32 can be put together from pieces.
        for (index, op) in ops.iter().enumerate().rev() {
            if op.outputs.iter().any(|&view| view.form != Form::Floats && !this.is_read_in_pieces(view)) {
                this.roles[index] = None;
            }
        }
        this
    }

    /// An operation's inputs with their roles; none if it cannot be cut.
    fn inputs(&self, index: usize) -> impl Iterator<Item = (View, Role)> {
        self.ops[index].inputs.iter().copied().zip(self.roles[index].iter().flatten().copied())
    }

    fn takes_pieces_of(&self, index: usize, view: View) -> bool {
        self.roles[index].is_some()
            && self.inputs(index).all(|(input, role)| input.buffer != view.buffer || role == Role::Cut)
    }

    fn is_read_in_pieces(&self, view: View) -> bool {
        let life = self.liveness.life(view);
        let suits =
            |&reader: &usize| self.takes_pieces_of(reader, view) || quantizes_a_row(&self.ops[reader]);
        !life.is_export && life.readers().iter().all(suits)
    }

    fn producer(&self, view: View) -> Option<usize> {
        self.liveness.life(view).writers.first().copied()
    }

    /// Groups the operations that hand each other pieces, or share a cache.
    fn groups(&self) -> Vec<Vec<usize>> {
        let mut leaders = Vec::from_iter(0..self.ops.len());
        let leader = |leaders: &[usize], mut index: usize| {
            while leaders[index] != index {
                index = leaders[index];
            }
            index
        };
        let mut first_users = HashMap::new();
        for index in (0..self.ops.len()).filter(|&index| self.roles[index].is_some()) {
            let pieces =
                self.inputs(index).filter(|&(view, role)| role == Role::Cut && self.is_read_in_pieces(view));
            let mut partners = Vec::from_iter(pieces.filter_map(|(view, _)| self.producer(view)));
            if self.ops[index].kernel.is_stateful() {
                partners.extend(
                    self.ops[index].symbols.iter().map(|symbol| *first_users.entry(symbol).or_insert(index)),
                );
            }
            for partner in partners.into_iter().filter(|&partner| self.roles[partner].is_some()) {
                let theirs = leader(&leaders, partner);
                leaders[theirs] = index;
            }
        }
        let mut groups = vec![Vec::new(); self.ops.len()];
        (0..self.ops.len()).for_each(|index| groups[leader(&leaders, index)].push(index));
        groups.retain(|group| group.first().is_some_and(|&first| self.roles[first].is_some()));
        groups
    }

    /// Whether all of a group can move to the place of its last operation, and run there piece by piece.
    fn stands_alone(&self, group: &[usize]) -> bool {
        let last = group[group.len() - 1];
        let is_inside = |index: &usize| group.binary_search(index).is_ok();
        let is_made_inside = |view| self.producer(view).is_some_and(|producer| is_inside(&producer));
        let takes_what_it_can = |&index: &usize| {
            self.inputs(index).all(|(view, role)| match is_made_inside(view) {
                true => role == Role::Cut,
                false => role == Role::Whole || view.form == Form::Floats,
            })
        };
        let is_needed_early =
            |view: &View| self.liveness.life(*view).users.iter().any(|user| *user < last && !is_inside(user));
        let shares_a_symbol = |other: usize| {
            let symbols = || group.iter().flat_map(|&index| &self.ops[index].symbols);
            self.ops[other].kernel.is_stateful()
                && symbols().any(|symbol| self.ops[other].symbols.contains(symbol))
        };
        group.iter().all(takes_what_it_can)
            && !group.iter().flat_map(|&index| &self.ops[index].outputs).any(is_needed_early)
            && !(group[0]..last).any(|other| !is_inside(&other) && shares_a_symbol(other))
    }

    fn units(&self, group: &[usize]) -> usize {
        let cut = group.iter().flat_map(|&index| {
            let inputs = self.inputs(index).filter(|&(_, role)| role == Role::Cut).map(|(view, _)| view);
            inputs.chain(self.ops[index].outputs.iter().copied())
        });
        let cut = Vec::from_iter(cut);
        if cut.iter().copied().all(is_cut_by_columns) {
            return cut[0].shape.width.div_ceil(GROUP);
        }
        let units = |view: View| match is_cut_by_columns(view) {
            true if view.shape.width.is_multiple_of(GROUP) => view.shape.width / GROUP,
            true => 1,
            false => view.shape.heads,
        };
        let caches = group.iter().filter_map(|&index| cached_heads(&self.ops[index]));
        cut.into_iter().map(units).chain(caches).fold(0, greatest_common_divisor)
    }
}

/// The regions that start from a product, and whose result nothing needs whole at once.
pub(crate) fn regions(segment: &Segment) -> Vec<Region> {
    let analysis = Analysis::of(segment);
    let is_worth_cutting = |group: &Vec<usize>| {
        let ops = || group.iter().map(|&index| &segment.ops[index]);
        ops().any(|op| matches!(op.kernel, Kernel::MatMul { .. }))
            && ops().flat_map(|op| &op.outputs).any(|&view| analysis.is_read_in_pieces(view))
    };
    let groups =
        analysis.groups().into_iter().filter(is_worth_cutting).filter(|ops| analysis.stands_alone(ops));
    let region = |ops: Vec<usize>| Region {
        units: analysis.units(&ops),
        has_recurrence: ops.iter().any(|&index| matches!(segment.ops[index].kernel, Kernel::Recurrence(_))),
        ops,
    };
    groups.map(region).filter(|region| region.units > 1).collect()
}

/// Some of a region's units.
struct Share {
    units: Range<usize>,
    all: usize,
}

impl Share {
    /// A view's first head or column in this share, and its shape there.
    fn of(&self, view: View, role: Role) -> (usize, Shape) {
        let Shape { heads, width } = view.shape;
        if !is_cut_by_columns(view) {
            let unit = heads / self.all;
            return (unit * self.units.start, Shape { heads: unit * self.units.len(), width });
        }
        let unit = width.div_ceil(self.all).next_multiple_of(if role == Role::Sliced { 1 } else { GROUP });
        let first = unit * self.units.start;
        (first, Shape { heads, width: (unit * self.units.end).min(width) - first })
    }
}

struct Splitter<'a> {
    analysis: Analysis<'a>,
    buffers: &'a mut Buffers,
    ops: Vec<TileOp>,
    /// For each flat value that is quantized from its pieces: its steps, and those pieces.
    rounded: HashMap<BufferId, (View, Vec<(Piece, View)>)>,
}

/// Cuts each of the segment's [`regions`] into its number of `pieces`, as evenly as its units allow.
pub(crate) fn split(
    segment: &Segment,
    regions: &[Region],
    pieces: &[usize],
    buffers: &mut Buffers,
) -> Segment {
    let cuts = Vec::from_iter(regions.iter().zip(pieces).filter(|&(_, &pieces)| pieces > 1));
    if cuts.is_empty() {
        return segment.clone();
    }
    let mut splitter =
        Splitter { analysis: Analysis::of(segment), buffers, ops: Vec::new(), rounded: HashMap::new() };
    for (index, op) in segment.ops.iter().enumerate() {
        match cuts.iter().find(|(region, _)| region.ops.binary_search(&index).is_ok()) {
            Some(&(region, &count)) if region.ops.last() == Some(&index) => {
                (0..count).for_each(|number| splitter.piece(region, number, count));
            }
            Some(_) => {}
            None => splitter.keep(op),
        }
    }
    Segment { imports: segment.imports.clone(), exports: segment.exports.clone(), ops: splitter.ops }
}

impl Splitter<'_> {
    fn keep(&mut self, op: &TileOp) {
        let rounded =
            op.inputs.first().filter(|_| quantizes_a_row(op)).and_then(|x| self.rounded.get(&x.buffer));
        let Some((steps, pieces)) = rounded else { return self.ops.push(op.clone()) };
        for &(piece, view) in pieces {
            self.ops
                .push(TileOp { piece, ..op.beside(Kernel::Round, vec![view, *steps], op.outputs.clone()) });
        }
    }

    fn piece(&mut self, region: &Region, number: usize, count: usize) {
        let share = Share {
            units: number * region.units / count..(number + 1) * region.units / count,
            all: region.units,
        };
        let mut parts: HashMap<BufferId, View> = HashMap::new();
        for &index in &region.ops {
            let whole = &self.analysis.ops[index];
            let piece_at = |first| Piece { number, count, source: index, first };
            let lead = whole.outputs.first().unwrap_or_else(|| &whole.inputs[0]);
            let mut op = TileOp { piece: piece_at(share.of(*lead, Role::Cut).0), ..whole.clone() };
            let roles = Vec::from_iter(self.analysis.inputs(index).map(|(_, role)| role));
            for (input, role) in op.inputs.iter_mut().zip(roles).filter(|&(_, role)| role != Role::Whole) {
                *input = *parts.entry(input.buffer).or_insert_with(|| {
                    let (first, shape) = share.of(*input, role);
                    let part = self.buffers.view(Form::Floats, shape);
                    let slice = whole.beside(Kernel::Slice, vec![*input], vec![part]);
                    self.ops.push(TileOp { piece: piece_at(first), ..slice });
                    part
                });
            }
            for output in &mut op.outputs {
                let shape = share.of(*output, Role::Cut).1;
                *output =
                    *parts.entry(output.buffer).or_insert_with(|| self.buffers.view(output.form, shape));
            }
            self.ops.push(op.clone());
            if let Some(&result) = whole.outputs.first().filter(|view| view.form == Form::Floats) {
                self.hand_on(region, result, &op);
            }
        }
    }

    /// Lets operations outside the region have the `whole` value of which `op` has made a piece.
    fn hand_on(&mut self, region: &Region, whole: View, op: &TileOp) {
        let life = self.analysis.liveness.life(whole);
        let outside =
            Vec::from_iter(life.users.iter().filter(|user| region.ops.binary_search(user).is_err()));
        let part = op.outputs[0];
        if life.is_export || outside.iter().any(|&&reader| !quantizes_a_row(&self.analysis.ops[reader])) {
            self.ops.push(op.beside(Kernel::Place, vec![part], vec![whole]));
        } else if !outside.is_empty() {
            let new_steps = || (self.buffers.view(Form::Steps, Shape::flat(1)), Vec::new());
            let (steps, pieces) = self.rounded.entry(whole.buffer).or_insert_with(new_steps);
            let inputs = if pieces.is_empty() { vec![part] } else { vec![part, *steps] };
            self.ops.push(op.beside(Kernel::Step, inputs, vec![*steps]));
            pieces.push((op.piece, part));
        }
    }
}

//! Tensors that are others' elements in another order.
//!
//! Each node cuts a read into runs that are evenly spaced in the node below, so a transpose of a transpose reads whole
//! stored rows.

use std::ops::Range;
use std::sync::Arc;

use super::{Elements, Extent, Tensor};
use crate::error::Result;

impl Tensor {
    /// With its last two axes exchanged.
    pub fn transposed(self) -> Self {
        let mut shape = self.shape.clone();
        let cols = shape.pop().unwrap_or(1);
        let rows = shape.pop().unwrap_or(1);
        shape.extend([cols, rows]);
        let swapped = Swapped { inner: self.elements.clone(), slow: cols, fast: rows, run: 1 };
        self.with(shape, swapped)
    }

    /// Turns an axis of `groups` groups of `runs` runs of `run` places into `runs` groups of `groups` runs.
    pub fn regrouped(self, axis: usize, [groups, runs, run]: [usize; 3]) -> Result<Self> {
        let size = groups.saturating_mul(runs).saturating_mul(run);
        self.require_size(axis, size)?;
        let (inner, shape, run) = (self.elements.clone(), self.shape.clone(), run * self.step(axis));
        Ok(self.with(shape, Swapped { inner, slow: runs, fast: groups, run }))
    }

    /// Cuts an axis into parts of these sizes.
    pub fn split<const N: usize>(&self, axis: usize, sizes: [usize; N]) -> Result<[Self; N]> {
        self.require_size(axis, sizes.into_iter().fold(0, usize::saturating_add))?;
        let mut end = 0;
        Ok(sizes.map(|size| {
            end += size;
            self.sliced(axis, end - size..end)
        }))
    }

    /// Some places of an axis, which must have them.
    pub fn sliced(&self, axis: usize, places: Range<usize>) -> Self {
        let step = self.step(axis);
        let piece = Piece {
            inner: self.elements.clone(),
            period: self.shape[axis] * step,
            offset: places.start * step,
            len: places.len() * step,
        };
        let mut shape = self.shape.clone();
        shape[axis] = places.len();
        self.clone().with(shape, Joined::new(vec![piece]))
    }

    /// Joins others to it along an axis. Each is cut into `turns` equal runs, and they take turns.
    pub fn joined(self, others: &[Self], axis: usize, turns: usize) -> Result<Self> {
        let mut shape = self.shape.clone();
        shape[axis] = 0;
        let mut pieces = Vec::new();
        for part in [&self].into_iter().chain(others) {
            let agrees = |at: usize| at == axis || part.shape[at] == self.shape[at];
            if part.shape.len() != shape.len() || !(0..shape.len()).all(agrees) {
                return Err(part.misshapen(format_args!("one that fits {:?} of `{}`", self.shape, self.name)));
            }
            if !part.shape[axis].is_multiple_of(turns) {
                return Err(part.misshapen(format_args!("a multiple of {turns} along axis {axis}")));
            }
            shape[axis] += part.shape[axis];
            let len = part.shape[axis] / turns * part.step(axis);
            pieces.push(Piece { inner: part.elements.clone(), period: len, offset: 0, len });
        }
        Ok(self.with(shape, Joined::new(pieces)))
    }

    /// With axes of size 1 added or dropped to give it this shape.
    pub fn shaped(self, shape: &[usize]) -> Result<Self> {
        self.require_shape(shape)?;
        Ok(Self { shape: shape.to_vec(), ..self })
    }

    /// With all axes but the last `kept` merged into one.
    pub fn merged(mut self, kept: usize) -> Self {
        let merged = self.shape.drain(..self.shape.len().saturating_sub(kept)).product();
        self.shape.insert(0, merged);
        self
    }

    fn require_size(&self, axis: usize, size: usize) -> Result<()> {
        if self.shape.get(axis) == Some(&size) {
            return Ok(());
        }
        Err(self.misshapen(format_args!("{size} along axis {axis}")))
    }

    /// Elements from one place of an axis to the next.
    fn step(&self, axis: usize) -> usize {
        self.shape[axis + 1..].iter().product()
    }
}

/// The start of a read, as the node below has it.
struct Run<'a> {
    inner: &'a dyn Elements,
    start: usize,
    stride: usize,
    /// The most elements for which that holds.
    most: usize,
}

fn read_in_runs<'a>(mut start: usize, stride: usize, mut out: &mut [f32], run_at: impl Fn(usize) -> Run<'a>) {
    while !out.is_empty() {
        let run = run_at(start);
        let (now, later) = out.split_at_mut(run.most.min(out.len()));
        run.inner.read(run.start, run.stride, now);
        start += now.len() * stride;
        out = later;
    }
}

/// How many steps of `stride` stay within so many elements.
fn steps_within(elements: usize, stride: usize) -> usize {
    if stride == 0 { usize::MAX } else { elements.div_ceil(stride) }
}

/// Elements of shape `[_, slow, fast, run]`, which the inner node has as `[_, fast, slow, run]`.
#[derive(Debug)]
struct Swapped {
    inner: Arc<dyn Elements>,
    slow: usize,
    fast: usize,
    run: usize,
}

impl Elements for Swapped {
    fn read(&self, start: usize, stride: usize, out: &mut [f32]) {
        let Self { slow, fast, run, .. } = *self;
        read_in_runs(start, stride, out, |at| {
            let (runs, within) = (at / run, at % run);
            let (outer, i, j) = (runs / fast / slow, runs / fast % slow, runs % fast);
            let (stride, most) = if stride == fast * run {
                (run, slow - i)
            } else if stride == run {
                (slow * run, fast - j)
            } else {
                (stride, steps_within(run - within, stride))
            };
            Run { inner: &*self.inner, start: ((outer * fast + j) * slow + i) * run + within, stride, most }
        });
    }

    fn extents(&self, elements: Range<usize>) -> Vec<Extent> {
        let period = self.slow * self.fast * self.run;
        self.inner.extents(elements.start / period * period..elements.end.next_multiple_of(period))
    }
}

/// Pieces that take turns.
#[derive(Debug)]
struct Joined {
    pieces: Vec<Piece>,
    /// Elements in one turn of each.
    period: usize,
}

/// `len` elements at `offset` of each `period` of another node.
#[derive(Debug)]
struct Piece {
    inner: Arc<dyn Elements>,
    period: usize,
    offset: usize,
    len: usize,
}

impl Joined {
    fn new(pieces: Vec<Piece>) -> Self {
        Self { period: pieces.iter().map(|piece| piece.len).sum(), pieces }
    }
}

impl Elements for Joined {
    fn read(&self, start: usize, stride: usize, out: &mut [f32]) {
        read_in_runs(start, stride, out, |at| {
            let (mut index, mut within) = (0, at % self.period);
            while within >= self.pieces[index].len {
                within -= self.pieces[index].len;
                index += 1;
            }
            let Piece { inner, period, offset, len, .. } = &self.pieces[index];
            let start = at / self.period * period + offset + within;
            Run { inner: &**inner, start, stride, most: steps_within(len - within, stride) }
        });
    }

    fn extents(&self, elements: Range<usize>) -> Vec<Extent> {
        let (first, end) = (elements.start / self.period, elements.end.div_ceil(self.period));
        let of = |piece: &Piece| piece.inner.extents(first * piece.period..end * piece.period);
        self.pieces.iter().flat_map(of).collect()
    }
}

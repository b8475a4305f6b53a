//! The only data that timing depends on: which columns each `topk` marks, and so what `read` returns.

use millstream_isa::Op;
use millstream_isa::reference::MemoryView;

/// Decides the results of `topk`.
pub trait Router {
    /// The `count` of `cols` columns that the instruction with this index marks in a row.
    fn choose(&mut self, index: usize, row: usize, cols: usize, count: usize) -> Vec<usize>;
}

/// A scratchpad in which only `topk` and `find` have any effect. All else reads as zero.
pub(crate) struct Shadow<'a> {
    scratchpad: Vec<u8>,
    router: &'a mut dyn Router,
}

impl<'a> Shadow<'a> {
    pub(crate) fn new(bytes: u64, router: &'a mut dyn Router) -> Self {
        Self { scratchpad: vec![0; bytes as usize], router }
    }

    fn memory(&mut self) -> MemoryView<'_> {
        MemoryView { read_only: &[], writable: &mut [], scratchpad: &mut self.scratchpad }
    }

    /// Follows an operation that has passed its checks.
    pub(crate) fn follow(&mut self, index: usize, op: &Op) {
        if let (Op::TopK(top), false) = (op, op.is_empty()) {
            let cols = top.cols.index();
            for row in 0..top.rows.index() {
                let marks = self.scratchpad[top.dst.row(row)..][..4 * cols].as_chunks_mut().0;
                marks.fill([0; 4]);
                for col in self.router.choose(index, row, cols, cols.min(top.count as usize)) {
                    marks[col] = 1f32.to_le_bytes();
                }
            }
        } else if let Op::Find(_) = op {
            self.memory().execute(op);
        }
    }

    pub(crate) fn word(&mut self, address: usize) -> u32 {
        self.memory().word(address)
    }
}

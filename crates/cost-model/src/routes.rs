//! The only data that timing depends on: which columns each `topk` marks, and so what `read` returns.

use std::collections::{BTreeMap, HashSet};

use millstream_isa::Op;
use millstream_isa::op::{Load, Store};
use millstream_isa::reference::MemoryView;

/// Decides the results of `topk`.
pub trait Router {
    /// The `count` of `cols` columns that the instruction with this index marks in its next row.
    fn choose(&mut self, index: usize, cols: usize, count: usize) -> Vec<usize>;

    /// The word that the next `read` takes, if that is known from a real run.
    fn next_read(&mut self) -> Option<u32> {
        None
    }
}

/// A scratchpad in which only `topk` and `find` have any effect, and transfers of the marks. All else reads as zero.
pub(crate) struct Shadow<'a> {
    scratchpad: Vec<u8>,
    /// Where the marks start that have not been stored.
    unstored: HashSet<usize>,
    /// Rows of marks in DRAM, by their addresses.
    spilled: BTreeMap<usize, Vec<u8>>,
    router: &'a mut dyn Router,
}

impl<'a> Shadow<'a> {
    pub(crate) fn new(bytes: u64, router: &'a mut dyn Router) -> Self {
        Self {
            scratchpad: vec![0; bytes as usize],
            unstored: HashSet::new(),
            spilled: BTreeMap::new(),
            router,
        }
    }

    fn memory(&mut self) -> MemoryView<'_> {
        MemoryView { read_only: &[], writable: &mut [], scratchpad: &mut self.scratchpad }
    }

    /// Follows an operation that has passed its checks.
    pub(crate) fn follow(&mut self, index: usize, op: &Op) {
        match op {
            Op::Find(_) => self.memory().execute(op),
            _ if op.is_empty() => {}
            Op::TopK(top) => {
                let cols = top.cols.index();
                for row in 0..top.rows.index() {
                    let marks = self.scratchpad[top.dst.row(row)..][..4 * cols].as_chunks_mut().0;
                    marks.fill([0; 4]);
                    for col in self.router.choose(index, cols, cols.min(top.count as usize)) {
                        marks[col] = 1f32.to_le_bytes();
                    }
                }
                self.unstored.insert(top.dst.row(0));
            }
            Op::Store(store) => self.store(store),
            Op::Load(load) if !self.spilled.is_empty() => self.load(load),
            _ => {}
        }
    }

    fn store(&mut self, store: &Store) {
        let (rows, bytes) = (store.rows.index(), 4 * store.cols.index());
        let overwritten = store.dst.row(0)..store.dst.row(rows - 1) + bytes;
        while let Some((&address, _)) = self.spilled.range(overwritten.clone()).next() {
            self.spilled.remove(&address);
        }
        if self.unstored.remove(&store.src.row(0)) {
            let row = |row| (store.dst.row(row), self.scratchpad[store.src.row(row)..][..bytes].to_vec());
            self.spilled.extend((0..rows).map(row));
        }
    }

    fn load(&mut self, load: &Load) {
        let bytes = 4 * load.cols.index();
        for row in 0..load.rows.index() {
            let address = load.src.row(row);
            let stored = self.spilled.range(..=address).next_back();
            let Some(marks) = stored.and_then(|(start, marks)| marks.get(address - start..)?.get(..bytes))
            else {
                return;
            };
            self.scratchpad[load.dst.row(row)..][..bytes].copy_from_slice(marks);
        }
    }

    /// What the next `read` takes from this address.
    pub(crate) fn read(&mut self, address: usize) -> u32 {
        self.router.next_read().unwrap_or_else(|| self.memory().word(address))
    }
}

//! Where in a run of operations each buffer is in use.

use foldhash::{HashMap, HashMapExt};

use crate::ir::{BufferId, Segment, TileOp, View};

pub(super) struct Life {
    pub(super) view: View,
    /// The operations that name it, ascending and each once.
    pub(super) users: Vec<usize>,
    pub(super) writers: Vec<usize>,
    pub(super) is_import: bool,
    pub(super) is_export: bool,
}

/// Buffers are numbered in the order of their first use.
pub(super) struct Liveness {
    pub(super) lives: Vec<Life>,
    numbers: HashMap<BufferId, usize>,
    /// For each operation, the numbers of its buffers, each once.
    pub(super) named: Vec<Vec<usize>>,
}

impl Liveness {
    pub(super) fn of(segment: &Segment) -> Self {
        Self::between(&segment.imports, &segment.ops, &segment.exports)
    }

    pub(super) fn between(imports: &[View], ops: &[TileOp], exports: &[View]) -> Self {
        let mut this =
            Self { lives: Vec::new(), numbers: HashMap::new(), named: Vec::with_capacity(ops.len()) };
        for &view in imports {
            let number = this.add(view);
            this.lives[number].is_import = true;
        }
        for (index, op) in ops.iter().enumerate() {
            let mut named = Vec::new();
            for (place, view) in op.views().enumerate() {
                let number = this.add(view);
                let life = &mut this.lives[number];
                if life.users.last() != Some(&index) {
                    life.users.push(index);
                    named.push(number);
                }
                life.writers.extend((place >= op.inputs.len()).then_some(index));
            }
            this.named.push(named);
        }
        for &view in exports {
            let number = this.add(view);
            this.lives[number].is_export = true;
        }
        this
    }

    fn add(&mut self, view: View) -> usize {
        *self.numbers.entry(view.buffer).or_insert_with(|| {
            self.lives.push(Life {
                view,
                users: Vec::new(),
                writers: Vec::new(),
                is_import: false,
                is_export: false,
            });
            self.lives.len() - 1
        })
    }

    pub(super) fn number(&self, view: View) -> usize {
        self.numbers[&view.buffer]
    }

    pub(super) fn life(&self, view: View) -> &Life {
        &self.lives[self.number(view)]
    }

    /// The first and the last operation during which a buffer must be kept.
    pub(super) fn span(&self, life: &Life) -> (usize, usize) {
        let first = life.users.first().filter(|_| !life.is_import).copied().unwrap_or(0);
        let last = life.users.last().filter(|_| !life.is_export).copied();
        (first, last.unwrap_or(self.named.len().saturating_sub(1)))
    }

    /// The bytes of scratchpad that buffers take during each operation, for tiles of so many tokens.
    pub(super) fn pressure(&self, tokens: usize) -> Vec<u64> {
        let mut changes = vec![0i64; self.named.len() + 2];
        for life in &self.lives {
            let (first, last) = self.span(life);
            changes[first] += life.on_chip_bytes(tokens) as i64;
            changes[last + 1] -= life.on_chip_bytes(tokens) as i64;
        }
        let running = changes.into_iter().scan(0, |sum, change| {
            *sum += change;
            Some(*sum as u64)
        });
        running.take(self.named.len()).collect()
    }
}

impl Life {
    pub(super) fn on_chip_bytes(&self, tokens: usize) -> u64 {
        if self.view.spilled { 0 } else { self.view.bytes(tokens) }
    }

    /// The operations that read it, if one operation writes it.
    pub(super) fn readers(&self) -> &[usize] {
        &self.users[usize::from(!self.is_import).min(self.users.len())..]
    }
}

/// Cuts operations into runs of one layer.
pub(super) fn segments(ops: Vec<TileOp>) -> Vec<Segment> {
    let liveness = Liveness::between(&[], &ops, &[]);
    let mut segments: Vec<Segment> = Vec::new();
    let mut live: Vec<usize> = Vec::new();
    for (index, op) in ops.into_iter().enumerate() {
        if segments.last().is_none_or(|last| last.ops[0].layer != op.layer) {
            live.retain(|&number| liveness.span(&liveness.lives[number]).1 >= index);
            let imports = Vec::from_iter(live.iter().map(|&number| liveness.lives[number].view));
            segments.last_mut().into_iter().for_each(|last| last.exports = imports.clone());
            segments.push(Segment { imports, ..Segment::default() });
        }
        live.extend(liveness.named[index].iter().filter(|&&number| liveness.lives[number].users[0] == index));
        segments.last_mut().into_iter().for_each(|last| last.ops.push(op.clone()));
    }
    segments
}

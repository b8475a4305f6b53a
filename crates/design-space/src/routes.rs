//! Which experts each token goes to: as in a real run, or at random from a seed.

use std::collections::{BTreeSet, HashMap};

use millstream_cost_model::Router;
use millstream_isa::Op;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::Workload;
use crate::workload::{Subject, Submission};

/// The experts of a real run, by layer and position.
pub type RecordedRoutes = HashMap<(Option<usize>, usize), Vec<usize>>;

/// Each layer's experts that any token has chosen.
pub(crate) type UsedExperts = HashMap<Option<usize>, BTreeSet<usize>>;

/// Routes the tokens of one call.
pub(crate) struct CallRouter<'a> {
    /// The layer of each `topk` that picks experts. Others only rank groups on the way.
    layers: HashMap<usize, Option<usize>>,
    position: usize,
    /// For each layer, how many of the call's tokens it has routed.
    routed: HashMap<Option<usize>, usize>,
    seed: u64,
    recorded: Option<&'a RecordedRoutes>,
    used: &'a mut UsedExperts,
    /// What a hand-written program's `read`s have yet to take.
    words: std::slice::Iter<'a, u32>,
}

impl<'a> CallRouter<'a> {
    pub(crate) fn new(of: &Submission, workload: &Workload<'a>, used: &'a mut UsedExperts) -> Self {
        let rankings = of.program.iter().enumerate().filter_map(|(index, instruction)| {
            let Op::TopK(top) = instruction.op else { return None };
            Some((index, of.origin(index).and_then(|origin| origin.layer), top.cols.offset))
        });
        let mut widest = HashMap::new();
        for (_, layer, cols) in rankings.clone() {
            widest.insert(layer, cols.max(widest.get(&layer).copied().unwrap_or(0)));
        }
        let choices = rankings.filter(|(_, layer, cols)| widest[layer] == *cols);
        let layers = choices.map(|(index, layer, _)| (index, layer)).collect();
        let words = match workload.subject {
            Subject::Model(..) => [].iter(),
            Subject::Kernel(kernel) => kernel.words_read.iter(),
        };
        let (seed, recorded) = (workload.seed, workload.routes);
        Self { layers, position: of.position, routed: HashMap::new(), seed, recorded, used, words }
    }
}

impl Router for CallRouter<'_> {
    fn choose(&mut self, index: usize, cols: usize, count: usize) -> Vec<usize> {
        let Some(&layer) = self.layers.get(&index) else { return Vec::new() };
        let routed = self.routed.entry(layer).or_default();
        let position = self.position + std::mem::replace(routed, *routed + 1);
        let recorded = self.recorded.and_then(|routes| routes.get(&(layer, position)));
        let mut chosen = recorded.cloned().unwrap_or_else(|| {
            // A stream for each token and layer, so that routes do not depend on the chunk size.
            let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
            rng.set_stream((layer.unwrap_or(0) as u64) << 32 | position as u64);
            let mut experts: Vec<usize> = (0..cols).collect();
            (0..count).for_each(|place| experts.swap(place, rng.random_range(place..cols)));
            experts[..count].to_vec()
        });
        chosen.retain(|&expert| expert < cols);
        self.used.entry(layer).or_default().extend(&chosen);
        chosen
    }

    fn next_read(&mut self) -> Option<u32> {
        self.words.next().copied()
    }
}

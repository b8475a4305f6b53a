//! What each part adds to a decode step at the context that a search is for.

use millstream_graph::Shape;
use millstream_isa::{Format, Machine};

use super::parts::{Choice, Parts, Setting};

/// Where the multipliers set the pace, a byte saved still counts for this share of its time on the port.
const IDLE_BYTE_WORTH: f64 = 0.01;
/// A cached head has an f32 scale beside its codes.
const SCALE_BYTES: f64 = 4.0;

/// One decode step on one machine, by closed forms that only rank moves.
pub(super) struct Step<'a> {
    parts: &'a Parts<'a>,
    /// What the memory delivers in a cycle.
    bytes_per_cycle: f64,
    /// What all engines take in one.
    weights_per_cycle: f64,
    /// The heads and the elements that are read from caches.
    cached: (f64, f64),
    /// The products with those.
    cache_multiplications: f64,
    state_elements: f64,
}

impl<'a> Step<'a> {
    pub(super) fn new(parts: &'a Parts, machine: &Machine, bytes_per_cycle: f64, position: usize) -> Self {
        let mut step = Self {
            parts,
            bytes_per_cycle,
            weights_per_cycle: (machine.experiments.engines * machine.core.matrix.weights_per_cycle) as f64,
            cached: (0.0, 0.0),
            cache_multiplications: 0.0,
            state_elements: 0.0,
        };
        for demand in parts.model.main.nodes.iter().map(|node| node.demand(parts.model, &parts.model.main)) {
            let seen = demand.window.unwrap_or(usize::MAX).min(position + 1) as f64;
            for &Shape { heads, width } in &demand.caches_read {
                step.cached.0 += seen * heads as f64;
                step.cached.1 += seen * (heads * width) as f64;
            }
            step.cache_multiplications += seen * demand.position_multiplications as f64;
            step.state_elements += demand.state_elements as f64;
        }
        step
    }

    /// The bytes that a part moves, and its passes of a multiplier.
    fn demand(&self, part: usize, setting: Setting) -> (f64, f64) {
        let passes = |format: Format| format.multiplier_passes() as f64;
        match setting {
            Setting::Weights(format) => {
                self.parts.all[part].matrices.as_ref().map_or((0.0, 0.0), |matrices| {
                    let (bytes, weights) =
                        (matrices.bytes(self.parts.model, format), matrices.weights(self.parts.model));
                    (matrices.streamed * bytes as f64, matrices.streamed * weights as f64 * passes(format))
                })
            }
            Setting::Cache(bits) => {
                let (heads, elements) = self.cached;
                let bytes = heads * SCALE_BYTES + elements * bits.format().code_bits() as f64 / 8.0;
                (bytes, self.cache_multiplications * passes(bits.format()))
            }
            // The state is read, and written back.
            Setting::State(bits) => (2.0 * self.state_elements * bits.bytes() as f64, 0.0),
        }
    }

    pub(super) fn bytes(&self, part: usize, setting: Setting) -> f64 {
        self.demand(part, setting).0
    }

    /// The longer of a part's time on the port and on the multipliers.
    pub(super) fn cycles(&self, part: usize, setting: Setting) -> f64 {
        let (bytes, passes) = self.demand(part, setting);
        let streaming = bytes / self.bytes_per_cycle;
        streaming.max(passes / self.weights_per_cycle) + IDLE_BYTE_WORTH * streaming
    }

    pub(super) fn total_cycles(&self, choice: &Choice) -> f64 {
        choice.iter().enumerate().map(|(part, &setting)| self.cycles(part, setting)).sum()
    }
}

#[cfg(test)]
mod tests {
    use millstream_quantize::{CacheBits, StateBits};

    use super::*;

    fn with_step<T>(
        change: impl Fn(&mut Machine),
        bytes_per_cycle: f64,
        position: usize,
        ask: impl Fn(&Step) -> T,
    ) -> T {
        let model = millstream_import::Checkpoint::open("../../tests/models/llama").unwrap().model().unwrap();
        let mut machine = Machine::preset("kv260").unwrap();
        change(&mut machine);
        let parts = Parts::new(&model, &[CacheBits::Sixteen], &[StateBits::ThirtyTwo]);
        ask(&Step::new(&parts, &machine, bytes_per_cycle, position))
    }

    #[test]
    fn narrowing_saves_cycles_only_while_the_port_sets_the_pace() {
        let gain = |weights: u64, engines: u64, bytes_per_cycle: f64| {
            let change = |machine: &mut Machine| {
                (machine.core.matrix.weights_per_cycle, machine.experiments.engines) = (weights, engines);
            };
            with_step(change, bytes_per_cycle, 0, |step| {
                step.cycles(0, Setting::Weights(Format::W8)) / step.cycles(0, Setting::Weights(Format::W4))
            })
        };
        assert!(gain(64, 1, 125.0) < 1.01);
        assert!([gain(256, 1, 125.0), gain(64, 4, 125.0), gain(64, 1, 30.0)].iter().all(|&gain| gain > 1.7));
    }

    #[test]
    fn the_cache_grows_with_the_position() {
        let bytes =
            |position, bits| with_step(|_| (), 125.0, position, |step| step.bytes(0, Setting::Cache(bits)));
        assert_eq!(bytes(999, CacheBits::Sixteen), 1000.0 * bytes(0, CacheBits::Sixteen));
        assert!((1.7..2.0).contains(&(bytes(9, CacheBits::Sixteen) / bytes(9, CacheBits::Eight))));
    }
}

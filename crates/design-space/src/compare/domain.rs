//! The most time that each setting could save.

use crate::{Engine, Profile, Setting, UnitProfile};

/// A part of the time that a setting can shorten.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Domain {
    Everything,
    Bytes,
    Host,
    Matrix,
    Memory,
    Scratchpad,
    Vector,
}

impl Domain {
    /// `hosts` says whether both arms pay for tasks, and so both wait for each product before the next.
    pub(super) fn of(setting: &Setting, hosts: [bool; 2]) -> &'static [Self] {
        match (setting.key(), hosts) {
            ("vector.special_lanes" | "vector.row_packing", _) => &[Self::Vector],
            ("matrix.rows_per_cycle" | "matrix.weights_per_cycle" | "matrix.output_lanes", _)
            | ("stream_buffer.read_bytes_per_cycle", _) => &[Self::Matrix],
            ("scratchpad.banks" | "scratchpad.read_ports" | "scratchpad.write_ports" | "vector.lanes", _) => {
                &[Self::Scratchpad]
            }
            ("bus.other_mb_per_s", _) => &[Self::Memory, Self::Host],
            (key, [a, b]) if key.starts_with("host.") && a == b => &[Self::Host],
            ("matrix.keep_weights" | "sram.bytes", _) => &[Self::Bytes],
            ("bus.cores" | "sram.own_port", _) => &[Self::Memory],
            (key, _) if key.starts_with("memory.") => &[Self::Memory],
            _ => &[Self::Everything],
        }
    }

    /// With the units, and the waits beside their work, that count for it.
    pub(super) fn describe(self) -> (&'static str, &'static [&'static str], &'static [&'static str]) {
        match self {
            Self::Everything => ("everything", &[], &[]),
            Self::Bytes => ("the bytes that only one arm reads", &[], &[]),
            Self::Host => ("the host's time", &[], &[]),
            Self::Matrix => ("the matrix unit's work", &["matrix"], &["back_pressure", "scratchpad_port"]),
            Self::Memory => ("the work of and waits for memory", &["fetch", "load", "store"], &["memory"]),
            Self::Scratchpad => (
                "the work on the scratchpad, less the multipliers' own",
                &["load", "matrix", "vector", "store"],
                &["scratchpad_port"],
            ),
            Self::Vector => ("the vector unit's work", &["vector"], &["scratchpad_port"]),
        }
    }

    pub(super) fn cycles(self, profile: &Profile, faster: &Profile) -> u64 {
        let (_, units, waits) = self.describe();
        let units = profile.units.iter().filter(|unit| units.contains(&unit.name));
        let waiting = |unit: &UnitProfile| waits.iter().filter_map(|wait| unit.waits.get(wait)).sum::<u64>();
        let working: u64 = units.map(|unit| unit.busy_cycles + waiting(unit)).sum();
        let spared =
            profile.dram_read_bytes.abs_diff(faster.dram_read_bytes) as f64 / profile.dram_read_bytes as f64;
        match self {
            Self::Everything => profile.cycles,
            // An estimate does not know what the units wait for.
            Self::Memory | Self::Scratchpad if profile.engine == Engine::Analytic => profile.cycles,
            Self::Bytes => (spared * profile.cycles as f64) as u64,
            Self::Host => profile.host_cycles,
            Self::Scratchpad => {
                working.saturating_sub(profile.operators.iter().map(|share| share.matrix_steps).sum())
            }
            Self::Matrix | Self::Memory | Self::Vector => working,
        }
    }
}

//! Compiles and profiles the models in the repository's `tests` folder.
#![allow(dead_code, reason = "each test file uses a part")]

pub mod random;

use std::path::Path;

use millstream_compiler::{CompileError, Options};
use millstream_design_space::{Engine, Profile, Programs, Work, Workload};
use millstream_graph::Model;
use millstream_image::ProgramKind;
use millstream_import::Config;
use millstream_isa::{Format, Machine};
use millstream_quantize::Precision;

pub const FAMILIES: [&str; 8] =
    ["llama", "qwen3", "gemma3", "qwen3_5", "qwen3_5_moe", "kimi_linear", "mamba2", "nemotron_h"];

pub fn model(path: &str) -> Model {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests").join(path);
    Config::read(&path).unwrap().model().unwrap()
}

pub fn tiny_model(family: &str) -> Model {
    model(&format!("models/{family}/config.json"))
}

/// A preset, or `huge`.
pub fn preset(name: &str) -> Machine {
    Machine::preset(name)
        .unwrap_or_else(|_| Machine::from_toml(include_str!("../../../../tests/machines/huge.toml")).unwrap())
}

pub fn kv260(settings: &[&str]) -> Machine {
    Machine::preset("kv260").unwrap().with_settings(settings).unwrap()
}

pub struct Compiled(Programs);

impl std::ops::Deref for Compiled {
    type Target = Programs;

    fn deref(&self) -> &Programs {
        &self.0
    }
}

impl Compiled {
    pub fn new(
        model: &Model,
        machine: Machine,
        format: Format,
        kinds: &[ProgramKind],
    ) -> Result<Self, CompileError> {
        Self::with(model, &Options::new(machine, Precision::uniform(format)), kinds)
    }

    pub fn with(model: &Model, options: &Options, kinds: &[ProgramKind]) -> Result<Self, CompileError> {
        Programs::compile(model, options, kinds).map(Self)
    }

    /// Every program of a tiny model, in `w8`.
    pub fn tiny(family: &str, machine: Machine) -> Self {
        Self::new(&tiny_model(family), machine, Format::W8, &ProgramKind::ALL).unwrap()
    }

    pub fn calls(&self, work: Work) -> Workload<'_> {
        self.workload(work).unwrap()
    }

    pub fn profile(&self, work: Work) -> Profile {
        self.calls(work).simulate().unwrap()
    }

    pub fn estimate(&self, work: Work) -> Profile {
        self.calls(work).estimate().unwrap()
    }
}

/// What holds for any profile: its parts add up, and it does not beat its floor.
pub fn check_accounts(profile: &Profile, case: &str) {
    let parts = |share: &millstream_design_space::Share| [share.cycles, share.flops, share.dram_bytes];
    let sum =
        |shares: Vec<[u64; 3]>| [0, 1, 2].map(|part| shares.iter().map(|share| share[part]).sum::<u64>());
    let totals = [profile.cycles, profile.flops, profile.dram_read_bytes + profile.dram_write_bytes];
    assert_eq!(sum(profile.operators.iter().map(parts).collect()), totals, "{case}");
    assert_eq!(sum(profile.layers.iter().map(|layer| parts(&layer.total)).collect()), totals, "{case}");
    for layer in &profile.layers {
        assert_eq!(sum(layer.operators.iter().map(parts).collect()), parts(&layer.total), "{case}");
    }
    for unit in profile.units.iter().filter(|_| profile.engine == Engine::Cycle) {
        assert_eq!(
            unit.busy_cycles + unit.waits.values().sum::<u64>(),
            profile.cycles,
            "{}: {case}",
            unit.name
        );
        assert!(unit.lane_utilisation.is_none_or(|share| share > 0.0 && share <= 1.0), "{unit:?}: {case}");
    }
    assert!((1..=profile.cycles).contains(&profile.floor_cycles), "{profile}\n{case}");
    assert!(profile.compute_floor_cycles <= profile.cycles, "{profile}\n{case}");
    for share in &profile.operators {
        let used = [share.lane_utilisation, share.multiplier_utilisation];
        assert!(used.iter().flatten().all(|used| (0.0..=1.0).contains(used)), "{share:?}: {case}");
    }
}

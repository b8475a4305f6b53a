//! A machine in words: the preset that it is nearest to, what differs, and how much stands behind its figures.

use std::fmt::{self, Display};
use std::sync::LazyLock;

use millstream_cost_model::HeldBack;
use millstream_isa::Machine;
use millstream_isa::machine::{KEYS, Key, MEMORY_TYPE_KEY, MemoryType, PRESETS};
use serde::Serialize;

pub(crate) const CLOCK_KEY: &str = "clock_mhz";
/// A machine's name, and the reason why its RTL does not build, list at most so many keys.
const LISTED_KEYS: usize = 4;

/// A built-in machine, which others are described against.
pub(crate) struct Preset {
    pub(crate) name: &'static str,
    machine: Machine,
}

impl Preset {
    /// The one that a machine differs from in the fewest keys. The clock is judged by the result, so it only
    /// chooses among equals: the slowest that supports it, or else the fastest.
    pub(crate) fn nearest(machine: &Machine) -> &'static Self {
        static ALL: LazyLock<[Preset; PRESETS.len()]> = LazyLock::new(|| {
            PRESETS.map(|(name, _)| Preset {
                name,
                machine: Machine::preset(name).expect("the presets are tested"),
            })
        });
        let memory = MemoryType::of(machine);
        let distance = |preset: &Self| {
            let keys = preset.changes(machine, memory).iter().filter(|(key, _)| *key != CLOCK_KEY).count();
            (keys, !preset.supports_clock(machine), preset.clock_mhz().abs_diff(machine.platform.clock_mhz))
        };
        ALL.iter().fold(&ALL[0], |best, next| if distance(next) < distance(best) { next } else { best })
    }

    /// The keys in which a machine differs from it, with their values. The machine's `memory`, if that has a name, stands
    /// for all the keys that it sets.
    fn changes(&self, machine: &Machine, memory: Option<MemoryType>) -> Vec<(&'static str, String)> {
        let implied =
            Vec::from_iter(memory.iter().flat_map(|memory| memory.keys(machine.platform.clock_mhz)));
        let differs = |key: &&Key| (key.get)(machine) != (key.get)(&self.machine);
        let (of_memory, others): (Vec<&Key>, Vec<_>) =
            KEYS.iter().filter(differs).partition(|key| implied.iter().any(|(own, _)| own.name == key.name));
        let memory =
            memory.filter(|_| !of_memory.is_empty()).map(|memory| (MEMORY_TYPE_KEY, memory.to_string()));
        memory
            .into_iter()
            .chain(others.iter().map(|key| (key.name, (key.get)(machine).to_string())))
            .collect()
    }

    pub(crate) fn clock_mhz(&self) -> u64 {
        self.machine.platform.clock_mhz
    }

    /// Nothing here says that a core would meet a faster clock, or what that would cost.
    pub(crate) fn supports_clock(&self, machine: &Machine) -> bool {
        machine.platform.clock_mhz <= self.clock_mhz()
    }
}

/// The rates of DRAM that a machine's user has set, and that its links, ports or bursts in flight cannot carry. A rate
/// that is still the preset's was not asked for.
pub fn held_back_rates(machine: &Machine) -> Vec<HeldBack> {
    let mut held_back = HeldBack::of(machine);
    if !held_back.is_empty() {
        let preset = &Preset::nearest(machine).machine;
        held_back.retain(|held| Key::named(held.rate).is_ok_and(|key| (key.get)(preset) != held.mb_per_s));
    }
    held_back
}

/// A machine in words, and how much stands behind its figures.
#[derive(Clone, Debug, Serialize)]
pub struct MachineLabel {
    /// Such as `kv260`, or `kv260 with vector.lanes=64`.
    pub machine: String,
    /// The preset that it is described against.
    pub preset: &'static str,
    /// That preset's clock.
    pub preset_clock_mhz: u64,
    /// Whether its own clock is no higher.
    pub clock_supported: bool,
    /// Whether the RTL can be built for it.
    pub rtl_builds: bool,
    /// The keys that are in the way of that.
    pub rtl_obstacles: Vec<&'static str>,
    /// See [`held_back_rates`].
    pub held_back: Vec<HeldBack>,
    /// Its file's name if it has one, for titles.
    #[serde(skip)]
    pub(crate) short_name: String,
}

fn listed(items: &[impl AsRef<str>]) -> String {
    let shown = Vec::from_iter(items.iter().take(LISTED_KEYS).map(AsRef::as_ref)).join(", ");
    match items.len().saturating_sub(LISTED_KEYS) {
        0 => shown,
        others => format!("{shown} and {others} more"),
    }
}

impl MachineLabel {
    pub(crate) fn new(machine: &Machine, preset: &Preset) -> Self {
        let changes = preset.changes(machine, MemoryType::of(machine));
        let changes = Vec::from_iter(changes.iter().map(|(key, value)| format!("{key}={value}")));
        let rtl_obstacles = Vec::from_iter(machine.rtl_obstacles().iter().map(|obstacle| obstacle.key));
        let name = match changes.is_empty() {
            true => preset.name.to_owned(),
            false => format!("{} with {}", preset.name, listed(&changes)),
        };
        Self {
            short_name: name.clone(),
            machine: name,
            held_back: held_back_rates(machine),
            preset: preset.name,
            preset_clock_mhz: preset.clock_mhz(),
            clock_supported: preset.supports_clock(machine),
            rtl_builds: rtl_obstacles.is_empty(),
            rtl_obstacles,
        }
    }

    /// Also names the file that the machine was read from, if there is one.
    pub fn name_file(&mut self, file: Option<&str>) {
        if let Some(file) = file {
            self.machine = format!("{file} ({})", self.machine);
            file.clone_into(&mut self.short_name);
        }
    }
}

/// Whole sentences but for their first word, such as "On".
impl Display for MachineLabel {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.rtl_builds {
            true => write!(out, "{}, whose RTL builds.", self.machine)?,
            false => write!(
                out,
                "{}, whose RTL does not build, because of {}.",
                self.machine,
                listed(&self.rtl_obstacles)
            )?,
        }
        if !self.clock_supported {
            write!(
                out,
                " Its clock is unsupported: it is above {}'s {} MHz.",
                self.preset, self.preset_clock_mhz
            )?;
        }
        Ok(())
    }
}

//! What a figure assumes: the work, the precision and the machine. Every headline states them.

use std::fmt::{self, Display};
use std::sync::LazyLock;

use millstream_image::{Manifest, Tiling};
use millstream_isa::Machine;
use millstream_isa::machine::{KEYS, Key, PRESETS};
use serde::Serialize;

use crate::Work;
use crate::numbers::Grouped;

pub(crate) const CLOCK_KEY: &str = "clock_mhz";
/// A machine's name, and the reason why its RTL does not build, list at most so many keys.
const LISTED_KEYS: usize = 4;

/// A built-in machine, which others are described against.
pub(crate) struct Preset {
    pub(crate) name: &'static str,
    machine: Machine,
}

impl Preset {
    /// The one that a machine differs from in the fewest keys. The clock has no say, since it is judged by the result.
    pub(crate) fn nearest(machine: &Machine) -> &'static Self {
        static ALL: LazyLock<[Preset; PRESETS.len()]> = LazyLock::new(|| {
            PRESETS.map(|(name, _)| Preset {
                name,
                machine: Machine::preset(name).expect("the presets are tested"),
            })
        });
        let distance = |preset: &Self| preset.changes(machine).filter(|key| key.name != CLOCK_KEY).count();
        ALL.iter().fold(&ALL[0], |best, next| if distance(next) < distance(best) { next } else { best })
    }

    fn changes(&self, machine: &Machine) -> impl Iterator<Item = &'static Key> {
        KEYS.iter().filter(move |key| (key.get)(machine) != (key.get)(&self.machine))
    }

    pub(crate) fn clock_mhz(&self) -> u64 {
        self.machine.platform.clock_mhz
    }

    /// Nothing here says that a core would meet a faster clock, or what that would cost.
    pub(crate) fn supports_clock(&self, machine: &Machine) -> bool {
        machine.platform.clock_mhz <= self.clock_mhz()
    }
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
        let changes =
            Vec::from_iter(preset.changes(machine).map(|key| format!("{}={}", key.name, (key.get)(machine))));
        let rtl_obstacles = Vec::from_iter(machine.rtl_obstacles().iter().map(|obstacle| obstacle.key));
        Self {
            machine: match changes.is_empty() {
                true => preset.name.to_owned(),
                false => format!("{} with {}", preset.name, listed(&changes)),
            },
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

/// What a profile is of.
#[derive(Clone, Debug, Serialize)]
pub struct Assumptions {
    #[serde(skip)]
    work: Work,
    /// Of the first token that is timed. A prompt starts at 0.
    pub position: usize,
    /// The positions that there is room for.
    pub context: usize,
    /// The most tokens in each of a prompt's calls.
    pub chunk: Option<usize>,
    /// The calls that it takes.
    #[serde(skip)]
    calls: usize,
    /// The numbers of tokens that the stages of the first call's program take at a time, ascending.
    pub tiles: Vec<usize>,
    /// Runs of operators that each take all of a call's tokens before the next takes any.
    pub stages: usize,
    /// The DRAM that holds activations between stages.
    pub spilled_bytes: u64,
    /// The most positions that the model allows, if the work passes them.
    pub passed_limit: Option<usize>,
    /// The format of the weights, or `mixed`.
    pub precision: String,
    /// How prefill computes recurrences.
    pub recurrence: &'static str,
    /// The machine.
    #[serde(flatten)]
    pub label: MachineLabel,
}

impl Assumptions {
    pub(crate) fn new(manifest: &Manifest, machine: &Machine, work: Work) -> Self {
        let calls = work.calls(manifest);
        let program =
            calls.first().and_then(|&(kind, _)| manifest.program(kind)).unwrap_or(&manifest.programs[0]);
        let Tiling { stages, tiles, spilled_bytes } = program.tiling.clone();
        Self {
            work,
            calls: calls.len(),
            tiles,
            stages,
            spilled_bytes,
            passed_limit: manifest.max_context.filter(|&limit| work.positions() > limit),
            position: work.first_position(),
            context: manifest.context,
            chunk: work.chunk(manifest),
            precision: manifest.precision.name.clone(),
            recurrence: manifest.recurrence.name(),
            label: MachineLabel::new(machine, Preset::nearest(machine)),
        }
    }

    /// The work and the precision, without a full stop.
    pub(crate) fn headline(&self) -> String {
        let detail = match self.chunk {
            None => format!("in a context of {}", Grouped(self.context as u64)),
            Some(_) if self.calls == 1 => "from position 0, in one chunk".to_owned(),
            Some(chunk) => {
                format!("from position 0, in {} chunks of {chunk}", self.calls)
            }
        };
        format!("{} {detail}, at {} precision", self.work, self.precision)
    }
}

impl Display for Assumptions {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.", self.headline())?;
        if let Some(limit) = self.passed_limit {
            write!(out, " That passes the model's own limit of {} positions.", Grouped(limit as u64))?;
        }
        let tiles = Vec::from_iter(self.tiles.iter().map(usize::to_string)).join(", ");
        if self.stages > 1 {
            let (stages, bytes) = (self.stages, Grouped(self.spilled_bytes));
            write!(
                out,
                "\nIt goes through {stages} stages in tiles of {tiles}, with {bytes} bytes of activations in DRAM."
            )?;
        } else if self.chunk.is_some_and(|chunk| self.tiles.iter().any(|&tile| tile < chunk)) {
            write!(out, "\nEach chunk is two tiles of {tiles}, which take turns.")?;
        }
        write!(out, "\nOn {}", self.label)
    }
}

//! Simulates the calls of some work, and books their cycles to the model's operators.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;

use millstream_compiler::{Call, Manifest, Origin, ProgramKind};
use millstream_isa::{Instruction, Machine, MemoryPort, Unit};
use millstream_timing::{
    Activity, Dram, Event, FastMemory, Lane, Rates, Run, TimingError, Traffic, Wait, simulate,
};

use crate::routes::{CallRouter, deciding_instructions};
use crate::trace::Trace;
use crate::{LaneProfile, LayerProfile, Profile, RecordedRoutes, Share, Work, floor};

/// Why some work has no profile.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum ProfileError {
    #[error(
        "{needed} positions are needed, but the context is {context}; ask for fewer, or raise --context unless that is the model's own limit"
    )]
    Context { needed: usize, context: usize },
    #[error("the model has no {} program for {rows} tokens on this machine; raise `scratchpad.bytes`", .kind.name())]
    NoProgram { kind: ProgramKind, rows: usize },
    #[error("cannot write the trace: {0}")]
    Trace(#[from] std::io::Error),
    #[error(
        "this build has no detailed models of DRAM; install cmake and a C++ compiler, and build with `--features dramsim3`"
    )]
    NoDetailedMemory,
    #[error("cannot hand DRAMsim3 its configuration in a temporary folder: {0}")]
    DetailedMemory(std::io::Error),
    #[error(transparent)]
    Timing(#[from] TimingError),
}

/// Times work on a compiled model.
pub struct Profiler<'a> {
    /// The model, and the machine that it is compiled for.
    pub manifest: &'a Manifest,
    /// The instructions of the [programs](Work::programs) that the work runs.
    pub programs: &'a [(ProgramKind, Vec<Instruction>)],
    /// The routes of a real run. Tokens that it lacks are routed at random.
    pub routes: RecordedRoutes,
    /// Seeds those random routes.
    pub seed: u64,
    /// Has DRAMsim3 model this memory, in place of the fast model.
    pub dram: Option<Dram>,
    /// Receives a timeline.
    pub trace: Option<&'a mut dyn Write>,
    /// Is told now and then what share of the work is done.
    pub progress: Option<&'a mut dyn FnMut(f64)>,
}

/// The accounts of the calls so far.
#[derive(Default)]
struct Books {
    total: Traffic,
    lanes: [Activity; Lane::ALL.len()],
    layers: BTreeMap<Option<usize>, Vec<Share>>,
}

impl Books {
    fn share(&mut self, origin: &Origin) -> &mut Share {
        Share::named(self.layers.entry(origin.layer).or_default(), &origin.label)
    }
}

impl<'a> Profiler<'a> {
    /// With seeded routes, the fast model of memory, no trace and no progress.
    pub fn new(manifest: &'a Manifest, programs: &'a [(ProgramKind, Vec<Instruction>)]) -> Self {
        Self {
            manifest,
            programs,
            routes: RecordedRoutes::new(),
            seed: 0,
            dram: None,
            trace: None,
            progress: None,
        }
    }

    /// Profiles work.
    pub fn run(self, work: Work) -> Result<Profile, ProfileError> {
        match self.dram {
            None => self.run_with(work, |machine| Ok(FastMemory::new(machine))),
            #[cfg(feature = "dramsim3")]
            Some(dram) => self.run_with(work, |machine| {
                millstream_timing::DetailedMemory::new(machine, dram).map_err(ProfileError::DetailedMemory)
            }),
            #[cfg(not(feature = "dramsim3"))]
            Some(_) => Err(ProfileError::NoDetailedMemory),
        }
    }

    /// Each call gets an idle memory from `new_memory`.
    fn run_with<Memory: MemoryPort>(
        mut self,
        work: Work,
        new_memory: impl Fn(&Machine) -> Result<Memory, ProfileError>,
    ) -> Result<Profile, ProfileError> {
        let Manifest { machine, context, dram, .. } = self.manifest;
        if work.positions() > *context {
            return Err(ProfileError::Context { needed: work.positions(), context: *context });
        }
        let calls = work.calls(self.manifest);
        let mut trace = self.trace.take().map(|out| Trace::new(out, machine.clock_mhz));
        let (mut books, mut used) = (Books::default(), HashMap::new());
        for (number, &(kind, call)) in calls.iter().enumerate() {
            let info = self.manifest.program(kind).filter(|info| call.rows <= info.max_rows);
            let program =
                self.programs.iter().find(|(found, _)| *found == kind).map(|(_, program)| &program[..]);
            let (info, program) =
                info.zip(program).ok_or(ProfileError::NoProgram { kind, rows: call.rows })?;
            let layers = deciding_instructions(info, program);
            let router = &mut CallRouter {
                layers,
                position: call.position,
                seed: self.seed,
                recorded: &self.routes,
                used: &mut used,
            };
            let offset = books.total.cycles;
            let mut record = trace.as_mut().map(|trace| {
                move |event: Event| trace.add(event, offset, &program[event.index], info.origin(event.index))
            });
            let progress = &mut |index: usize| {
                let done = (number as f64 + index as f64 / program.len() as f64) / calls.len() as f64;
                self.progress.iter_mut().for_each(|progress| progress(done));
            };
            let trace = record.as_mut().map(|record| record as &mut dyn FnMut(Event));
            let run = Run {
                machine,
                program,
                entry: info.entry,
                dram: *dram,
                arguments: call.arguments(),
                router,
                trace,
                progress,
            };
            let timing = simulate(run, &mut new_memory(machine)?)?;

            books.total += timing.total();
            for (sum, lane) in books.lanes.iter_mut().zip(timing.lanes) {
                sum.busy += lane.busy;
                sum.waits.iter_mut().zip(lane.waits).for_each(|(sum, cycles)| *sum += cycles);
            }
            for (index, traffic) in timing.instructions.iter().enumerate() {
                let share = books.share(info.origin(index).unwrap_or(&Origin::default()));
                share.cycles += traffic.cycles;
                share.dram_bytes += traffic.dram_read_bytes + traffic.dram_write_bytes;
            }
        }
        trace.map(Trace::finish).transpose()?;

        let (mut read_bytes, mut write_bytes, mut tokens) = (0, 0, 0);
        for (drafts, demands) in [(false, &self.manifest.demands), (true, &self.manifest.draft_demands)] {
            let own = calls
                .iter()
                .filter(|(kind, _)| (*kind == ProgramKind::Draft) == drafts)
                .map(|&(_, call)| call);
            let Some(all) = own.reduce(|all, call| Call {
                rows: all.rows + call.rows,
                logit_rows: call.logit_rows,
                ..all
            }) else {
                continue;
            };
            tokens += if drafts { 0 } else { all.rows };
            for demand in demands {
                let need = floor::need(
                    demand,
                    all,
                    used.get(&demand.origin.layer).map_or(0, |experts| experts.len()),
                );
                books.share(&demand.origin).flops += need.flops;
                (read_bytes, write_bytes) = (read_bytes + need.read_bytes, write_bytes + need.write_bytes);
            }
        }
        Ok(books.close(machine, (read_bytes, write_bytes), tokens, calls.len()))
    }
}

impl Books {
    fn close(
        self,
        machine: &Machine,
        (read_bytes, write_bytes): (u64, u64),
        tokens: usize,
        calls: usize,
    ) -> Profile {
        let (total, rates) = (self.total, Rates::of(machine));
        let (mut operators, mut layers) = (Vec::new(), Vec::new());
        for (layer, shares) in self.layers {
            let mut sum = Share {
                name: layer.map_or_else(|| "none".to_owned(), |layer| layer.to_string()),
                ..Share::default()
            };
            for share in &shares {
                sum.add(share);
                Share::named(&mut operators, &share.name).add(share);
            }
            layers.push(LayerProfile { layer, total: sum, operators: shares });
        }
        operators.sort_by_key(|share| std::cmp::Reverse(share.cycles));
        let unit = |(lane, activity): (Lane, Activity)| {
            let used = match lane {
                Lane::Unit(Unit::Matrix) => {
                    Some((total.products, machine.matrix.weights_per_cycle * machine.matrix.rows_per_cycle))
                }
                Lane::Unit(Unit::Vector) => Some((total.elements, machine.vector.lanes)),
                Lane::Unit(Unit::Load | Unit::Store) | Lane::Fetch | Lane::Sequencer => None,
            };
            LaneProfile {
                name: lane.name(),
                busy_cycles: activity.busy,
                busy_share: activity.busy as f64 / total.cycles as f64,
                waits: Wait::ALL
                    .iter()
                    .map(|wait| (wait.name(), activity.waits[wait.number()]))
                    .filter(|&(_, cycles)| cycles > 0)
                    .collect(),
                lane_utilisation: used
                    .map(|(work, width)| work as f64 / (width as f64 * activity.busy.max(1) as f64)),
            }
        };
        Profile {
            cycles: total.cycles,
            floor_cycles: rates.floor_cycles(read_bytes, write_bytes),
            floor_bytes: read_bytes + write_bytes,
            floor_limit: rates.read_limit,
            flops: operators.iter().map(|share| share.flops).sum(),
            dram_read_bytes: total.dram_read_bytes,
            dram_write_bytes: total.dram_write_bytes,
            tokens,
            calls,
            executed_instructions: total.issued,
            clock_mhz: machine.clock_mhz,
            tokens_per_s: tokens as f64 * machine.clock_mhz as f64 * 1e6 / total.cycles as f64,
            operators,
            layers,
            units: Lane::ALL.into_iter().zip(self.lanes).map(unit).collect(),
        }
    }
}

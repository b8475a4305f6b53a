//! Runs the passes over the tile IR for one program, and can list it after any of them.

use millstream_graph::Model;
use millstream_image::{ProgramKind, Tiling};

use crate::Options;
use crate::ir::{Listing, Segment, Stage, Symbols, View};
use crate::tiles::{self, Allocated, Decision, Estimate, Lowered, Priced, Pricer, Program, Scheduled};

/// What a program's arguments take, and the loop over a stage's tiles.
const INSTRUCTIONS_AROUND_STAGE: usize = 24;

/// A point in the compiler, named for what the last pass before it leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// The model in its text form, with its nodes in canonical order.
    Graph,
    /// Tile operations on virtual buffers, for any number of tokens.
    Lowered,
    /// Chains of operations are cut into pieces by heads or columns.
    Split,
    /// Reshapes are views, and chains work in place.
    Fused,
    /// Operations are in stages, with their tiles, spills and variants.
    Tiles,
    /// They are in the order in which they will issue, with the cycles that the scheduler expects.
    Scheduled,
    /// Buffers have addresses.
    Allocated,
    /// Instructions, with their waits.
    Asm,
}

impl Pass {
    /// Each under its name, in order.
    pub const NAMED: [(&str, Self); 8] = [
        ("graph", Self::Graph),
        ("lowered", Self::Lowered),
        ("split", Self::Split),
        ("fused", Self::Fused),
        ("tiles", Self::Tiles),
        ("scheduled", Self::Scheduled),
        ("allocated", Self::Allocated),
        ("asm", Self::Asm),
    ];
}

/// A program that lacks only its addresses in DRAM.
pub(crate) struct Planned {
    pub(crate) program: Program,
    /// The tokens that it has room for, and the fewest and the most that the host should give it.
    pub(crate) call: usize,
    pub(crate) min_rows: usize,
    pub(crate) max_rows: usize,
    pub(crate) allocated: Allocated,
    pub(crate) estimate: Estimate,
    /// For one tile of each stage.
    pub(crate) scheduled_cycles: f64,
    pub(crate) most_instructions: usize,
    pub(crate) listing: String,
}

impl Planned {
    pub(crate) fn tiling(&self) -> Tiling {
        let stages = || self.allocated.stages.iter().map(|allocated| &allocated.stage);
        let mut tiles = Vec::from_iter(stages().map(|stage| stage.tile));
        tiles.sort_unstable();
        tiles.dedup();
        Tiling { stages: stages().count(), tiles, spilled_bytes: self.allocated.spilled_bytes }
    }
}

pub(crate) struct Passes<'a> {
    model: &'a Model,
    symbols: &'a Symbols,
    pub(crate) options: &'a Options,
    pub(crate) context: usize,
    pub(crate) pricer: Pricer<'a>,
    listed: Option<Pass>,
}

impl<'a> Passes<'a> {
    pub(crate) fn new(
        model: &'a Model,
        symbols: &'a Symbols,
        options: &'a Options,
        context: usize,
        listed: Option<Pass>,
    ) -> Self {
        Self { model, symbols, options, context, pricer: Pricer::new(&options.machine, context), listed }
    }

    pub(crate) fn program(&self, kind: ProgramKind) -> Program {
        Program { kind, recurrence: self.options.recurrence }
    }

    /// `Err` has the bytes of scratchpad that the decision turns out to take, if those are too many.
    pub(crate) fn run(&mut self, lowered: &Lowered, decision: &Decision) -> Result<Planned, u64> {
        let mut listing = Listing::new(self.model, self.symbols);
        listing.line(&format!("program {}", decision.program.kind.name()));
        let listed = self.listed;
        let mut list_segments = |pass: Pass, segments: &[Segment]| {
            let ops = segments.iter().filter(|_| listed == Some(pass)).flat_map(|segment| &segment.ops);
            ops.for_each(|op| listing.op(op, &|_| None, ""));
        };
        list_segments(Pass::Lowered, &lowered.segments);

        let mut buffers = lowered.buffers.clone();
        let split = lowered
            .segments
            .iter()
            .zip(&decision.segments)
            .map(|(segment, own)| tiles::split(segment, &own.regions, &own.pieces, &mut buffers));
        let split = Vec::from_iter(split);
        list_segments(Pass::Split, &split);

        let fused = Vec::from_iter(split.into_iter().map(tiles::fuse));
        list_segments(Pass::Fused, &fused);

        let tiled = tiles::tile(fused, decision, &mut self.pricer, &mut buffers);
        for priced in tiled.iter().filter(|_| listed == Some(Pass::Tiles)) {
            list_stage(&mut listing, &priced.stage, decision.call, &|_| None, |_| String::new());
        }
        let most_instructions = tiled.iter().map(|priced| {
            INSTRUCTIONS_AROUND_STAGE + priced.costs.iter().map(|cost| cost.instructions).sum::<usize>()
        });
        let most_instructions = most_instructions.sum();

        let mut allocated = Allocated::default();
        let scheduled = tiled.iter().map(|priced| self.schedule_and_allocate(priced, &mut allocated));
        let scheduled = scheduled.collect::<Result<Vec<_>, _>>()?;
        allocated.place_spills(decision.call);
        for own in scheduled.iter().filter(|_| listed == Some(Pass::Scheduled)) {
            let cycles = |place: usize| {
                format!("  # {:.0} to {:.0}", own.timings[place].start, own.timings[place].end)
            };
            list_stage(&mut listing, &own.priced.stage, decision.call, &|_| None, cycles);
        }
        for own in allocated.stages.iter().filter(|_| listed == Some(Pass::Allocated)) {
            let temporaries = |place: usize| match own.workspaces[place] {
                (_, 0) => String::new(),
                (address, bytes) => format!("  # {bytes} bytes of temporaries at {address}"),
            };
            list_stage(
                &mut listing,
                &own.stage,
                decision.call,
                &|view| Some(allocated.address(view)),
                temporaries,
            );
        }
        Ok(Planned {
            program: decision.program,
            call: decision.call,
            min_rows: 1,
            max_rows: decision.call,
            allocated,
            estimate: decision.estimate,
            scheduled_cycles: scheduled.iter().map(Scheduled::cycles).sum(),
            most_instructions,
            listing: listing.finish(),
        })
    }

    fn schedule_and_allocate(&self, stage: &Priced, allocated: &mut Allocated) -> Result<Scheduled, u64> {
        let mut needed = 0;
        for share in tiles::SHARES {
            let scheduled = tiles::schedule(stage, share, &self.pricer);
            match allocated.add(&scheduled, self.options.machine.core.scratchpad.bytes) {
                Ok(()) => return Ok(scheduled),
                Err(bytes) => needed = bytes,
            }
        }
        Err(needed)
    }
}

fn list_stage(
    listing: &mut Listing,
    stage: &Stage,
    call: usize,
    place: &dyn Fn(View) -> Option<u64>,
    remark: impl Fn(usize) -> String,
) {
    let tiles = call.div_ceil(stage.tile);
    let heading = match (tiles, stage.streams) {
        (1, _) => format!("stage t={}", stage.tile),
        (_, 1) => format!("stage t={}, for each of {tiles} tiles", stage.tile),
        (_, streams) => format!("stage t={}, in {streams} streams", stage.tile),
    };
    for (index, op) in stage.ops.iter().enumerate() {
        if index == stage.preloads {
            listing.line(&heading);
        } else if index == 0 {
            listing.line("preload");
        }
        listing.op(op, place, &remark(index));
    }
}

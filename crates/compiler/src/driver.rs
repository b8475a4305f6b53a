//! Turns a model into a plan: picks the chunk size, lowers each program, and places and verifies its waits.

use millstream_graph::Model;
use millstream_image::{
    MAX_CHUNK, Manifest, Needs, PrecisionMap, ProgramInfo, ProgramKind, Recurrence, Slot,
};
use millstream_isa::access::Limits;
use millstream_isa::{DramLayout, Entry, INSTRUCTION_BYTES, Instruction, Machine, Op};

use crate::dram::Dram;
use crate::lower::{self, CHUNKED_ROWS, Target};
use crate::options::max_context;
use crate::pipeline::pipelined;
use crate::{CompileError, Options, Plan, check_races, demand, place_waits};

/// The read-only part is a whole number of these, so that a host can map it and the rest separately.
const PAGE_BYTES: u64 = 4096;

/// All that compiling takes from a machine. Machines that agree in these get the same programs.
pub fn machine_limits(machine: &Machine) -> [u64; 3] {
    [
        machine.core.scratchpad.bytes,
        machine.core.sequencer.loop_buffer_instructions,
        machine.platform.memory.bytes,
    ]
}

/// Compiles every program of a model.
pub fn compile(model: &Model, options: &Options) -> Result<Plan, CompileError> {
    compile_programs(model, options, &ProgramKind::ALL)
}

/// Like [`compile`], with the same layout, but only the `wanted` programs get waits and are verified. The
/// others are left empty, so the plan can be timed but not run.
pub fn compile_programs(
    model: &Model,
    options: &Options,
    wanted: &[ProgramKind],
) -> Result<Plan, CompileError> {
    plan(model, &pipelined(model), options, wanted)
}

/// `model` is `original` as it is to be lowered.
pub(crate) fn plan(
    original: &Model,
    model: &Model,
    options: &Options,
    wanted: &[ProgramKind],
) -> Result<Plan, CompileError> {
    options.machine.validate().map_err(|error| CompileError::Options(error.to_string()))?;
    options.precision.check(original).map_err(CompileError::Precision)?;
    let mut plan = lay_out_to_fit(original, model, options)?;
    let dram = plan.manifest.dram;
    let limits = Limits { scratchpad_bytes: options.machine.core.scratchpad.bytes, dram };
    for (info, program) in plan.manifest.programs.iter().zip(&mut plan.programs) {
        if wanted.contains(&info.kind) {
            place_waits(program, &options.machine, &limits)?;
            check_races(program, &options.machine, &limits)?;
        } else {
            program.clear();
        }
    }
    Ok(plan)
}

/// A context that was not asked for shrinks until the model fits the machine's DRAM.
fn lay_out_to_fit(original: &Model, model: &Model, options: &Options) -> Result<Plan, CompileError> {
    let available = options.machine.platform.memory.bytes;
    let lay_out = |context| {
        let plan = lay_out(original, model, options, context)?;
        let DramLayout { read_only_bytes: image, total_bytes: needed } = plan.manifest.dram;
        if needed > available {
            Err(CompileError::Dram { needed, image, context, available })
        } else {
            Ok(plan)
        }
    };
    let wanted = options.context_for(model)?;
    let smaller = match lay_out(wanted) {
        Err(error @ CompileError::Dram { .. }) => match options.smaller_contexts(wanted) {
            smaller if smaller.is_empty() => return Err(error),
            smaller => smaller,
        },
        outcome => return outcome,
    };
    // If even the least does not fit, its error says how far the machine falls short.
    let mut best = lay_out(smaller[0])?;
    let mut untried = &smaller[1..];
    while let Some(&context) = untried.get(untried.len() / 2) {
        match lay_out(context) {
            Ok(plan) => {
                best = plan;
                untried = &untried[untried.len() / 2 + 1..];
            }
            Err(CompileError::Dram { .. }) => untried = &untried[..untried.len() / 2],
            Err(error) => return Err(error),
        }
    }
    Ok(best)
}

fn lay_out(original: &Model, model: &Model, options: &Options, context: usize) -> Result<Plan, CompileError> {
    let chunk = largest_chunk(model, options, context)?;
    // The writable part starts after the programs, whose length is known only once they are lowered.
    let read_only_bytes =
        lower_all(original, model, options, context, chunk, 0)?.manifest.dram.read_only_bytes;
    lower_all(original, model, options, context, chunk, read_only_bytes)
}

/// The largest chunk, up to the one asked for, whose activations fit the scratchpad.
fn largest_chunk(model: &Model, options: &Options, context: usize) -> Result<usize, CompileError> {
    let most = options.chunk.unwrap_or(MAX_CHUNK).min(MAX_CHUNK).min(context);
    if most == 0 {
        return Err(CompileError::Options("the chunk is 0, but must be at least 1 token".to_owned()));
    }
    // Below what was asked for, sizes that divide evenly among rows of multipliers waste the least.
    let even = |chunk: &usize| *chunk < 16 || chunk.is_multiple_of(8) || *chunk == most;
    let whole_pieces = |chunk: &usize| {
        options.recurrence == Recurrence::Stepwise
            || *chunk < CHUNKED_ROWS
            || chunk.is_multiple_of(CHUNKED_ROWS)
    };
    let candidates: Vec<usize> = (1..=most).filter(even).filter(whole_pieces).collect();
    let fits = |&chunk: &usize| {
        let mut target = Target::new(model, options, context, chunk, Dram::new(0));
        let mut kinds =
            [ProgramKind::Prefill, ProgramKind::Draft].into_iter().filter(|&kind| has(model, kind));
        kinds.all(|kind| lower::program(&mut target, kind, chunk).is_ok())
    };
    // If not even one token fits, lowering for real will say why.
    Ok(candidates[candidates.partition_point(fits).saturating_sub(1)])
}

fn needs(programs: &[Vec<Instruction>], machine: &Machine) -> Needs {
    let loop_lengths = programs.iter().flatten().map(|instruction| match &instruction.op {
        Op::Loop(head) => head.length.into(),
        _ => 0,
    });
    // Temporaries are placed from the top, so all of the scratchpad is addressed.
    Needs {
        scratchpad_bytes: machine.core.scratchpad.bytes,
        loop_instructions: loop_lengths.max().unwrap_or(0),
    }
}

fn has(model: &Model, kind: ProgramKind) -> bool {
    kind != ProgramKind::Draft || model.draft.is_some()
}

fn lower_all(
    original: &Model,
    model: &Model,
    options: &Options,
    context: usize,
    chunk: usize,
    read_only_bytes: u64,
) -> Result<Plan, CompileError> {
    let mut target = Target::new(model, options, context, chunk, Dram::new(read_only_bytes));
    let (mut infos, mut programs) = (Vec::new(), Vec::new());
    for kind in ProgramKind::ALL.into_iter().filter(|&kind| has(model, kind)) {
        let max_rows = match kind {
            ProgramKind::Decode => 1,
            ProgramKind::Verify => chunk.min(Slot::WORKING),
            ProgramKind::Prefill | ProgramKind::Draft => chunk,
        };
        let (program, sections) = lower::program(&mut target, kind, max_rows)?;
        infos.push(ProgramInfo {
            kind,
            entry: Entry { address: 0, instructions: program.len() as u32 },
            max_rows,
            arguments: lower::ARGUMENTS.into(),
            embeddings: target.embeddings(),
            logits: target.logits(),
            sections,
        });
        programs.push(program);
    }
    let mut end = target.dram.constants_end;
    for info in &mut infos {
        info.entry.address = end;
        end += u64::from(info.entry.instructions) * INSTRUCTION_BYTES as u64;
    }
    let (weights, weight_bytes) = demand::weight_totals(original, &options.precision);
    let manifest = Manifest {
        architecture: model.architecture.clone(),
        machine: options.machine.clone(),
        needs: needs(&programs, &options.machine),
        precision: PrecisionMap {
            name: options.precision.to_string(),
            text: options.precision.formats().to_toml(),
        },
        max_context: Some(max_context(model)),
        recurrence: options.recurrence,
        context,
        programs: infos,
        dram: DramLayout {
            read_only_bytes: end.next_multiple_of(PAGE_BYTES),
            total_bytes: target.dram.variables_end,
        },
        recurrent: model.main.nodes.iter().any(|node| node.op.is_recurrent()),
        routes: target.routes,
        rings: target.rings,
        ring_slack: target.ring_slack,
        weights,
        weight_bytes,
        demands: demand::of_graph(original, &original.main, &options.precision),
        draft_demands: original
            .draft
            .iter()
            .flat_map(|draft| demand::of_graph(original, draft, &options.precision))
            .collect(),
    };
    Ok(Plan { manifest, model: model.clone(), programs, constants: target.dram.constants })
}

//! Turns a model into a plan: lowers its graphs, plans each program, lays out DRAM, and emits and verifies instructions.

use millstream_graph::Model;
use millstream_image::{Manifest, Needs, PrecisionMap, ProgramInfo, ProgramKind};
use millstream_isa::access::Limits;
use millstream_isa::assembly::disassemble;
use millstream_isa::{DramLayout, Entry, INSTRUCTION_BYTES, Instruction, Op};

use crate::ir::Symbols;
use crate::layout::{Layout, Sizes};
use crate::options::max_context;
use crate::passes::{Pass, Passes, Planned};
use crate::programs::plan_programs;
use crate::tiles::{ARGUMENTS, emit, lower};
use crate::{CompileError, Options, Plan, check_races, contents, demand, place_waits};

/// The read-only part is a whole number of these, so that a host can map it and the rest separately.
const PAGE_BYTES: u64 = 4096;

/// Compiles every program of a model, and proves that none has a race.
pub fn compile(model: &Model, options: &Options) -> Result<Plan, CompileError> {
    let plan = compile_programs(model, options, &ProgramKind::ALL)?;
    // Placing the waits is the race checker's own walk, so only tests pay for a second.
    debug_assert!(
        plan.programs.iter().all(|program| check_races(program, &options.machine, &limits(&plan)).is_ok())
    );
    Ok(plan)
}

/// Like [`compile`], but only the `wanted` programs get waits. The others are left empty or left out, so the plan
/// can be timed but not run. With none wanted, the layout is that of [`compile`].
pub fn compile_programs(
    model: &Model,
    options: &Options,
    wanted: &[ProgramKind],
) -> Result<Plan, CompileError> {
    Ok(run(model, options, wanted, None)?.0)
}

/// What a model compiles to, and the text of all its programs as a pass leaves them.
pub fn listing(model: &Model, options: &Options, pass: Pass) -> Result<(Manifest, String), CompileError> {
    let wanted: &[ProgramKind] = if pass == Pass::Asm { &ProgramKind::ALL } else { &[] };
    let (plan, tile_ir) = run(model, options, wanted, Some(pass))?;
    let assembly = |(info, program): (&ProgramInfo, &Vec<Instruction>)| {
        let mut sections = info.sections.iter().peekable();
        let heading = |index| Some(sections.next_if(|section| section.start == index)?.origin.to_string());
        format!("# program {}\n{}", info.kind.name(), disassemble(program, heading))
    };
    let text = match pass {
        Pass::Graph => plan.model.to_string(),
        Pass::Asm => plan.manifest.programs.iter().zip(&plan.programs).map(assembly).collect(),
        _ => tile_ir,
    };
    Ok((plan.manifest, text))
}

/// The order in which a graph's nodes were given has no say in anything after this.
pub(crate) fn canonical(model: &Model) -> Model {
    let mut model = model.clone();
    std::iter::once(&mut model.main).chain(&mut model.draft).for_each(|graph| *graph = graph.canonical());
    model
}

fn run(
    model: &Model,
    options: &Options,
    wanted: &[ProgramKind],
    listed: Option<Pass>,
) -> Result<(Plan, String), CompileError> {
    options.machine.validate().map_err(|error| CompileError::Options(error.to_string()))?;
    options.precision.check(model).map_err(CompileError::Precision)?;
    let model = canonical(model);
    let mut symbols = Symbols::default();
    let main = lower(&model, &model.main, true, options, &mut symbols)?;
    let draft =
        model.draft.as_ref().map(|graph| lower(&model, graph, false, options, &mut symbols)).transpose()?;

    let context = options.context_for(&model)?;
    let mut passes = Passes::new(&model, &symbols, options, context, listed);
    let wants = |kind| {
        (wanted.is_empty() || wanted.contains(&kind))
            && (kind != ProgramKind::Prompt || model.main.head().is_some())
    };
    let mut planned = plan_programs(&mut passes, &main, draft.as_ref(), wants)?;
    let context = fit_dram(&model, &symbols, options, context, &mut planned);
    let text = planned.iter().map(|planned| planned.listing.as_str()).collect();

    let mut plan = link(model, &symbols, options, context, &planned)?;
    let limits = limits(&plan);
    for (info, program) in plan.manifest.programs.iter().zip(&mut plan.programs) {
        if wanted.contains(&info.kind) {
            place_waits(program, &options.machine, &limits)?;
        } else {
            program.clear();
        }
    }
    Ok((plan, text))
}

fn limits(plan: &Plan) -> Limits {
    Limits { scratchpad_bytes: plan.manifest.machine.core.scratchpad.bytes, dram: plan.manifest.dram }
}

fn sizes(planned: &[Planned], context: usize) -> Sizes {
    let most = |of: fn(&Planned) -> usize| planned.iter().map(of).max().unwrap_or(1).min(context);
    Sizes {
        context,
        rows: most(|planned| planned.max_rows),
        logit_rows: most(|planned| planned.program.logit_rows(planned.max_rows)),
        spilled_bytes: planned.iter().map(|planned| planned.allocated.spilled_bytes).max().unwrap_or(0),
    }
}

/// The context to lay out. If DRAM is short, the program for long prompts goes first, and then a context that was not
/// asked for shrinks. If nothing fits, the least is given, whose error says how far the machine falls short.
fn fit_dram(
    model: &Model,
    symbols: &Symbols,
    options: &Options,
    wanted: usize,
    planned: &mut Vec<Planned>,
) -> usize {
    let fits = |planned: &[Planned], context: usize| {
        let layout = Layout::new(model, symbols, sizes(planned, context), &options.machine);
        let code: u64 =
            planned.iter().map(|planned| (planned.most_instructions * INSTRUCTION_BYTES) as u64).sum();
        let read_only_bytes = (layout.constants_bytes + code).next_multiple_of(PAGE_BYTES);
        read_only_bytes + layout.writable_bytes <= options.machine.platform.memory.bytes
    };
    if !fits(planned, wanted) {
        planned.retain(|planned| planned.program.kind != ProgramKind::Prompt);
    }
    if fits(planned, wanted) {
        return wanted;
    }
    let smaller = options.smaller_contexts(wanted);
    let fitting = smaller.partition_point(|&context| fits(planned, context));
    smaller.get(fitting.saturating_sub(1)).copied().unwrap_or(wanted)
}

/// Emits the programs after the constants, and describes the whole.
fn link(
    model: Model,
    symbols: &Symbols,
    options: &Options,
    context: usize,
    planned: &[Planned],
) -> Result<Plan, CompileError> {
    let sizes = sizes(planned, context);
    let layout = Layout::new(&model, symbols, sizes, &options.machine);
    let max_rows = |planned: &Planned| planned.max_rows.min(context);
    let emit = |planned: &Planned| {
        emit(
            &planned.allocated,
            planned.program,
            (planned.call, max_rows(planned)),
            &layout,
            &options.machine,
        )
    };
    let codes = planned.iter().map(emit).collect::<Result<Vec<_>, _>>()?;
    let code_bytes: u64 = codes.iter().map(|code| (code.instructions.len() * INSTRUCTION_BYTES) as u64).sum();
    let image = (layout.constants_bytes + code_bytes).next_multiple_of(PAGE_BYTES);
    let needed = image + layout.writable_bytes;
    let available = options.machine.platform.memory.bytes;
    if needed > available {
        return Err(CompileError::Dram { needed, image, context, available });
    }

    let directory = layout.directory(symbols, sizes, image);
    let (embeddings, logits) = directory
        .embeddings
        .zip(directory.logits)
        .ok_or_else(|| CompileError::Options("the model's result does not depend on its input".to_owned()))?;
    let mut address = layout.constants_bytes;
    let mut infos = Vec::new();
    let mut programs = Vec::new();
    for (planned, mut code) in planned.iter().zip(codes) {
        code.relocate(image);
        infos.push(ProgramInfo {
            kind: planned.program.kind,
            entry: Entry { address, instructions: code.instructions.len() as u32 },
            min_rows: planned.min_rows,
            max_rows: max_rows(planned),
            tiling: planned.tiling(),
            arguments: ARGUMENTS.into(),
            embeddings,
            logits,
            sections: code.sections,
        });
        address += (code.instructions.len() * INSTRUCTION_BYTES) as u64;
        programs.push(code.instructions);
    }
    let (weights, weight_bytes) = demand::weight_totals(&model, &options.precision);
    let demands = |graph| demand::of_graph(&model, graph, &options.precision);
    let constants = layout.constants(symbols);
    let manifest = Manifest {
        architecture: model.architecture.clone(),
        machine: options.machine.clone(),
        needs: needs(planned, &programs),
        precision: PrecisionMap {
            name: options.precision.to_string(),
            text: options.precision.formats().to_toml(),
        },
        max_context: Some(max_context(&model)),
        original_context: model.original_context(),
        recurrence: options.recurrence,
        context,
        programs: infos,
        placements: contents::placements(&model, context, &constants),
        dram: DramLayout { read_only_bytes: image, total_bytes: needed },
        recurrent: model.main.nodes.iter().any(|node| node.op.is_recurrent()),
        routes: directory.routes,
        rings: directory.rings,
        ring_slack: directory.ring_slack,
        weights,
        weight_bytes,
        demands: demands(&model.main),
        draft_demands: model.draft.iter().flat_map(demands).collect(),
    };
    Ok(Plan { manifest, model, programs, constants })
}

fn needs(planned: &[Planned], programs: &[Vec<Instruction>]) -> Needs {
    let loop_lengths = programs.iter().flatten().map(|instruction| match &instruction.op {
        Op::Loop(head) => head.length.into(),
        _ => 0,
    });
    Needs {
        scratchpad_bytes: planned.iter().map(|planned| planned.allocated.scratchpad_bytes).max().unwrap_or(0),
        loop_instructions: loop_lengths.max().unwrap_or(0),
    }
}

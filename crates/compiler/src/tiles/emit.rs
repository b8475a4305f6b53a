//! Writes a program's instructions: its arguments, and each stage's kernels on each of its tiles.

use millstream_image::{Argument, ProgramKind, Slot};
use millstream_isa::op::ScalarFn;
use millstream_isa::operand::Reg;
use millstream_isa::{Machine, REGISTERS};

use super::allocate::{Allocated, AllocatedStage};
use super::decision::Program;
use crate::CompileError;
use crate::build::{Address, Builder, Code, Num};
use crate::kernels::{Positions, Site, Slots, Tile, Tokens, expand};
use crate::layout::Layout;

/// What every program takes in `r1` onwards.
pub(crate) const ARGUMENTS: [Argument; 5] =
    [Argument::Position, Argument::Rows, Argument::LogitRows, Argument::StateFrom, Argument::StateTo];

/// `call` is what the program was planned for, and `max_rows` what it will be given at most.
pub(crate) fn emit(
    allocated: &Allocated,
    program: Program,
    (call, max_rows): (usize, usize),
    layout: &Layout,
    machine: &Machine,
) -> Result<Code, CompileError> {
    let mut b = Builder::new(machine, ARGUMENTS.len(), None);
    let whole = arguments(&mut b, program, (call, max_rows), layout.context);
    for stage in &allocated.stages {
        b.scope(|b| Emitter { allocated, stage, layout }.stage(b, whole));
    }
    if let Some((origin, length)) = b.long_loop() {
        let available = machine.core.sequencer.loop_buffer_instructions;
        return Err(CompileError::LoopBuffer { operator: origin.to_string(), length: *length, available });
    }
    let (code, usage, _) = b.finish();
    if usage.registers > REGISTERS {
        return Err(CompileError::Internal(format!("a kernel takes {} registers", usage.registers)));
    }
    Ok(code)
}

/// Checks the arguments, and gives all the call's tokens as one tile.
fn arguments(b: &mut Builder, program: Program, (call, max_rows): (usize, usize), context: usize) -> Tile {
    b.begin("arguments", None);
    let mut argument = |argument: Argument, most: usize| {
        let place = ARGUMENTS.iter().position(|&taken| taken == argument);
        let register = place.and_then(|place| Reg::new(1 + place)).expect("every argument has a register");
        b.bounded(register.into(), most)
    };
    let first = argument(Argument::Position, context - 1);
    let from = argument(Argument::StateFrom, Slot::COUNT - 1);
    let to = argument(Argument::StateTo, Slot::WORKING);
    let (count, logit_rows) = match program.kind {
        ProgramKind::Decode => (1.into(), 1.into()),
        _ => {
            (argument(Argument::Rows, max_rows), argument(Argument::LogitRows, program.logit_rows(max_rows)))
        }
    };
    let end = b.compute(ScalarFn::Add, first, count);
    let tokens = Tokens { count, most: call };
    Tile {
        tokens,
        first_row: 0.into(),
        positions: Positions { first, end: b.bounded(end, context) },
        slots: Slots { from, to: (program.kind != ProgramKind::Verify).then_some(to) },
        call: tokens,
        logits: Tokens { count: logit_rows, most: program.logit_rows(call) },
        context,
    }
}

/// The tile of up to `most` tokens from `first_row`. `is_later` is 1 if other tiles have come before it, and else 0.
fn part(b: &mut Builder, whole: Tile, first_row: Num, most: usize, is_later: Num) -> Tile {
    use ScalarFn::{Add, Max, Min, Mul, Sub};
    let count = b.chain(whole.tokens.count, [(Sub, first_row), (Min, most.into()), (Max, 0.into())]);
    let last_position = (whole.context - 1).into();
    let first =
        b.chain(whole.positions.first, [(Add, first_row), (Min, whole.positions.end), (Min, last_position)]);
    let end = b.chain(first, [(Add, count), (Min, whole.positions.end)]);
    // A later tile goes on from the state that the one before it has stored.
    let Slots { from, to } = whole.slots;
    let from = match (to, is_later.constant()) {
        (None, _) | (_, Some(0)) => from,
        (Some(to), Some(_)) => to,
        (Some(to), None) => {
            let slot = b.chain(to, [(Sub, from), (Mul, is_later), (Add, from)]);
            b.bounded(slot, Slot::COUNT - 1)
        }
    };
    Tile {
        tokens: Tokens { count, most },
        first_row,
        positions: Positions { first, end },
        slots: Slots { from, to },
        ..whole
    }
}

struct Emitter<'a> {
    allocated: &'a Allocated,
    stage: &'a AllocatedStage,
    layout: &'a Layout,
}

impl Emitter<'_> {
    fn stage(&self, b: &mut Builder, whole: Tile) {
        let stage = &self.stage.stage;
        let body = stage.preloads..stage.ops.len();
        self.ops(b, 0..stage.preloads, &[whole]);
        if stage.tile == whole.tokens.most {
            self.ops(b, body, &[whole]);
        } else if stage.streams > 1 {
            let tile = |stream: usize| {
                part(b, whole, (stream * stage.tile).into(), stage.tile, stream.min(1).into())
            };
            let tiles = Vec::from_iter((0..stage.streams).map(tile));
            self.ops(b, body, &tiles);
        } else {
            let first = &stage.ops[body.start];
            b.begin(&first.label, first.layer);
            let tiles = b.pieces(whole.tokens.count, stage.tile);
            b.settle();
            b.repeat(tiles, |b, number| {
                let first_row = b.times(number, stage.tile);
                let is_later = b.recompute(number, ScalarFn::Min, 1);
                let tile = part(b, whole, first_row, stage.tile, is_later);
                self.ops(b, body.clone(), &[tile]);
            });
        }
    }

    fn ops(&self, b: &mut Builder, places: std::ops::Range<usize>, tiles: &[Tile]) {
        for place in places {
            let op = &self.stage.stage.ops[place];
            let buffers = op.views().map(|view| match view.spilled {
                true => self.layout.spills + self.allocated.address(view),
                false => Address::on_chip(self.allocated.address(view)),
            });
            let symbols = op.symbols.iter().map(|&symbol| self.layout.address(symbol));
            b.begin(&op.label, op.layer);
            b.set_workspace(self.stage.workspaces[place].0);
            expand(
                b,
                &Site { op, tile: tiles[op.stream], buffers: buffers.collect(), symbols: symbols.collect() },
            );
        }
    }
}

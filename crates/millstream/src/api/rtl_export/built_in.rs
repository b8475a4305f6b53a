//! The vectors of an export without a model: a small layer that uses every unit, and fits every machine.

use std::sync::Arc;

use millstream_compiler::place_waits;
use millstream_drivers::verilated::check_machine;
use millstream_drivers::verilated::export::Recorder;
use millstream_isa::access::Limits;
use millstream_isa::assembly::assemble;
use millstream_isa::format::set_row_scale;
use millstream_isa::{ARGUMENTS, Device, DramLayout, Entry, Format, ReadOnlyDram, encode_program};

use super::Recording;
use crate::{Error, Options, Result};

const DRAM: DramLayout = DramLayout { read_only_bytes: 0x4000, total_bytes: 0xa000 };
const WEIGHTS: usize = 0x1fc0;
const INPUT: u64 = 0x4f40;
const MOST_ROWS: usize = 4;
const ROW_WORDS: usize = 112;
const INPUTS: usize = 64;
const TILES: usize = 2;
const TILE_ROWS: usize = 16;
/// A line of row scales, and the codes.
const TILE_BYTES: usize = 64 + 2 * TILE_ROWS * INPUTS;

/// Transfers start on odd and even lines, have odd and even lengths, and cross 4 KiB, which is what a bridge gets wrong.
fn program() -> String {
    format!(
        "bound reg=r1 most={MOST_ROWS}
        load dst=[0:512] src=dram[{INPUT}:448] rows=r1 cols={ROW_WORDS}
        reduce.step dst=[2048:4] a=[0:512] b=1.0 rows=r1 cols={INPUTS}
        quantize dst=[2176:128] src=[0:512] step=col[2048:4] rows=r1 cols={INPUTS}
        matmul.w16.plain dst=[2688:128] src=[2176:128] step=[2048:4] weights=dram[{WEIGHTS}:{TILE_BYTES}] rows=r1 \
            inputs={INPUTS} outputs=32
        special.sigmoid dst=[3200:128] src=[2688:128] rows=r1 cols=32
        store dst=dram[0x5fc0:192] src=[2688:128] rows=r1 cols=32
        store dst=dram[0x6800:192] src=[3200:128] rows=r1 cols=27
        store dst=dram[0x6f40:448] src=[0:512] rows=r1 cols={ROW_WORDS}
        pack.w16 dst=dram[0x8fc0:{TILE_BYTES}] src=[2176:128] scale=[2048:4] first=0 capacity={TILE_ROWS} rows=r1 \
            cols={INPUTS}"
    )
}

/// Scattered over all of int16.
fn noise(index: usize) -> i16 {
    ((index as u32 + 1).wrapping_pow(2).wrapping_mul(0x9e37_79b9) >> 16) as i16
}

fn fill_weights(tiles: &mut [u8]) {
    for (number, tile) in tiles.chunks_mut(TILE_BYTES).enumerate() {
        for row in 0..TILE_ROWS {
            set_row_scale(tile, row, (row + 1) as f32 / (1 << 20) as f32);
            for col in 0..INPUTS {
                Format::W16.set_code(tile, row, col, noise((number * TILE_ROWS + row) * INPUTS + col) / 2);
            }
        }
    }
}

pub(super) fn record(options: &Options) -> Result<Recording> {
    let recipe = &options.recipe;
    let shaping = [
        ("precision", recipe.precision.is_some()),
        ("context", recipe.context.is_some()),
        ("recurrence", recipe.recurrence.is_some()),
    ];
    if let Some((option, _)) = shaping.into_iter().find(|&(_, is_given)| is_given) {
        return Err(Error::refusal(format!(
            "the `{option}` option shapes a model's vectors; drop it, or give a model"
        )));
    }
    let machine = recipe.machine()?;
    check_machine(&machine)?;
    let unfit = |problem: &dyn std::fmt::Display| {
        Error::refusal(format!("the built-in program does not fit this machine: {problem}"))
    };
    let mut code = assemble(&program()).map_err(|problem| unfit(&problem))?;
    let limits = Limits { scratchpad_bytes: machine.core.scratchpad.bytes, dram: DRAM };
    place_waits(&mut code, &machine, &limits).map_err(|problem| unfit(&problem))?;
    let mut image = encode_program(&code);
    image.resize(DRAM.read_only_bytes as usize, 0);
    fill_weights(&mut image[WEIGHTS..][..TILES * TILE_BYTES]);

    let read_only: ReadOnlyDram = Arc::new(image);
    let emulator = options.devices.start(&machine, read_only.clone(), DRAM.writable_bytes())?;
    let (mut recorder, vectors) = Recorder::new(emulator, DRAM);
    for rows in [MOST_ROWS, MOST_ROWS - 1] {
        let words = (0..rows * ROW_WORDS).map(|index| f32::from(noise(index * rows)) / 32768.0);
        recorder.write(INPUT, &Vec::from_iter(words.flat_map(f32::to_le_bytes)))?;
        let mut arguments = [0; ARGUMENTS];
        arguments[0] = rows as i64;
        recorder.run(Entry { address: 0, instructions: code.len() as u32 }, &arguments)?;
    }
    Ok(Recording { machine, read_only, vectors })
}

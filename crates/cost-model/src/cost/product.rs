//! The geometry of a product, and what one turn of each of its loops asks of the matrix unit.
//!
//! Weights are counted in half-blocks, of 16 inputs by 16 outputs. The loops are these, the outermost first:
//!
//! | Loop | Over | Of at most |
//! | --- | --- | --- |
//! | Batch | Activation rows | `matrix.accumulator_rows`, for which the weights are fetched once |
//! | Panel | Tiles of 16 outputs | Those that the array takes side by side, which is one unless it is wide |
//! | Slice | The half-blocks of each of those tiles | What the stream buffer holds for all the batch's rows |
//! | Group | The batch's rows | `matrix.rows_per_cycle` |
//! | Step | The slice's half-blocks | What the multipliers take at once |
//!
//! A group's sums are ready after its last slice, and drain while the multipliers go on.

use millstream_isa::format::BLOCKS_PER_SPAN;
use millstream_isa::{Format, Machine};

use super::sizes::{LANES, LINE, TILE};

/// Half-blocks that share a line of group scales.
const SPAN_HALVES: u64 = 2 * BLOCKS_PER_SPAN as u64;

/// The largest array that the RTL builds reads its activations through one port.
const MULTIPLIERS_PER_PORT: u64 = 1024;

/// The shape of one engine's part of a product.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) struct Product {
    pub(crate) format: Format,
    pub(crate) transposed: bool,
    pub(crate) rows: u64,
    pub(crate) inputs: u64,
    pub(crate) outputs: u64,
    /// Rows for which the weights are fetched once.
    pub(crate) batch_rows: u64,
    /// Tiles in a whole panel. It is no more than the [array's half-blocks](array_halves).
    pub(crate) panel_tiles: u64,
    /// Of the whole product.
    pub(crate) multiplications: u64,
    /// What the host counts it as.
    pub(crate) tasks: u64,
}

/// Half-blocks that the multipliers take in one step.
pub(super) fn array_halves(machine: &Machine) -> u64 {
    (machine.core.matrix.weights_per_cycle / (TILE * TILE)).max(1)
}

/// Reads of the scratchpad for the activations that a group multiplies a slice by. All tiles of the panel share them. Each
/// row has its own, unless rows go side by side, when it takes at least a group's width of one.
#[inline]
pub(crate) fn activation_reads(machine: &Machine, rows: u64, halves: u64) -> u64 {
    let (row_bytes, port) = (halves * LINE / 2, machine.core.port_bytes());
    if machine.packs_rows() {
        spans(rows * row_bytes.max(4 * LANES), port)
    } else {
        rows * spans(row_bytes, port)
    }
}

/// The ports that those reads can take at once.
#[inline]
pub(crate) fn activation_ports(machine: &Machine) -> u64 {
    let matrix = &machine.core.matrix;
    spans(matrix.weights_per_cycle * matrix.rows_per_cycle, MULTIPLIERS_PER_PORT)
        .min(machine.scratchpad_reads())
}

impl Product {
    pub(crate) fn tiles(&self) -> u64 {
        self.outputs.div_ceil(TILE)
    }

    /// How often the weights are fetched.
    pub(crate) fn batches(&self) -> u64 {
        self.rows.div_ceil(self.batch_rows)
    }

    #[inline]
    pub(crate) fn panel_outputs(&self) -> u64 {
        self.panel_tiles * TILE
    }

    /// Half-blocks in a tile of outputs. A plain matrix has whole blocks.
    #[inline]
    pub(crate) fn halves(&self) -> u64 {
        if self.transposed { self.inputs.div_ceil(TILE) } else { 2 * self.inputs.div_ceil(LANES) }
    }

    pub(crate) fn half_bytes(&self) -> u64 {
        self.format.block_bytes() as u64 / 2
    }

    /// What the stream buffer gives for so many half-blocks of one tile. Both halves of a trellis code read the lines that
    /// they share.
    #[inline]
    pub(crate) fn read_bytes(&self, halves: u64) -> u64 {
        let lone_half = match self.format.is_trellis() {
            true => self.format.half_block_lines() as u64 * LINE,
            false => self.half_bytes(),
        };
        halves / 2 * 2 * self.half_bytes() + halves % 2 * lone_half
    }

    /// Lines of group scales that a tile is done with after so many of its half-blocks.
    #[inline]
    pub(crate) fn group_scale_lines(&self, halves: u64) -> u64 {
        match self.format.has_group_scales() {
            false => 0,
            true if halves == self.halves() => halves.div_ceil(SPAN_HALVES),
            true => halves / SPAN_HALVES,
        }
    }

    /// Whether a panel stays in the stream buffer until its end. Plain tiles arrive one after another, so the first
    /// step needs all but the last of them whole. Otherwise the weights arrive as they are used, and leave by slices.
    #[inline]
    pub(crate) fn holds_panels(&self) -> bool {
        !self.transposed && self.panel_tiles > 1
    }

    /// Half-blocks of each tile in a whole slice.
    pub(crate) fn slice_halves(&self, machine: &Machine) -> u64 {
        2 * machine.slice_blocks() as u64 / array_halves(machine) * self.step_halves(machine)
    }

    /// The same in a whole step.
    pub(crate) fn step_halves(&self, machine: &Machine) -> u64 {
        array_halves(machine) / self.panel_tiles
    }

    /// The multipliers' cycles in a step.
    pub(crate) fn step_cycles(&self, machine: &Machine) -> u64 {
        self.format.multiplier_passes() * (TILE * TILE / machine.core.matrix.weights_per_cycle).max(1)
    }

    /// From the end of a group's last step until its sums can drain. A wide array adds a tile's dots in a tree.
    #[inline]
    pub(crate) fn summing_cycles(&self, machine: &Machine) -> u64 {
        let levels = self.step_halves(machine).next_power_of_two().ilog2();
        u64::from(levels) + machine.core.latencies.sums()
    }

    /// Rows that the drain writes at once, which is several if it is wider than a panel.
    #[inline]
    pub(crate) fn rows_per_write(&self, machine: &Machine) -> u64 {
        (machine.core.matrix.output_lanes / self.panel_outputs()).max(1)
    }

    /// Of all its steps, without any waiting.
    pub(crate) fn multiplier_cycles(&self, machine: &Machine) -> u64 {
        let groups = |rows: u64| rows.div_ceil(machine.core.matrix.rows_per_cycle);
        let groups =
            self.rows / self.batch_rows * groups(self.batch_rows) + groups(self.rows % self.batch_rows);
        groups
            * self.tiles().div_ceil(self.panel_tiles)
            * self.halves().div_ceil(self.step_halves(machine))
            * self.step_cycles(machine)
    }
}

/// The drain's cycles for one write of so many outputs of each row.
#[inline]
pub(crate) fn write_cycles(machine: &Machine, outputs: u64) -> u64 {
    spans(outputs, machine.core.matrix.output_lanes)
}

/// The stream buffer's cycles for the weights of one step.
#[inline]
pub(crate) fn weight_reads(machine: &Machine, bytes: u64) -> u64 {
    spans(bytes, machine.core.stream_buffer.read_bytes_per_cycle)
}

/// How many widths an amount takes. The simulator asks in most cycles, and the usual widths spare it a division.
#[inline]
fn spans(amount: u64, width: u64) -> u64 {
    if width.is_power_of_two() { (amount + width - 1) >> width.ilog2() } else { amount.div_ceil(width) }
}

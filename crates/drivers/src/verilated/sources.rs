//! The core's source files, embedded so that an installed tool can build them.

use std::path::Path;

use millstream_isa::systemverilog::{isa_package, machine_package};
use millstream_isa::{DeviceError, Machine};

use crate::verilated::board::registers_package;
use crate::verilated::parameters::{check_machine, parameter_keys};

const MACHINE_PACKAGE: &str = "ms_machine_pkg.sv";
const REGISTERS_PACKAGE: &str = "board/ms_registers_pkg.sv";

// The crate's `rtl` is a link, so that `cargo package` takes the files along.
macro_rules! embedded {
    ($($path:literal,)+) => { &[$(($path, include_str!(concat!("../../rtl/", $path)))),+] };
}

/// What follows the generated packages in `rtl/files.f`.
const WRITTEN: &[(&str, &str)] = embedded![
    "ms_pkg.sv",
    "arithmetic/ms_f32_pkg.sv",
    "transfer/ms_store_pkg.sv",
    "arithmetic/ms_exp2.sv",
    "arithmetic/ms_f32_add.sv",
    "arithmetic/ms_f32_mul.sv",
    "arithmetic/ms_int_to_f32.sv",
    "arithmetic/ms_parabola.sv",
    "arithmetic/ms_special_lane.sv",
    "common/ms_counters.sv",
    "common/ms_delay.sv",
    "common/ms_fifo.sv",
    "common/ms_line_ram.sv",
    "common/ms_queue.sv",
    "common/ms_scratchpad.sv",
    "common/ms_tally.sv",
    "matrix/ms_activations.sv",
    "matrix/ms_array.sv",
    "matrix/ms_dot.sv",
    "matrix/ms_drain.sv",
    "matrix/ms_matrix.sv",
    "matrix/ms_matrix_walker.sv",
    "matrix/ms_row_decoder.sv",
    "matrix/ms_slice_reader.sv",
    "matrix/ms_stream_buffer.sv",
    "matrix/ms_stream_sorter.sv",
    "matrix/ms_weight_decoder.sv",
    "matrix/ms_weight_fetch.sv",
    "ms_core.sv",
    "sequencer/ms_access_check.sv",
    "sequencer/ms_checker.sv",
    "sequencer/ms_commands.sv",
    "sequencer/ms_decoder.sv",
    "sequencer/ms_issue.sv",
    "sequencer/ms_loop_buffer.sv",
    "sequencer/ms_loops.sv",
    "sequencer/ms_scalar_alu.sv",
    "sequencer/ms_sequencer.sv",
    "transfer/ms_load.sv",
    "transfer/ms_read_port.sv",
    "transfer/ms_run_walker.sv",
    "transfer/ms_store.sv",
    "transfer/ms_store_beats.sv",
    "transfer/ms_store_walker.sv",
    "vector/ms_band.sv",
    "vector/ms_halving_tree.sv",
    "vector/ms_lane.sv",
    "vector/ms_operand.sv",
    "vector/ms_rotator.sv",
    "vector/ms_special.sv",
    "vector/ms_topk.sv",
    "vector/ms_vector.sv",
    "vector/ms_vector_walker.sv",
];

/// What follows those and the registers' package.
const BOARD: &[(&str, &str)] = embedded![
    "board/ms_bridge_pkg.sv",
    "board/ms_board.sv",
    "board/ms_burst_rules.sv",
    "board/ms_channel_rules.sv",
    "board/ms_crossing.sv",
    "board/ms_gauge.sv",
    "board/ms_gray_pointer.sv",
    "board/ms_halt.sv",
    "board/ms_page_table.sv",
    "board/ms_port_rules.sv",
    "board/ms_read_gatherer.sv",
    "board/ms_read_link.sv",
    "board/ms_read_splitter.sv",
    "board/ms_reader.sv",
    "board/ms_registers.sv",
    "board/ms_supervisor.sv",
    "board/ms_sync.sv",
    "board/ms_write_answers.sv",
    "board/ms_write_link.sv",
    "board/ms_write_merger.sv",
    "board/ms_writer.sv",
];

/// One SystemVerilog file.
#[derive(Clone, Debug)]
pub struct Source {
    /// Its path within `rtl/`.
    pub path: &'static str,
    /// Its contents.
    pub text: String,
}

/// The core for one machine, with or without the board top.
#[derive(Clone, Debug)]
pub struct Sources {
    /// In an order that tools can read them in.
    pub files: Vec<Source>,
}

impl Sources {
    /// The core's top module.
    pub const TOP: &str = "ms_core";
    /// The board's.
    pub const BOARD_TOP: &str = "ms_board";

    /// Fails if the core cannot be built for this machine.
    pub fn for_machine(machine: &Machine) -> Result<Self, DeviceError> {
        check_machine(machine)?;
        let generated = [
            ("ms_isa_pkg.sv", isa_package()),
            (MACHINE_PACKAGE, machine_package(machine, &parameter_keys())),
        ];
        let written = WRITTEN.iter().map(|&(path, text)| (path, text.to_owned()));
        Ok(Self {
            files: generated.into_iter().chain(written).map(|(path, text)| Source { path, text }).collect(),
        })
    }

    /// The core with the board top around it.
    pub fn for_board(machine: &Machine) -> Result<Self, DeviceError> {
        let mut sources = Self::for_machine(machine)?;
        sources.files.push(Source { path: REGISTERS_PACKAGE, text: registers_package(machine)? });
        sources.files.extend(BOARD.iter().map(|&(path, text)| Source { path, text: text.to_owned() }));
        Ok(sources)
    }

    /// The same files, with all that do not depend on the machine read from an edited copy of `rtl/`.
    pub fn edited(mut self, folder: &Path) -> Result<Self, DeviceError> {
        for file in
            self.files.iter_mut().filter(|file| ![MACHINE_PACKAGE, REGISTERS_PACKAGE].contains(&file.path))
        {
            let path = folder.join(file.path);
            file.text = std::fs::read_to_string(&path).map_err(|error| {
                let path = path.display();
                DeviceError::Unavailable(format!(
                    "cannot read {path}: {error}; give a copy of the folder `rtl`"
                ))
            })?;
        }
        Ok(self)
    }

    /// Their paths, in order.
    pub fn paths(&self) -> impl Iterator<Item = &'static str> {
        self.files.iter().map(|file| file.path)
    }

    /// Writes them under a folder.
    pub fn write(&self, folder: &Path) -> std::io::Result<()> {
        self.files.iter().try_for_each(|file| {
            let path = folder.join(file.path);
            std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
            std::fs::write(path, &file.text)
        })
    }
}

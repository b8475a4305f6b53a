//! The core's source files, embedded so that an installed tool can build them.

use std::path::Path;

use include_dir::{Dir, include_dir};
use millstream_isa::systemverilog::{isa_package, machine_package};
use millstream_isa::{DeviceError, InstructionSet, Machine};

use crate::verilated::board::registers_package;
use crate::verilated::error::BuildError;
use crate::verilated::parameters::check_machine;

const ISA_PACKAGE: &str = "ms_isa_pkg.sv";
const MACHINE_PACKAGE: &str = "ms_machine_pkg.sv";
pub(super) const REGISTERS_PACKAGE: &str = "board/ms_registers_pkg.sv";
/// The folders that are no part of the core.
const AROUND_THE_CORE: [&str; 3] = ["board/", "axi/", "testbench/"];

// The crate's `rtl` is a link, so that `cargo package` takes the files along.
static RTL: Dir = include_dir!("$CARGO_MANIFEST_DIR/rtl");

/// The files that are not generated, of one of those folders or else of the core.
pub(super) fn written(part: Option<&str>) -> Vec<SourceFile> {
    let (mut folders, mut files) = (vec![&RTL], Vec::new());
    while let Some(folder) = folders.pop() {
        folders.extend(folder.dirs());
        files.extend(folder.files().filter_map(|file| {
            Some(SourceFile { path: file.path().to_str()?, text: file.contents_utf8()?.to_owned() })
        }));
    }
    files.retain(|&SourceFile { path, .. }| {
        let is_generated = [ISA_PACKAGE, MACHINE_PACKAGE, REGISTERS_PACKAGE].contains(&path);
        let folder = AROUND_THE_CORE.into_iter().find(|folder| path.starts_with(folder));
        path.ends_with(".sv") && !is_generated && folder == part
    });
    // A package must come before its users, and a unit's package uses the one at the root.
    files.sort_by_key(|file| (file.path != "ms_pkg.sv", !file.path.ends_with("_pkg.sv"), file.path));
    files
}

/// One SystemVerilog file.
#[derive(Clone, Debug)]
pub struct SourceFile {
    /// Its path within `rtl/`.
    pub path: &'static str,
    /// Its contents.
    pub text: String,
}

/// The core for one machine, with or without the board top.
#[derive(Clone, Debug)]
pub struct Sources {
    /// In an order that tools can read them in.
    pub files: Vec<SourceFile>,
}

impl Sources {
    /// The core's top module.
    pub const TOP: &str = "ms_core";
    /// The board's.
    pub const BOARD_TOP: &str = "ms_board";

    /// Fails if the core cannot be built for this machine.
    pub fn for_machine(machine: &Machine) -> Result<Self, DeviceError> {
        check_machine(machine)?;
        let mut files = vec![
            SourceFile { path: ISA_PACKAGE, text: isa_package() },
            SourceFile { path: MACHINE_PACKAGE, text: machine_package(machine) },
        ];
        files.extend(written(None));
        Ok(Self { files })
    }

    /// The core with the board top around it.
    pub fn for_board(machine: &Machine) -> Result<Self, DeviceError> {
        let mut sources = Self::for_machine(machine)?;
        sources.files.push(SourceFile { path: REGISTERS_PACKAGE, text: registers_package(machine)? });
        sources.files.extend(written(Some("board/")));
        Ok(sources)
    }

    /// What `fpga/kv260/build.sh` needs, by path: the board top's sources, their list, and the core's and the ports' MHz.
    pub fn for_kit(machine: &Machine) -> Result<Vec<(String, String)>, DeviceError> {
        let sources = Self::for_board(machine)?;
        let list = sources.paths().flat_map(|path| [path, "\n"]).collect();
        let clocks = format!("{} {:.0}\n", machine.platform.clock_mhz, machine.platform.memory.port_mhz());
        let files = sources.files.into_iter().map(|file| (file.path, file.text));
        let all = files.chain([("files.f", list), ("clocks.txt", clocks)]);
        Ok(all.map(|(path, text)| (path.to_owned(), text)).collect())
    }

    /// The same files, with all that do not depend on the machine read from an edited copy of `rtl/`.
    pub fn edited(mut self, folder: &Path) -> Result<Self, DeviceError> {
        for file in
            self.files.iter_mut().filter(|file| ![MACHINE_PACKAGE, REGISTERS_PACKAGE].contains(&file.path))
        {
            let path = folder.join(file.path);
            file.text =
                std::fs::read_to_string(&path).map_err(|source| BuildError::Source { path, source })?;
        }
        Ok(self)
    }

    /// The forms that they have. An edited copy may date from an earlier version of the ISA.
    pub fn instruction_set(&self) -> InstructionSet {
        let package = self.files.iter().find(|file| file.path == ISA_PACKAGE);
        let version = package
            .and_then(|file| file.text.split_once(" IsaVersion = ")?.1.split_once(';')?.0.parse().ok());
        version.map_or_else(InstructionSet::default, InstructionSet::of_version)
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

//! What is done to a board apart from running a model on it.

use std::fmt::{self, Write};
use std::path::{Path, PathBuf};

use millstream_drivers::kv260::check::{Effort, Findings, Measurements, MemoryFigures};
#[cfg(feature = "server")]
pub use millstream_drivers::kv260::give_up_root;
use millstream_drivers::kv260::{Platform, PowerMonitor, stop};
use millstream_drivers::verilated::Sources;
use millstream_io::{ErrorKind, files};
use millstream_isa::Machine;
use millstream_isa::machine::{DEFAULT_PRESET, KEYS, Part};
use serde::Serialize;

use super::rtl_folder::Folder;
use super::{MemoryModel, Options};
use crate::devices::{real_platform, system_root};
use crate::{Device, Error, Result};

/// Of the report's format.
const VERSION: u32 = 1;
/// What helps to explain a board from afar: each fact's name, and its file.
const SYSTEM_FACTS: [(&str, &str); 6] = [
    ("model", "proc/device-tree/model"),
    ("kernel", "proc/sys/kernel/osrelease"),
    ("fpga_state", "sys/class/fpga_manager/fpga0/state"),
    ("huge_pages", "sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages"),
    ("free_huge_pages", "sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages"),
    // A monitor's frames share a port of the controller with HP0.
    ("display", "sys/class/drm/card0-DP-1/status"),
];

pub struct CheckBoard {
    pub machine_file: PathBuf,
    pub report: PathBuf,
    /// Of a simulated board.
    pub memory: MemoryModel,
}

#[derive(Serialize)]
pub struct CheckedBoard {
    version: u32,
    millstream: &'static str,
    device: &'static str,
    passed: bool,
    /// A fact that the system does not give is null.
    system: serde_json::Map<String, serde_json::Value>,
    #[serde(flatten)]
    findings: Findings,
    /// The machine file's text.
    machine: Option<String>,
    #[serde(skip)]
    files: [PathBuf; 2],
}

/// The keys in which a machine differs from the default preset, which is a machine file's default base.
fn machine_file(machine: &Machine) -> Result<String> {
    let base = Machine::preset(DEFAULT_PRESET).map_err(|error| Error::refusal(error.to_string()))?;
    let written = KEYS.iter().filter(|key| key.part == Part::File || (key.get)(machine) != (key.get)(&base));
    let lines: String = written.map(|key| format!("{} = {}\n", key.name, (key.get)(machine))).collect();
    Ok(format!("# Fitted to a board by `millstream board check`.\nbase = \"{DEFAULT_PRESET}\"\n{lines}"))
}

/// Fails only if the check cannot be made or written. [`CheckedBoard::check`] says whether the board passed.
pub fn check_board(request: &CheckBoard, options: &Options) -> Result<CheckedBoard> {
    options.run(|| {
        let outputs = [request.machine_file.as_path(), &request.report];
        options.check_outputs(&outputs, &[])?;
        outputs.into_iter().try_for_each(files::check_folder)?;
        let (device, root) = (options.devices.kind(), system_root());
        let mut system = serde_json::Map::new();
        let findings = if device == Device::BoardRtl {
            let mut rtl = options.devices.rtl.clone();
            rtl.dram = request.memory.addressed();
            let platform: Box<dyn Platform> = Box::new(rtl.simulate_board(&options.recipe.machine()?)?);
            Findings::of(Ok(platform), None, Effort::SIMULATED)?
        } else {
            if options.recipe.machine.is_some() || !options.recipe.settings.is_empty() || request.memory != MemoryModel::Fast {
                return Err(Error::refusal(
                    "a real board describes itself; the `machine` option, the `set` option and the `memory` option apply only \
                     with the `device` option board-rtl",
                ));
            }
            for (name, path) in SYSTEM_FACTS {
                let text = std::fs::read_to_string(root.join(path)).ok();
                system.insert(name.to_owned(), text.map(|text| text.trim_end_matches(['\n', '\0']).to_owned()).into());
            }
            Findings::of(real_platform(), PowerMonitor::find(&root).as_ref(), Effort::REAL)?
        };
        let machine = findings.measurements.as_ref().map(|measured| machine_file(&measured.machine)).transpose()?;
        let checked = CheckedBoard {
            version: VERSION,
            millstream: env!("CARGO_PKG_VERSION"),
            device: device.keyword(),
            passed: machine.is_some(),
            system,
            findings,
            machine,
            files: outputs.map(Path::to_owned),
        };
        let report = format!("{:#}\n", serde_json::json!(checked));
        let texts = outputs.into_iter().zip([checked.machine.as_ref(), Some(&report)]);
        files::write_together(&Vec::from_iter(texts.filter_map(|(path, text)| Some((path, text?.as_bytes())))))?;
        Ok(checked)
    })
}

impl CheckedBoard {
    /// Fails with the precondition that does not hold.
    pub fn check(&self) -> Result {
        let problem =
            self.findings.preconditions.iter().find_map(|precondition| precondition.problem.clone());
        problem.map_or(Ok(()), |problem| Err(Error::new(ErrorKind::Device, problem)))
    }
}

fn describe(out: &mut impl Write, measured: &Measurements) -> fmt::Result {
    let Measurements { core_mhz, port_mhz, memory, best, power, machine, .. } = measured;
    writeln!(out, "\nThe core runs at {core_mhz:.1} MHz, and the ports at {port_mhz:.1} MHz.\n")?;
    writeln!(out, "Ports             Dealt    Read GB/s  Write GB/s  Read ns  Write ns")?;
    for (number, figures) in memory.iter().enumerate() {
        let MemoryFigures { read_latency_ns, write_latency_ns, .. } = figures;
        let ports = if figures.use_hpc { "HP0 HPC0 HP2 HP3" } else { "HP0 HP1 HP2 HP3" };
        let dealt = if figures.deal_rows { "by rows" } else { "in turn" };
        let (read, write) = (figures.read_mb_per_s / 1e3, figures.write_mb_per_s / 1e3);
        let mark = if number == *best { "  kept" } else { "" };
        writeln!(
            out,
            "{ports:<18}{dealt}{read:>11.2}{write:>12.2}{read_latency_ns:>9.0}{write_latency_ns:>10.0}{mark}"
        )?;
    }
    if memory[*best].read_mb_per_s > 0.97 * machine.core.port.read_bytes_per_cycle as f64 * core_mhz {
        writeln!(out, "The core's own port bounds these reads, so the memory may have more to give.")?;
    }
    match power {
        Some(power) => {
            writeln!(
                out,
                "\nThe module draws {:.2} W idle, and {:.2} W while it streams.",
                power.idle_w, power.streaming_w
            )
        }
        None => writeln!(out, "\nThere is no power monitor to read."),
    }
}

impl fmt::Display for CheckedBoard {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for precondition in &self.findings.preconditions {
            writeln!(
                out,
                "{:<8}{}",
                if precondition.problem.is_none() { "ok" } else { "FAILED" },
                precondition.name
            )?;
        }
        let [machine_file, report] = self.files.each_ref().map(|path| path.display());
        if let Some(measured) = &self.findings.measurements {
            describe(out, measured)?;
            writeln!(
                out,
                "The machine file {machine_file} compiles for this board, and predicts its cycles."
            )?;
        }
        write!(out, "All of this is in {report}, which is the file to send with a question.")
    }
}

pub fn stop_board() -> Result {
    Ok(stop(&mut *real_platform()?)?)
}

/// Gives the files' paths within the folder.
pub fn write_board_sources(folder: &Path, options: &Options) -> Result<Vec<String>> {
    options.run(|| {
        let files = Sources::for_kit(&options.recipe.machine()?)?;
        Folder::open(folder)?.write(&files)?;
        Ok(files.into_iter().map(|(path, _)| path).collect())
    })
}

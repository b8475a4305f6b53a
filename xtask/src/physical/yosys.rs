//! Runs Yosys on parts, and keeps what it has mapped.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use millstream_drivers::verilated::Sources;
use rayon::prelude::*;
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_128;

use super::circuit::Circuit;
use super::netlist::{Design, Netlist};
use super::{columns, parts};
use crate::shell::{Result, output, work_folder};
use crate::{conda, debian};

const PACKAGE: &str = "yosys=0.69";

/// How a circuit is mapped. With the circuit, it is all that a netlist depends on.
#[derive(Debug)]
pub struct Recipe {
    /// For the progress line.
    pub title: String,
    pub script: String,
    /// What the script reads, by name.
    pub files: Vec<(&'static str, String)>,
}

pub struct Yosys {
    program: PathBuf,
    version: String,
    jobs: rayon::ThreadPool,
}

impl Yosys {
    pub fn ensure(jobs: u8) -> Result<Self> {
        let program = if debian::has("yosys") {
            "yosys".into()
        } else {
            conda::ensure(&work_folder("yosys")?, &[PACKAGE])?.join("yosys")
        };
        let version = String::from_utf8(output(Command::new(&program).arg("-V"))?.stdout)?;
        let help = output(Command::new(&program).args(["-p", "help"]))?.stdout;
        if !String::from_utf8_lossy(&help).contains("read_slang") {
            return Err(
                format!("the `yosys` on the PATH has no `read_slang`; conda-forge's {PACKAGE} has").into()
            );
        }
        Ok(Self { program, version, jobs: rayon::ThreadPoolBuilder::new().num_threads(jobs.into()).build()? })
    }

    /// The ABC that comes with it.
    pub fn abc(&self) -> PathBuf {
        self.program.with_file_name("yosys-abc")
    }

    pub fn run(&self, script: &str, folder: &Path) -> Result {
        // `-q` would hide what `read_slang` finds wrong.
        let mut yosys = Command::new(&self.program);
        run_logged(yosys.current_dir(folder).args(["-Q", "-p", script]), &folder.join("yosys.log"))
    }

    /// The circuits of `top` and of every part inside it. `ram_macro` is the technology's `ms_ram_macro`.
    pub fn elaborate(&self, sources: &Sources, top: &str, ram_macro: Option<&str>) -> Result<Vec<Circuit>> {
        let elaborate = |module: &String| {
            let folder = scratch()?;
            sources.write(folder.path())?;
            let mut read = format!("read_slang -D SYNTHESIS --top {module}");
            read.extend(
                parts::all().filter(|part| part != module).map(|part| format!(" --blackboxed-module {part}")),
            );
            read.extend(sources.paths().map(|path| format!(" {path}")));
            if let Some(text) = ram_macro {
                std::fs::write(folder.path().join("ms_ram_macro.sv"), text)?;
                read += " ms_ram_macro.sv -D MS_RAM_MACROS";
            }
            self.run(&format!("{read}; write_rtlil circuit.il"), folder.path())?;
            Ok(Circuit::new(module, &std::fs::read_to_string(folder.path().join("circuit.il"))?))
        };
        let (mut circuits, mut wanted) = (Vec::<Circuit>::new(), vec![top.to_owned()]);
        while !wanted.is_empty() {
            circuits.extend(self.in_parallel(&wanted, elaborate)?);
            let is_missing = |part: &String| {
                circuits.iter().any(|circuit| circuit.inner.contains(part))
                    && circuits.iter().all(|circuit| circuit.module != *part)
            };
            wanted = parts::all().map(String::from).filter(is_missing).collect();
        }
        Ok(circuits)
    }

    /// The file of a circuit's netlist, which is mapped unless an earlier run has left it.
    pub fn map(&self, circuit: &Circuit, recipe: &Recipe) -> Result<PathBuf> {
        let Circuit { module, text, .. } = circuit;
        let script = format!("read_rtlil circuit.il; {}; json -o netlist.json {module}", recipe.script);
        let key = xxh3_128(
            format!("{}{}{script}{:?}{text}", self.version, columns::PROBE, recipe.files).as_bytes(),
        );
        let kept = work_folder("netlists")?.join(format!("{module}-{key:032x}.json"));
        if !kept.exists() {
            eprintln!("Mapping {module} {}", recipe.title);
            let (folder, start) = (scratch()?, Instant::now());
            let file = folder.path().join("circuit.il");
            std::fs::write(&file, text)?;
            if text.contains(columns::WRITE_PORT) {
                self.run(
                    &format!("read_rtlil circuit.il; {}; json -o probe.json {module}", columns::PROBE),
                    folder.path(),
                )?;
                let probe = Netlist::read(&folder.path().join("probe.json"), module)?;
                std::fs::write(&file, columns::zero_unread(text, &columns::read_in(&probe)))?;
            }
            recipe
                .files
                .iter()
                .try_for_each(|(name, text)| std::fs::write(folder.path().join(name), text))?;
            self.run(&script, folder.path())?;
            std::fs::rename(folder.path().join("netlist.json"), &kept)?;
            eprintln!("Mapped {module} in {} s", start.elapsed().as_secs());
        }
        Ok(kept)
    }

    /// Maps each circuit by its recipe. The first is the top.
    pub fn map_all(&self, circuits: &[Circuit], recipe: impl Fn(&str) -> Recipe + Sync) -> Result<Design> {
        Design::link(self.in_parallel(circuits, |circuit| {
            Netlist::read(&self.map(circuit, &recipe(&circuit.module))?, &circuit.module)
        })?)
    }

    pub fn in_parallel<T: Sync, U: Send>(
        &self,
        items: &[T],
        job: impl Fn(&T) -> Result<U> + Sync,
    ) -> Result<Vec<U>> {
        let job = |item| job(item).map_err(|error| error.to_string());
        let results = || items.par_iter().with_max_len(1).map(job).collect::<std::result::Result<_, _>>();
        Ok(self.jobs.install(results)?)
    }
}

/// On the cache's file system, so that a netlist appears there whole or not at all.
pub fn scratch() -> Result<TempDir> {
    Ok(tempfile::tempdir_in(work_folder("netlists")?)?)
}

/// Sends all that a tool prints to a file, whose end is shown if the tool fails.
pub fn run_logged(command: &mut Command, log: &Path) -> Result {
    let (program, file) = (command.get_program().to_owned(), File::create(log)?);
    let status = command.stdin(std::process::Stdio::null()).stdout(file.try_clone()?).stderr(file).status();
    let status = status.map_err(|error| format!("cannot start {program:?}: {error}"))?;
    if status.success() {
        return Ok(());
    }
    let text = std::fs::read_to_string(log)?;
    let lines = Vec::from_iter(text.lines());
    Err(format!("{program:?} ended with {status}:\n{}", lines[lines.len().saturating_sub(60)..].join("\n"))
        .into())
}

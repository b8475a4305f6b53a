//! Programs of the ISA, and the calls that take or give one.

use std::path::PathBuf;

use millstream::{Assemble, Disassemble, Exec, Listing};
use pyo3::prelude::*;

use crate::convert::{Argument, Convert};
use crate::errors::exception;
use crate::job::Job;
use crate::keywords::Keywords;
use crate::options::{cache, device, machine, precision, set, target, threads};
use crate::outcome::Outcome;

/// Instructions of the ISA. It is parsed from assembly, and prints as assembly.
#[pyclass(frozen, module = "millstream")]
pub struct Program(millstream::Program);

#[pymethods]
impl Program {
    #[new]
    fn new(py: Python, assembly: &str) -> PyResult<Self> {
        py.detach(|| assembly.parse()).map(Self).map_err(exception)
    }

    /// How many instructions it has.
    #[getter]
    fn instructions(&self) -> usize {
        self.0.instructions()
    }

    /// The earliest version of the ISA that has all of them.
    #[getter]
    fn isa_version(&self) -> u32 {
        self.0.isa_version()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("<millstream.Program of {} instructions>", self.instructions())
    }

    fn __getnewargs__(&self) -> (String,) {
        (self.__str__(),)
    }
}

enum Source {
    File(PathBuf),
    Parsed(millstream::Program),
}

impl Convert for Source {
    fn convert(argument: &Argument) -> PyResult<Self> {
        match argument.value.cast::<Program>() {
            Ok(program) => Ok(Self::Parsed(program.get().0.clone())),
            Err(_) if argument.is_path() => argument.get().map(Self::File),
            Err(_) => Err(argument.wrong_type("a Program or a path")),
        }
    }
}

impl Source {
    fn open(self) -> millstream::Result<millstream::Program> {
        match self {
            Self::File(path) => millstream::Program::open(path),
            Self::Parsed(program) => Ok(program),
        }
    }
}

fn listed(listing: Listing) -> (Outcome, Program) {
    (Outcome::of(&listing), Program(listing.program))
}

#[pyfunction]
pub fn assemble(mut keywords: Keywords) -> PyResult<Job> {
    let source: Source = keywords.need("source")?;
    let request = keywords.set::<_, PathBuf>(Assemble::new(), "out", Assemble::out)?;
    let request = keywords.set(request, "place_waits", Assemble::place_waits)?;
    let options = keywords.options(&[machine, set])?;
    Job::call(options, move |options| millstream::assemble(&source.open()?, &request, options).map(listed))
}

#[pyfunction]
pub fn disassemble(mut keywords: Keywords) -> PyResult<Job> {
    let source: PathBuf = keywords.need("source")?;
    let request = keywords.set::<_, String>(Disassemble::new(), "program", Disassemble::program)?;
    let request = keywords.set::<_, PathBuf>(request, "out", Disassemble::out)?;
    let options = keywords.options(&[machine, set, target, precision, cache])?;
    Job::call(options, move |options| millstream::disassemble(source, &request, options).map(listed))
}

#[pyfunction]
pub fn exec(mut keywords: Keywords) -> PyResult<Job> {
    let program: Source = keywords.need("program")?;
    let request = keywords.launch()?;
    let shown: Vec<(u64, usize)> = keywords.take("show")?.unwrap_or_default();
    let request = shown.into_iter().fold(request, |request, (address, count)| request.show(address, count));
    let shown: Vec<(u64, usize)> = keywords.take("show_scratchpad")?.unwrap_or_default();
    let request =
        shown.into_iter().fold(request, |request, (address, count)| request.show_scratchpad(address, count));
    let request = keywords.set::<_, PathBuf>(request, "out", Exec::out)?;
    let options = keywords.options(&[machine, set, threads, device, cache])?;
    Job::call(options, move |options| {
        Ok(Outcome::of(&millstream::exec(&program.open()?, &request, options)?))
    })
}

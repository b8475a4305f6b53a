//! From assembly to a program's file, and back.

use std::fmt;
use std::path::{Path, PathBuf};

use millstream_compiler::place_waits;
use millstream_design_space::Programs;
use millstream_image::{ProgramKind, is_program_file, write_program};
use millstream_io::{files, same_word};
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::program::limits;
use super::{Options, Program};
use crate::{Error, Result};

/// What [`assemble`] is to do.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Assemble {
    out: Option<PathBuf>,
    place_waits: bool,
}

impl Assemble {
    /// Changes nothing, and writes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Writes the program's file here.
    pub fn out(self, path: impl Into<PathBuf>) -> Self {
        Self { out: Some(path.into()), ..self }
    }

    /// Adds the waits that the program needs to run under [`exec`](crate::exec) on the options' machine.
    pub fn place_waits(self, place_waits: bool) -> Self {
        Self { place_waits, ..self }
    }
}

/// What [`disassemble`] is to do.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Disassemble {
    program: Option<String>,
    out: Option<PathBuf>,
}

impl Disassemble {
    /// The names of a model's programs.
    pub const PROGRAMS: [&str; 5] = {
        let [first, second, third, fourth, fifth] = ProgramKind::ALL;
        [first.name(), second.name(), third.name(), fourth.name(), fifth.name()]
    };

    /// A model's `decode` program, or the one in a program's file.
    pub fn new() -> Self {
        Self::default()
    }

    /// Which of a model's [programs](Self::PROGRAMS).
    pub fn program(self, name: impl Into<String>) -> Self {
        Self { program: Some(name.into()), ..self }
    }

    /// Writes the assembly here.
    pub fn out(self, path: impl Into<PathBuf>) -> Self {
        Self { out: Some(path.into()), ..self }
    }

    fn kind(&self) -> Result<ProgramKind> {
        let Some(name) = &self.program else { return Ok(ProgramKind::Decode) };
        ProgramKind::ALL.into_iter().find(|kind| same_word(kind.name(), name)).ok_or_else(|| {
            Error::refusal(format!(
                "the `program` option is `{name}`; give one of {}",
                Self::PROGRAMS.join(", ")
            ))
        })
    }
}

/// A program that has been assembled or disassembled. It prints as its assembly, unless it was written to a file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing {
    /// The program, with any waits that were placed.
    pub program: Program,
    out: Option<PathBuf>,
}

/// Places a program's waits, and writes its file, as the request says.
pub fn assemble(program: &Program, request: &Assemble, options: &Options) -> Result<Listing> {
    options.run(|| {
        options.check_outputs(request.out.as_deref().as_slice(), program.path.as_deref().as_slice())?;
        let machine = options.recipe.machine()?;
        let mut program = program.clone();
        if request.place_waits {
            place_waits(&mut program.code, &machine, &limits(&machine))
                .map_err(|refusal| program.refused(refusal))?;
        }
        if let Some(out) = &request.out {
            write_program(out, &program.code)?;
        }
        Ok(Listing { program, out: request.out.clone() })
    })
}

/// Lists a program's file, or a program of a model. The model may be a bare `config.json`.
pub fn disassemble(source: impl AsRef<Path>, request: &Disassemble, options: &Options) -> Result<Listing> {
    let source = source.as_ref();
    options.run(|| {
        options.check_outputs(request.out.as_deref().as_slice(), &[source])?;
        let program = match is_program_file(source) {
            true => finished_program(source, request, options)?,
            false => models_program(source, request.kind()?, options)?,
        };
        if let Some(out) = &request.out {
            files::write(out, program.to_string().as_bytes())?;
        }
        Ok(Listing { program, out: request.out.clone() })
    })
}

fn finished_program(path: &Path, request: &Disassemble, options: &Options) -> Result<Program> {
    let recipe = &options.recipe;
    let shaping = [
        ("program", request.program.is_some()),
        ("machine", recipe.machine.is_some()),
        ("set", !recipe.settings.is_empty()),
        ("precision", recipe.precision.is_some()),
        ("context", recipe.context.is_some()),
        ("recurrence", recipe.recurrence.is_some()),
    ];
    match shaping.into_iter().find(|&(_, is_given)| is_given) {
        Some((option, _)) => Err(Error::file(
            path,
            format!("this file holds one finished program; drop the `{option}` option"),
        )),
        None => Program::open(path),
    }
}

fn models_program(model: &Path, kind: ProgramKind, options: &Options) -> Result<Program> {
    // Only with all the programs laid out are the addresses those of the image.
    let (Programs { manifest, instructions }, _) = options.recipe.programs(model, &ProgramKind::ALL, 0)?;
    let missing = || Error::file(model, format!("this model has no {} program", kind.name()));
    let own = instructions.into_iter().find(|(found, _)| *found == kind);
    let ((_, code), info) = own.zip(manifest.program(kind)).ok_or_else(missing)?;
    Ok(Program::of(code, info.sections.clone()))
}

impl fmt::Display for Listing {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.out {
            Some(path) => {
                write!(out, "Wrote {} instructions to {}", self.program.instructions(), path.display())
            }
            None => out.write_str(self.program.to_string().trim_end()),
        }
    }
}

impl Serialize for Listing {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("instructions", &self.program.instructions())?;
        if self.out.is_none() {
            fields.serialize_entry("assembly", &self.program.to_string())?;
        }
        fields.end()
    }
}

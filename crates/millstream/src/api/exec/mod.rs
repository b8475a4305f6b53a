//! Runs a program that was written by hand.

mod inputs;
mod launch;

use std::fmt;
use std::path::{Path, PathBuf};

use millstream_design_space::Engine;
use millstream_io::files;
use millstream_isa::access::Limits;
use millstream_isa::{ARGUMENTS, Arguments, Device};
use serde::Serialize;

pub use self::inputs::Packed;
use self::inputs::{Input, Matrix};
pub(super) use self::launch::Launch;
use super::program::WRITABLE_START;
use super::{Options, Program};
use crate::{Error, Result};

const MOST_SHOWN: usize = 1 << 20;

/// What [`exec`] gives a program, and takes from it. DRAM is writable from address `0x1000000`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Exec {
    arguments: Vec<i64>,
    input: Option<Input>,
    matrices: Vec<Matrix>,
    place_waits: bool,
    shown: Vec<(u64, usize)>,
    shown_scratchpad: Vec<(u64, usize)>,
    out: Option<PathBuf>,
}

impl Exec {
    /// Zeros in every register and in DRAM.
    pub fn new() -> Self {
        Self::default()
    }

    /// The value of the next argument register, from `r1`.
    pub fn arg(mut self, value: i64) -> Self {
        self.arguments.push(value);
        self
    }

    /// Puts a file at the start of writable DRAM: a JSON array of numbers as f32, and anything else as it is.
    pub fn input(self, path: impl Into<PathBuf>) -> Self {
        Self { input: Some(Input::File(path.into())), ..self }
    }

    /// Puts these there instead.
    pub fn input_floats(self, values: impl Into<Vec<f32>>) -> Self {
        Self { input: Some(Input::Floats(values.into())), ..self }
    }

    /// Packs a matrix in a format such as `w4`, and puts it at an address of writable DRAM. The file is a JSON array of
    /// its rows, one after another, each with the weights of so many `inputs` for one output.
    pub fn matrix(
        mut self,
        address: u64,
        format: impl Into<String>,
        inputs: usize,
        file: impl Into<PathBuf>,
    ) -> Self {
        self.matrices.push(Matrix { address, format: format.into(), inputs, weights: file.into() });
        self
    }

    /// Adds the waits that the program lacks, where a race would otherwise be refused.
    pub fn place_waits(self, place_waits: bool) -> Self {
        Self { place_waits, ..self }
    }

    /// Afterwards, also reads so many f32 from a DRAM address.
    pub fn show(mut self, address: u64, count: usize) -> Self {
        self.shown.push((address, count));
        self
    }

    /// The same from an address of the scratchpad, as the emulator has it.
    pub fn show_scratchpad(mut self, address: u64, count: usize) -> Self {
        self.shown_scratchpad.push((address, count));
        self
    }

    /// Afterwards, writes writable DRAM here, as far as the input or the program wrote it.
    pub fn out(self, path: impl Into<PathBuf>) -> Self {
        Self { out: Some(path.into()), ..self }
    }

    fn registers(&self) -> Result<Arguments> {
        let mut registers = Arguments::default();
        let count = self.arguments.len();
        let too_many = || {
            Error::refusal(format!(
                "the `arg` option is given {count} times, but there are {ARGUMENTS} argument registers"
            ))
        };
        registers.get_mut(..count).ok_or_else(too_many)?.copy_from_slice(&self.arguments);
        Ok(registers)
    }

    fn check_shown(&self, Limits { dram, scratchpad_bytes }: &Limits) -> Result {
        let views = [
            ("show", &self.shown, "the writable part of DRAM", dram.read_only_bytes..dram.total_bytes),
            ("show_scratchpad", &self.shown_scratchpad, "the scratchpad", 0..*scratchpad_bytes),
        ];
        for (option, shown, memory, room) in views {
            for &(address, count) in shown {
                if count > MOST_SHOWN {
                    return Err(Error::refusal(format!(
                        "the count of the `{option}` option must be from 0 to {MOST_SHOWN}"
                    )));
                }
                if address < room.start || address.saturating_add(4 * count as u64) > room.end {
                    return Err(Error::refusal(format!(
                        "the `{option}` option asks for {count} f32 at {address:#x}, outside {memory}, which is from \
                         {:#x} to {:#x}",
                        room.start, room.end
                    )));
                }
            }
        }
        Ok(())
    }

    /// The files that it reads.
    pub(super) fn files(&self) -> impl Iterator<Item = &Path> {
        self.input
            .iter()
            .filter_map(Input::path)
            .chain(self.matrices.iter().map(|matrix| matrix.weights.as_path()))
    }

    /// Whether it gives a program anything.
    pub(super) fn gives_anything(&self) -> bool {
        self.place_waits || self.input.is_some() || !self.arguments.is_empty() || !self.matrices.is_empty()
    }

    /// Whether it takes anything from one.
    pub(super) fn takes_anything(&self) -> bool {
        self.out.is_some() || !self.shown.is_empty() || !self.shown_scratchpad.is_empty()
    }
}

/// Words of memory after a run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Shown {
    /// Of the first.
    pub address: u64,
    /// The words as f32.
    pub values: Vec<f32>,
    /// Their bits, since JSON has no infinity and no NaN.
    pub bits: Vec<u32>,
}

/// A program has run to its end. It prints as `millstream exec` does.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Executed {
    /// The program's length.
    pub instructions: usize,
    /// What [`Exec::show`] asked for, in order.
    pub shown: Vec<Shown>,
    /// The same for [`Exec::show_scratchpad`].
    pub scratchpad: Vec<Shown>,
    /// Where each [`Exec::matrix`] lies.
    pub matrices: Vec<Packed>,
    /// What the run takes on the machine; `None` if it is too long to follow.
    pub cycles: Option<u64>,
    /// Whether that is the cycle simulator's figure, and not the analytic engine's estimate.
    pub simulated: bool,
}

impl Shown {
    fn new(address: u64, bytes: &[u8]) -> Self {
        let bits = Vec::from_iter(bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)));
        Self { address, values: bits.iter().copied().map(f32::from_bits).collect(), bits }
    }
}

/// Checks a program for races, runs it on the options' machine and device, and counts its cycles.
///
/// ```
/// use millstream::{Exec, Options, Program, exec};
///
/// let double: Program = "
///     load dst=[0] src=dram[0x1000000] rows=1 cols=2
///     binary.mul dst=[0] a=[0] b=2.0 rows=1 cols=2 wait=load:0
///     store dst=dram[0x1000000] src=[0] rows=1 cols=2 wait=vector:0"
///     .parse()?;
/// let run = exec(&double, &Exec::new().input_floats([1.5, -4.0]).show(0x1000000, 2), &Options::new())?;
/// assert_eq!(run.shown[0].values, [3.0, -8.0]);
/// # Ok::<(), millstream::Error>(())
/// ```
pub fn exec(program: &Program, request: &Exec, options: &Options) -> Result<Executed> {
    options.run(|| {
        let inputs = Vec::from_iter(program.path.as_deref().into_iter().chain(request.files()));
        options.check_outputs(request.out.as_deref().as_slice(), &inputs)?;
        options.devices.check()?;
        request.out.iter().try_for_each(|out| files::check_folder(out))?;
        let launch = Launch::new(program, request, options.recipe.machine()?)?;
        let (mut hardware, mut emulator) = match options.devices.kind() {
            crate::Device::Emulator => (None, launch.emulate(&options.devices)?),
            _ => {
                launch.run_on_hardware(&options.devices).map(|(device, emulator)| (Some(device), emulator))?
            }
        };
        let in_scratchpad = |&(address, count): &(u64, usize)| {
            Shown::new(address, &emulator.scratchpad()[address as usize..][..4 * count])
        };
        let scratchpad = request.shown_scratchpad.iter().map(in_scratchpad).collect();
        let ends = launch.writes.iter().map(|(address, bytes)| address + bytes.len() as u64);
        let written_end = ends.fold(emulator.last_run().written_end, u64::max);
        let timed =
            launch.kernel(&emulator).map(|kernel| kernel.workload().time_promptly(None)).transpose()?;

        let device: &mut dyn Device = hardware.as_deref_mut().unwrap_or(&mut emulator);
        let mut read = |address: u64, bytes: usize| {
            let mut buffer = vec![0; bytes];
            device.read(address, &mut buffer).map(|()| buffer)
        };
        let mut shown = Vec::new();
        for &(address, count) in &request.shown {
            shown.push(Shown::new(address, &read(address, 4 * count)?));
        }
        if let Some(out) = &request.out {
            files::write(out, &read(WRITABLE_START, written_end.saturating_sub(WRITABLE_START) as usize)?)?;
        }
        Ok(Executed {
            instructions: program.instructions(),
            shown,
            scratchpad,
            matrices: launch.matrices,
            cycles: timed.as_ref().map(|profile| profile.cycles),
            simulated: timed.is_some_and(|profile| profile.engine == Engine::Cycle),
        })
    })
}

impl fmt::Display for Executed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for Packed { address, stride, format, inputs, outputs } in &self.matrices {
            let operands = format!("weights=dram[{address:#x}:{stride}] inputs={inputs} outputs={outputs}");
            writeln!(out, "Packed a matrix for matmul.{format} {operands}")?;
        }
        write!(out, "Checked and ran {} instructions", self.instructions)?;
        if let Some(cycles) = self.cycles {
            write!(out, ", in {cycles} cycles, {}", if self.simulated { "simulated" } else { "estimated" })?;
        }
        self.shown.iter().try_for_each(|shown| write!(out, "\n{:#x}: {:?}", shown.address, shown.values))?;
        self.scratchpad.iter().try_for_each(|shown| write!(out, "\n[{}]: {:?}", shown.address, shown.values))
    }
}

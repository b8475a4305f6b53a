//! Runs a program that was written by hand.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use millstream_compiler::check_races;
use millstream_emulator::RunDetails;
use millstream_io::{ErrorKind, Failure, files, float, json, note};
use millstream_isa::{
    ARGUMENTS, Arguments, Device, DeviceError, DramLayout, Entry, Machine, ReadOnlyDram, Unsupported,
    Violation, encode_program,
};
use serde::Serialize;

use super::program::{WRITABLE_BYTES, WRITABLE_START, limits};
use super::{Options, Program};
use crate::devices::Devices;
use crate::{Error, Result};

const MOST_SHOWN: usize = 1 << 20;

#[derive(Clone, Debug)]
enum Input {
    File(PathBuf),
    Floats(Vec<f32>),
}

/// What [`exec`] gives a program, and takes from it. DRAM is writable from address `0x1000000`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Exec {
    arguments: Vec<i64>,
    input: Option<Input>,
    shown: Vec<(u64, usize)>,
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

    /// Afterwards, also reads so many f32 from a DRAM address.
    pub fn show(mut self, address: u64, count: usize) -> Self {
        self.shown.push((address, count));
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

    fn check_shown(&self, dram: DramLayout) -> Result {
        for &(address, count) in &self.shown {
            if count > MOST_SHOWN {
                return Err(Error::refusal(format!(
                    "the count of the `show` option must be from 0 to {MOST_SHOWN}"
                )));
            }
            if address < dram.read_only_bytes || address.saturating_add(4 * count as u64) > dram.total_bytes {
                return Err(Error::refusal(format!(
                    "the `show` option asks for {count} f32 at {address:#x}, outside the writable part of DRAM, which is \
                     from {:#x} to {:#x}",
                    dram.read_only_bytes, dram.total_bytes
                )));
            }
        }
        Ok(())
    }

    fn input_path(&self) -> Option<&Path> {
        match &self.input {
            Some(Input::File(path)) => Some(path),
            Some(Input::Floats(_)) | None => None,
        }
    }

    fn input_bytes(&self, room: u64) -> Result<Vec<u8>> {
        let bytes = match &self.input {
            Some(Input::File(path)) => read_input(path)?,
            Some(Input::Floats(values)) => little_endian(values),
            None => Vec::new(),
        };
        if bytes.len() as u64 > room {
            return Err(Error::refusal(format!(
                "the `input` option gives {} bytes, but {room} of DRAM are writable; give fewer, or raise `memory.bytes`",
                bytes.len()
            )));
        }
        Ok(bytes)
    }
}

fn little_endian(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn read_input(path: &Path) -> Result<Vec<u8>> {
    const ENTRY: &str = "an f32";
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        return Ok(little_endian(&json::read_numbers(path, ENTRY, float)?));
    }
    let bytes = files::read(path, WRITABLE_BYTES)?;
    let text = files::decode_text(path, &bytes).ok().filter(|text| is_printable(text));
    match text {
        Some(text) if is_meant_as_json(&text) => {
            return Ok(little_endian(&json::parse_numbers(path, &text, ENTRY, float)?));
        }
        Some(text) if text.contains(char::is_whitespace) => {
            note(format_args!(
                "{} looks like text, but is no JSON array, so its raw bytes are taken",
                path.display()
            ));
        }
        _ => {}
    }
    Ok(bytes)
}

fn is_printable(text: &str) -> bool {
    text.chars().all(|letter| !letter.is_control() || letter.is_whitespace())
}

/// Faulty, truncated or wrapped JSON counts too, since its bytes would make a wrong result.
fn is_meant_as_json(text: &str) -> bool {
    let text = text.trim();
    let is_closed = text.starts_with(['[', '{']) && text.ends_with([']', '}']);
    let is_cut = text.starts_with('[') && text.chars().all(|letter| "[+-.0123456789".contains(letter));
    is_closed || is_cut || text.contains('[') && text.contains(',')
}

/// Words of DRAM after a run.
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
}

#[derive(Debug, thiserror::Error)]
#[error("the device stopped at instruction {index}: {source}")]
struct ExplainedFault {
    index: usize,
    source: Violation,
}

impl Failure for ExplainedFault {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Device
    }
}

/// A program with all that it starts from.
struct Launch {
    machine: Machine,
    dram: DramLayout,
    code: ReadOnlyDram,
    entry: Entry,
    registers: Arguments,
    input: Vec<u8>,
}

/// How a run ended.
type Status = std::result::Result<(), DeviceError>;

impl Launch {
    fn run(&self, device: &mut dyn Device) -> Status {
        device.write(WRITABLE_START, &self.input)?;
        device.run(self.entry, &self.registers)
    }

    fn emulate(&self, devices: &Devices) -> Result<(Box<dyn Device>, Status, RunDetails)> {
        let mut emulator =
            devices.start_emulator(&self.machine, self.code.clone(), self.dram.writable_bytes())?;
        let status = self.run(&mut emulator);
        let details = emulator.last_run();
        Ok((Box::new(emulator), status, details))
    }

    /// Hardware tells neither why it faulted nor how far it wrote. The emulator, whose bits are the same, does.
    fn run_on(&self, devices: &Devices, needs_extent: bool) -> Result<(Box<dyn Device>, Status, RunDetails)> {
        if devices.kind() == crate::Device::Emulator {
            return self.emulate(devices);
        }
        let mut device = devices.start(&self.machine, self.code.clone(), self.dram.writable_bytes())?;
        let status = self.run(&mut *device);
        if !(matches!(status, Err(DeviceError::Fault(_))) || status.is_ok() && needs_extent) {
            return Ok((device, status, RunDetails::default()));
        }
        let (_, replayed, details) = self.emulate(devices)?;
        match (&status, replayed) {
            (Ok(()), Ok(())) => Ok((device, status, details)),
            (Err(DeviceError::Fault(fault)), Err(DeviceError::Fault(same))) if *fault == same => {
                Ok((device, status, details))
            }
            (_, Err(DeviceError::Cancelled(cancelled))) => Err(cancelled.into()),
            (_, replayed) => {
                let ending = |status: &Status| {
                    status.as_ref().map_or_else(ToString::to_string, |()| "it ran to its end".to_owned())
                };
                Err(Error::check_failed(format!(
                    "on the {}, {}; but on the emulator, {}",
                    devices.kind().name(),
                    ending(&status),
                    ending(&replayed)
                )))
            }
        }
    }
}

/// Checks a program for races, and runs it on the options' machine and device.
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
        let inputs = Vec::from_iter(program.path.as_deref().into_iter().chain(request.input_path()));
        options.check_outputs(request.out.as_deref().as_slice(), &inputs)?;
        options.devices.check()?;
        request.out.iter().try_for_each(|out| files::check_folder(out))?;
        let launch = prepare(program, request, options.recipe.machine()?)?;
        let (mut device, status, details) = launch.run_on(&options.devices, request.out.is_some())?;
        status.map_err(|failure| explain(program, failure, details))?;

        let mut read = |address: u64, bytes: usize| {
            let mut buffer = vec![0; bytes];
            device.read(address, &mut buffer).map(|()| buffer)
        };
        let mut shown = Vec::new();
        for &(address, count) in &request.shown {
            let bits = Vec::from_iter(
                read(address, 4 * count)?.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)),
            );
            shown.push(Shown { address, values: bits.iter().copied().map(f32::from_bits).collect(), bits });
        }
        if let Some(out) = &request.out {
            let written = details.written_end.saturating_sub(WRITABLE_START) as usize;
            files::write(out, &read(WRITABLE_START, written.max(launch.input.len()))?)?;
        }
        Ok(Executed { instructions: program.instructions(), shown })
    })
}

fn prepare(program: &Program, request: &Exec, machine: Machine) -> Result<Launch> {
    let registers = request.registers()?;
    let limits = limits(&machine);
    request.check_shown(limits.dram)?;
    let mut code = encode_program(&program.code);
    if code.len() as u64 > WRITABLE_START {
        return Err(Error::refusal("the program does not fit below writable DRAM; use loops"));
    }
    check_races(&program.code, &machine, &limits).map_err(|refusal| program.refused(refusal))?;
    code.resize(WRITABLE_START as usize, 0);
    Ok(Launch {
        machine,
        dram: limits.dram,
        code: Arc::new(code),
        entry: Entry { address: 0, instructions: program.instructions() as u32 },
        registers,
        input: request.input_bytes(limits.dram.writable_bytes())?,
    })
}

fn explain(program: &Program, failure: DeviceError, details: RunDetails) -> Error {
    match (&failure, details.violation) {
        (DeviceError::Fault(fault), Some(source)) => {
            program.locate(ExplainedFault { index: fault.index, source }, Some(fault.index), None)
        }
        (&DeviceError::Unsupported(Unsupported { index, .. }), _) => {
            program.locate(failure, Some(index), None)
        }
        (DeviceError::Cancelled(_), _) => failure.into(),
        _ => program.locate(failure, None, None),
    }
}

impl fmt::Display for Executed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Checked and ran {} instructions", self.instructions)?;
        self.shown.iter().try_for_each(|shown| write!(out, "\n{:#x}: {:?}", shown.address, shown.values))
    }
}

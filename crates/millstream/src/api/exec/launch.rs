//! A hand-written program with all that it starts from, on the emulator and on other devices.

use std::sync::Arc;

use millstream_compiler::{check_races, place_waits};
use millstream_design_space::Kernel;
use millstream_emulator::Emulator;
use millstream_io::{ErrorKind, Failure};
use millstream_isa::{
    Arguments, Device, DeviceError, DramLayout, Entry, Machine, ReadOnlyDram, Unsupported, Violation,
    encode_program,
};

use super::Exec;
use super::inputs::{Packed, Write};
use crate::api::program::{WRITABLE_START, limits};
use crate::devices::Devices;
use crate::{Error, Program, Result};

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

pub(in crate::api) struct Launch {
    /// With any waits that were placed.
    pub(super) program: Program,
    machine: Machine,
    dram: DramLayout,
    code: ReadOnlyDram,
    registers: Arguments,
    pub(super) writes: Vec<Write>,
    pub(super) matrices: Vec<Packed>,
}

/// How a run ended.
type Status = std::result::Result<(), DeviceError>;

impl Launch {
    /// Checks the program for races, and reads its inputs.
    pub(in crate::api) fn new(program: &Program, request: &Exec, machine: Machine) -> Result<Self> {
        let registers = request.registers()?;
        let limits = limits(&machine);
        request.check_shown(&limits)?;
        let mut program = program.clone();
        if request.place_waits {
            place_waits(&mut program.code, &machine, &limits).map_err(|refusal| program.refused(refusal))?;
        }
        let mut code = encode_program(&program.code);
        if code.len() as u64 > WRITABLE_START {
            return Err(Error::refusal("the program does not fit below writable DRAM; use loops"));
        }
        check_races(&program.code, &machine, &limits).map_err(|refusal| program.refused(refusal))?;
        code.resize(WRITABLE_START as usize, 0);

        let mut writes =
            Vec::from_iter(request.input.as_ref().map(|input| input.write(limits.dram)).transpose()?);
        let mut matrices = Vec::new();
        for matrix in &request.matrices {
            let (packed, write) = matrix.pack(limits.dram, &writes)?;
            matrices.push(packed);
            writes.push(write);
        }
        Ok(Self { program, machine, dram: limits.dram, code: Arc::new(code), registers, writes, matrices })
    }

    fn run(&self, device: &mut dyn Device) -> Status {
        self.writes.iter().try_for_each(|(address, bytes)| device.write(*address, bytes))?;
        device.run(Entry { address: 0, instructions: self.program.instructions() as u32 }, &self.registers)
    }

    fn start_emulator(&self, devices: &Devices) -> Result<Emulator> {
        devices.start_emulator(&self.machine, self.code.clone(), self.dram.writable_bytes())
    }

    /// The emulator after the program has run to its end.
    pub(in crate::api) fn emulate(&self, devices: &Devices) -> Result<Emulator> {
        let mut emulator = self.start_emulator(devices)?;
        self.run(&mut emulator).map_err(|failure| self.explain(failure, emulator.last_run().violation))?;
        Ok(emulator)
    }

    /// The same for the chosen hardware, with the emulator beside it. Hardware tells neither why it faulted, nor how far
    /// it wrote, nor what its scratchpad holds. The emulator, whose bits are the same, does.
    pub(super) fn run_on_hardware(&self, devices: &Devices) -> Result<(Box<dyn Device>, Emulator)> {
        let mut device = devices.start(&self.machine, self.code.clone(), self.dram.writable_bytes())?;
        let status = match self.run(&mut *device) {
            Err(failure) if !matches!(failure, DeviceError::Fault(_)) => {
                return Err(self.explain(failure, None));
            }
            status => status,
        };
        let mut emulator = self.start_emulator(devices)?;
        match (status, self.run(&mut emulator)) {
            (Ok(()), Ok(())) => Ok((device, emulator)),
            (Err(DeviceError::Fault(fault)), Err(DeviceError::Fault(same))) if fault == same => {
                Err(self.explain(fault.into(), emulator.last_run().violation))
            }
            (_, Err(DeviceError::Cancelled(cancelled))) => Err(cancelled.into()),
            (status, replayed) => {
                let ending = |status: Status| {
                    status.map_or_else(|failure| failure.to_string(), |()| "it ran to its end".to_owned())
                };
                Err(Error::check_failed(format!(
                    "on the {}, {}; but on the emulator, {}",
                    devices.kind().name(),
                    ending(status),
                    ending(replayed)
                )))
            }
        }
    }

    fn explain(&self, failure: DeviceError, violation: Option<Violation>) -> Error {
        let program = &self.program;
        match (&failure, violation) {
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

    /// What the timing engines need of the run that the `emulator` has made. `None` if it read too many words to follow.
    pub(in crate::api) fn kernel(&self, emulator: &Emulator) -> Option<Kernel> {
        Some(Kernel {
            machine: self.machine.clone(),
            dram: self.dram,
            program: self.program.code.clone(),
            sections: self.program.named_instructions(),
            arguments: self.registers,
            words_read: emulator.words_read()?.to_vec(),
        })
    }
}

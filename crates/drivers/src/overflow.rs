//! A slow device that stops at the first operator whose results leave the range of f32.

use std::sync::Arc;

use millstream_emulator::Engine;
use millstream_image::{Image, Origin};
use millstream_io::{ErrorKind, Failure, check_cancelled};
use millstream_isa::operand::Space;
use millstream_isa::reference::MemoryView;
use millstream_isa::{Arguments, Device, DeviceError, Entry, Instruction, Op};

use crate::reference::Reference;

/// Above this, a norm's sum of squares over a row may overflow. Sound models stay below 2²⁰.
const LARGEST_PRODUCT: f32 = (1u64 << 56) as f32;

/// Where a program's values became too large.
#[derive(Debug, thiserror::Error)]
#[error("the activations overflow in {origin}")]
pub struct Overflow {
    /// The operator.
    pub origin: Origin,
}

impl Failure for Overflow {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Untrusted
    }
}

/// Runs an image's programs one instruction at a time, and fails with an [`Overflow`].
pub struct OverflowFinder {
    image: Arc<Image>,
    reference: Reference,
}

impl OverflowFinder {
    /// A device that holds the image.
    pub fn new(image: Arc<Image>, mut engine: Engine) -> Result<Self, DeviceError> {
        let manifest = image.manifest();
        let execute = Box::new(move |op: &Op, memory: &mut MemoryView| engine.execute(op, memory));
        let reference =
            Reference::new(&manifest.machine, image.dram(), manifest.dram.writable_bytes(), execute)?;
        Ok(Self { image, reference })
    }

    fn host_range(&mut self, address: u64, length: usize) -> Result<&mut [u8], DeviceError> {
        let outside = DeviceError::Range { address, bytes: length as u64, part: "writable" };
        self.reference.memories.bytes(Space::Dram, address, length).ok_or(outside)
    }
}

/// Masks and their maxima are minus infinity by design, so only products and reductions are watched.
fn is_overflow(op: &Op, result: f32) -> bool {
    match op {
        Op::MatMul(_) => result.is_nan() || result.abs() > LARGEST_PRODUCT,
        Op::Reduce(_) => result.is_nan() || result == f32::INFINITY,
        _ => false,
    }
}

impl Device for OverflowFinder {
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        self.host_range(address, bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), DeviceError> {
        bytes.copy_from_slice(self.host_range(address, bytes.len())?);
        Ok(())
    }

    fn run(&mut self, entry: Entry, arguments: &Arguments) -> Result<(), DeviceError> {
        let dram = self.image.dram();
        let code = entry.code((*dram).as_ref())?.as_chunks().0;
        let mut sequencer = self.reference.sequencer(entry, arguments);
        while let Some(index) = sequencer.advance() {
            check_cancelled()?;
            let written = self.reference.step(entry, index, &mut sequencer)?;
            let Ok(Instruction { op, .. }) = Instruction::decode(&code[index]) else { continue };
            for (space, address, length) in written {
                let bytes = self.reference.memories.bytes(space, address, length).unwrap_or_default();
                if bytes.as_chunks().0.iter().any(|&word| is_overflow(&op, f32::from_le_bytes(word))) {
                    let program =
                        self.image.manifest().programs.iter().find(|program| program.entry == entry);
                    let origin =
                        program.and_then(|program| program.origin(index)).cloned().unwrap_or_default();
                    return Err(DeviceError::specific(Overflow { origin }));
                }
            }
        }
        Ok(())
    }
}

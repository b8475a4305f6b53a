//! A network on a device.

use std::sync::Arc;

use millstream_image::{Call, Manifest, ProgramKind, Slot};
use millstream_isa::{Device, DeviceError};

use super::check_samples;
use crate::Result;
use crate::devices::Devices;

/// A compiled network on a device. It stays on the thread that loads it.
pub struct Runner {
    manifest: Manifest,
    device: Box<dyn Device>,
}

impl std::fmt::Debug for Runner {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Runner").field("inputs", &self.manifest.embeddings.width).finish_non_exhaustive()
    }
}

impl Runner {
    pub(super) fn new(devices: &Devices, manifest: Manifest, image: Vec<u8>) -> Result<Self> {
        Ok(Self { device: devices.load(&manifest, Arc::new(image))?, manifest })
    }

    /// Each sample's outputs. They have the same bits on every device and machine, and in any company.
    pub fn run(&mut self, samples: &[impl AsRef<[f32]>]) -> Result<Vec<Vec<f32>>> {
        check_samples(samples, self.manifest.embeddings.width)?;
        let program = |kind| self.manifest.program(kind).expect("every plan has both programs");
        let (lone, several) = (program(ProgramKind::Decode), program(ProgramKind::Prefill));
        let programs = [lone.clone(), several.clone()];
        let most = several.max_rows;
        let mut outputs = Vec::with_capacity(samples.len());
        for batch in samples.chunks(most) {
            let rows = batch.len();
            let program = &programs[usize::from(rows > 1)];
            let call = Call { position: 0, rows, logit_rows: rows, from: Slot::EMPTY, to: Slot::working(0) };
            self.write(batch).and_then(|()| self.device.run(program.entry, &program.registers(&call)))?;
            for row in 0..rows {
                outputs.push(self.read(row)?);
            }
        }
        Ok(outputs)
    }

    fn write(&mut self, batch: &[impl AsRef<[f32]>]) -> std::result::Result<(), DeviceError> {
        batch.iter().enumerate().try_for_each(|(row, sample)| {
            let bytes: Vec<u8> = sample.as_ref().iter().flat_map(|element| element.to_le_bytes()).collect();
            self.device.write(self.manifest.embeddings.row(row), &bytes)
        })
    }

    fn read(&mut self, row: usize) -> std::result::Result<Vec<f32>, DeviceError> {
        let mut bytes = vec![0; 4 * self.manifest.logits.width];
        self.device.read(self.manifest.logits.row(row), &mut bytes)?;
        Ok(bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)).collect())
    }
}

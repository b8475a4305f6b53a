//! A network on a device.

use std::sync::Arc;

use millstream_image::{Call, Manifest, ProgramKind, Slot};
use millstream_io::check_cancelled;
use millstream_isa::Device;

use super::check_samples;
use crate::{Options, Result};

/// A compiled network on a device. Its runs report to the observer of the options that it was loaded with.
pub struct Runner {
    loaded: Loaded,
    options: Options,
}

struct Loaded {
    manifest: Manifest,
    device: Box<dyn Device>,
}

const _: () = {
    const fn is_send<T: Send>() {}
    is_send::<Runner>();
};

impl std::fmt::Debug for Runner {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Runner")
            .field("inputs", &self.loaded.manifest.widths().embedding)
            .finish_non_exhaustive()
    }
}

impl Runner {
    pub(super) fn new(options: &Options, manifest: Manifest, read_only: Vec<u8>) -> Result<Self> {
        let device = options.run(|| options.devices.load(&manifest, Arc::new(read_only)))?;
        Ok(Self { loaded: Loaded { manifest, device }, options: options.clone() })
    }

    /// Each sample's outputs. They have the same bits on every device and machine, and in any company.
    pub fn run(&mut self, samples: &[impl AsRef<[f32]>]) -> Result<Vec<Vec<f32>>> {
        check_samples(samples, self.loaded.manifest.widths().embedding)?;
        self.options.run(|| self.loaded.run(samples))
    }
}

impl Loaded {
    fn run(&mut self, samples: &[impl AsRef<[f32]>]) -> Result<Vec<Vec<f32>>> {
        let program = |kind| self.manifest.program(kind).expect("every plan has both programs");
        let (lone, several) = (program(ProgramKind::Decode), program(ProgramKind::Prefill));
        let mut outputs = Vec::with_capacity(samples.len());
        for batch in samples.chunks(several.max_rows) {
            check_cancelled()?;
            let rows = batch.len();
            let program = if rows == 1 { lone } else { several };
            for (row, sample) in batch.iter().enumerate() {
                let bytes = Vec::from_iter(sample.as_ref().iter().flat_map(|element| element.to_le_bytes()));
                self.device.write(program.embeddings.row(row), &bytes)?;
            }
            let call = Call { position: 0, rows, logit_rows: rows, from: Slot::EMPTY, to: Slot::working(0) };
            self.device.run(program.entry, &program.registers(&call))?;
            let mut bytes = vec![0; 4 * program.logits.width];
            for row in 0..rows {
                self.device.read(program.logits.row(row), &mut bytes)?;
                outputs.push(bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)).collect());
            }
        }
        Ok(outputs)
    }
}

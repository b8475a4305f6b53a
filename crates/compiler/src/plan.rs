//! A compiled model, before any weight has been read.

use std::collections::HashMap;
use std::io::{Read, Write};

use millstream_graph::{Model, Weights};
use millstream_image::{Manifest, ProgramKind};
use millstream_io::check_cancelled;
use millstream_isa::{Format, Instruction, encode_program};
use millstream_quantize::{Band, Fitted};

use crate::PackError;
use crate::contents::count_rounded;
use crate::ir::Constant;

/// Programs, and what belongs where in the read-only part of DRAM.
pub struct Plan {
    /// What a host needs.
    pub manifest: Manifest,
    /// The model in canonical order, whose banks the constants name.
    pub(crate) model: Model,
    /// In the order of the manifest's programs, which is that of their addresses.
    pub(crate) programs: Vec<Vec<Instruction>>,
    /// In the order of their addresses, all before the programs.
    pub(crate) constants: Vec<(u64, Constant)>,
}

impl Plan {
    /// The instructions of a program, if it was compiled.
    pub fn instructions(&self, kind: ProgramKind) -> Option<&[Instruction]> {
        let found = self.manifest.programs.iter().position(|program| program.kind == kind)?;
        Some(&self.programs[found])
    }

    /// Writes the whole read-only part of DRAM. Unless they are `fitted`, matrices are rounded, a few megabytes at a time.
    ///
    /// If any matrix is `mxfp4`, gives how many of the rows of those differ from `weights`.
    pub fn write_image(
        &self,
        weights: &dyn Weights,
        fitted: Option<&dyn Fitted>,
        out: &mut dyn Write,
    ) -> Result<Option<usize>, PackError> {
        let mut out = Counting { out, written: 0 };
        let bands: HashMap<u64, Band> = fitted.iter().flat_map(|_| self.fitted_bands()).collect();
        let mut rounded_rows = None;
        for (address, constant) in &self.constants {
            out.pad_to(*address)?;
            check_cancelled().map_err(millstream_graph::Error::from)?;
            let write = |out: &mut dyn Write| match fitted.zip(bands.get(address)) {
                Some((fitted, band)) => Ok(out.write_all(&fitted.tiles(band)?)?),
                None => constant.write(&self.model, self.manifest.context, weights, fitted, out),
            };
            if let Constant::Matrices(bank, rows, format @ Format::Mxfp4) = constant {
                let mut tiles = Vec::new();
                write(&mut tiles)?;
                *rounded_rows.get_or_insert(0) +=
                    count_rounded(&self.model[*bank], rows, *format, weights, &tiles)?;
                out.write_all(&tiles)?;
            } else {
                write(&mut out)?;
            }
        }
        for (info, program) in self.manifest.programs.iter().zip(&self.programs) {
            out.pad_to(info.entry.address)?;
            out.write_all(&encode_program(program))?;
        }
        out.pad_to(self.manifest.dram.read_only_bytes)?;
        Ok(rounded_rows)
    }
}

struct Counting<'a> {
    out: &'a mut dyn Write,
    written: u64,
}

impl Counting<'_> {
    fn pad_to(&mut self, address: u64) -> std::io::Result<()> {
        std::io::copy(&mut std::io::repeat(0).take(address - self.written), self).map(drop)
    }
}

impl Write for Counting<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.out.write(bytes).inspect(|&count| self.written += count as u64)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.out.flush()
    }
}

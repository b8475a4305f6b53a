//! Everything that an image says of itself.

use std::ops::Range;

use millstream_isa::{ARGUMENTS, INSTRUCTION_BYTES};

use crate::{Buffer, Embedding, MAX_CHUNK, MAX_CONTEXT, Manifest, ProgramInfo, ProgramKind, Provenance};

/// Everything that an image says of itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    /// How to drive the model.
    pub manifest: Manifest,
    /// The oldest version of the instruction set that has everything in its programs.
    pub isa_version: u32,
    /// The table that the host looks tokens up in.
    pub embedding: Embedding,
    /// The name and length of each of the tokenizer's and the template's files.
    pub text_files: Vec<(String, u64)>,
    /// What it was made from.
    pub provenance: Provenance,
}

impl Description {
    /// The lengths of the sections that follow it: DRAM, the embedding table, then each text file.
    pub(crate) fn section_lengths(&self) -> impl Iterator<Item = u64> {
        let text_files = self.text_files.iter().map(|(_, length)| *length);
        [self.manifest.dram.read_only_bytes, self.embedding.bytes()].into_iter().chain(text_files)
    }

    /// Whether the host can follow the manifest safely. The device checks the rest.
    pub(crate) fn is_consistent(&self) -> bool {
        let manifest = &self.manifest;
        let dram = manifest.dram;
        let is_writable = |address: u64, bytes: u64| {
            address >= dram.read_only_bytes && address.saturating_add(bytes) <= dram.total_bytes
        };
        let holds = |buffer: &Buffer, rows: usize| {
            (1..=buffer.stride as usize / 4).contains(&buffer.width)
                && is_writable(buffer.address, rows as u64 * u64::from(buffer.stride))
        };
        let is_callable = |program: &ProgramInfo| {
            (1..=MAX_CHUNK).contains(&program.max_rows)
                && program.arguments.len() <= ARGUMENTS
                && code_range(program).end as u64 <= dram.read_only_bytes
                && holds(&program.embeddings, program.max_rows)
                && holds(&program.logits, program.logit_rows())
                && program.embeddings.width == self.embedding.cols
                && program.logits.width == self.embedding.rows
        };
        let required = [ProgramKind::Decode, ProgramKind::Prefill, ProgramKind::Verify];
        let most_rows = manifest.programs.iter().map(|program| program.max_rows).max().unwrap_or(0);
        manifest.misfit(&manifest.machine).is_none()
            && dram.read_only_bytes <= dram.total_bytes
            && (1..=MAX_CONTEXT).contains(&manifest.context)
            && required.iter().all(|&kind| manifest.program(kind).is_some())
            && manifest.programs.iter().all(is_callable)
            && manifest.routes.iter().all(|routes| holds(&routes.weights, most_rows))
            && manifest.rings.iter().all(|ring| is_writable(ring.address, ring.bytes))
    }
}

/// Where a program's instructions are in DRAM.
pub(crate) fn code_range(program: &ProgramInfo) -> Range<usize> {
    let start = program.entry.address as usize;
    start..start.saturating_add(program.entry.instructions as usize * INSTRUCTION_BYTES)
}

//! The image file: everything that a host and a device need to run a model. `docs/formats.md` has its layout.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;
use millstream_io::files;
use millstream_isa::{INSTRUCTION_BYTES, ISA_VERSION, Instruction, decode_program};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::error::Result;
use crate::{Buffer, Embedding, Error, Manifest, ProgramInfo, ProgramKind, Provenance};

/// The version of the file format that this release writes.
pub(crate) const IMAGE_VERSION: u32 = 1;

pub(crate) const MAGIC: &[u8; 8] = b"MILLSTRM";
pub(crate) const HEADER_BYTES: usize = 32;
pub(crate) const CHECKSUM_BYTES: usize = 16;
/// DRAM starts on a page of the file, so that its lines are aligned in a mapping.
const PAGE_BYTES: u64 = 4096;
const REMEDY: &str = "compile the image again";

/// The JSON after the header. The sections follow it in this order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    /// How to drive the model.
    pub manifest: Manifest,
    /// The table that the host looks tokens up in.
    pub embedding: Embedding,
    /// The name and length of each of the tokenizer's and the template's files.
    pub text_files: Vec<(String, u64)>,
    /// What it was made from.
    #[serde(flatten)]
    pub provenance: Provenance,
}

impl Description {
    /// Where each section ends, the metadata first. The sums saturate, and so then match no file's length.
    pub(crate) fn section_ends(&self, metadata_bytes: u64) -> Vec<u64> {
        let lengths = [self.manifest.dram.read_only_bytes, self.embedding.bytes()];
        let mut ends = vec![(HEADER_BYTES as u64 + metadata_bytes).next_multiple_of(PAGE_BYTES)];
        for length in lengths.into_iter().chain(self.text_files.iter().map(|(_, length)| *length)) {
            ends.push(ends[ends.len() - 1].saturating_add(length));
        }
        ends
    }

    /// Whether the host can follow the manifest safely. The device checks the rest.
    fn is_consistent(&self) -> bool {
        let Manifest { machine, dram, embeddings, logits, routes, rings, programs, context, .. } =
            &self.manifest;
        let writable = |address: u64, bytes: u64| {
            address >= dram.read_only_bytes && address.saturating_add(bytes) <= dram.total_bytes
        };
        let rows = programs.iter().map(|program| program.max_rows).max().unwrap_or(0);
        let fits = |buffer: &Buffer| {
            (1..=buffer.stride as usize / 4).contains(&buffer.width)
                && writable(buffer.address, rows as u64 * u64::from(buffer.stride))
        };
        let runs = |program: &ProgramInfo| {
            program.max_rows > 0 && code_range(program).end as u64 <= dram.read_only_bytes
        };
        machine.validate().is_ok()
            && (dram.read_only_bytes..=machine.memory.bytes).contains(&dram.total_bytes)
            && (1..=crate::MAX_CONTEXT).contains(context)
            && rows <= crate::MAX_CHUNK
            && [ProgramKind::Decode, ProgramKind::Prefill, ProgramKind::Verify]
                .iter()
                .all(|&kind| self.manifest.program(kind).is_some())
            && programs.iter().all(runs)
            && [embeddings, logits].into_iter().chain(routes.iter().map(|routes| &routes.weights)).all(fits)
            && rings.iter().all(|ring| writable(ring.address, ring.bytes))
            && (logits.width, embeddings.width) == (self.embedding.rows, self.embedding.cols)
    }
}

fn code_range(program: &ProgramInfo) -> Range<usize> {
    let start = program.entry.address as usize;
    start..start.saturating_add(program.entry.instructions as usize * INSTRUCTION_BYTES)
}

/// A compiled model, mapped from its file.
pub struct Image {
    file: Arc<Mmap>,
    contents: Description,
    /// DRAM, the embedding table, then each text file.
    sections: Vec<Range<usize>>,
}

/// A part of a mapped file that keeps the mapping alive.
struct Section(Arc<Mmap>, Range<usize>);

impl AsRef<[u8]> for Section {
    fn as_ref(&self) -> &[u8] {
        &self.0[self.1.clone()]
    }
}

impl Image {
    /// Whether a file claims to be an image.
    pub fn is_image(path: &Path) -> bool {
        files::starts_with(path, MAGIC)
    }

    /// Maps an image and checks all of it against its checksum.
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(millstream_io::Error::io("read", path))?;
        // SAFETY: Millstream replaces images by renaming and never changes one in place.
        let file = unsafe { Mmap::map(&file) }.map_err(millstream_io::Error::io("map", path))?;
        #[cfg(target_os = "linux")]
        let _ = file.advise(memmap2::Advice::HugePage);
        Self::mapped(file, path)
    }

    /// The image that is in this memory. Errors call it `path`.
    pub fn mapped(file: Mmap, path: &Path) -> Result<Self> {
        let (contents, ends) = parse(&file).map_err(|problem| Error::file(path, problem))?;
        let sections = ends.windows(2).map(|pair| pair[0] as usize..pair[1] as usize).collect();
        Ok(Self { file: Arc::new(file), contents, sections })
    }

    /// How to drive the model.
    pub fn manifest(&self) -> &Manifest {
        &self.contents.manifest
    }

    /// What it was made from.
    pub fn provenance(&self) -> &Provenance {
        &self.contents.provenance
    }

    /// Tells images apart.
    pub fn checksum(&self) -> &[u8] {
        &self.file[self.file.len() - CHECKSUM_BYTES..]
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        &self.file
    }

    /// The read-only part of the device's DRAM.
    pub fn dram(&self) -> Arc<dyn AsRef<[u8]> + Send + Sync> {
        Arc::new(Section(Arc::clone(&self.file), self.sections[0].clone()))
    }

    /// The instructions of one of its programs.
    pub fn instructions(&self, program: &ProgramInfo) -> Result<Vec<Instruction>> {
        let code = &self.file[self.sections[0].clone()][code_range(program)];
        Ok(decode_program(code).map_err(millstream_isa::DeviceError::from)?)
    }

    /// The checkpoint's tokenizer, template and generation settings.
    pub fn text_files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let files = self.contents.text_files.iter().zip(&self.sections[2..]);
        files.map(|((name, _), range)| (name.as_str(), &self.file[range.clone()]))
    }

    /// The number of token ids.
    pub fn vocabulary(&self) -> usize {
        self.contents.embedding.rows
    }

    /// Writes the embedding of a token, which must be in the vocabulary, as little-endian f32.
    pub fn embed(&self, id: u32, out: &mut [u8]) {
        self.contents.embedding.look_up(&self.file[self.sections[1].clone()], id as usize, out);
    }
}

/// The contents, and where each section ends.
fn parse(file: &[u8]) -> std::result::Result<(Description, Vec<u64>), String> {
    if !file.starts_with(MAGIC) {
        return Err("this is not a Millstream image; make one with `millstream compile -o`".to_owned());
    }
    if file.len() < HEADER_BYTES + CHECKSUM_BYTES {
        return Err(format!("the image is truncated at {} bytes; {REMEDY}", file.len()));
    }
    let number =
        |at: Range<usize>| file[at].iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte));
    for (what, found, known) in
        [("format", number(8..12), IMAGE_VERSION), ("instruction set", number(12..16), ISA_VERSION)]
    {
        if found != u64::from(known) {
            return Err(format!(
                "the image's {what} is version {found}, but this Millstream has {known}; upgrade it or {REMEDY}"
            ));
        }
    }
    if number(16..24) != file.len() as u64 {
        return Err(format!(
            "the image is truncated or damaged: it has {} of {} bytes; {REMEDY}",
            file.len(),
            number(16..24)
        ));
    }
    let (body, checksum) = file.split_at(file.len() - CHECKSUM_BYTES);
    if xxh3_128(body).to_le_bytes() != checksum {
        return Err(format!("the image is damaged: its checksum does not match; {REMEDY}"));
    }
    let metadata = body[HEADER_BYTES..].get(..number(24..32) as usize).unwrap_or_default();
    let contents: Description = serde_json::from_slice(metadata)
        .map_err(|error| format!("the image's description is damaged ({error}); {REMEDY}"))?;
    let ends = contents.section_ends(metadata.len() as u64);
    if ends.last() != Some(&(body.len() as u64)) || !contents.is_consistent() {
        return Err(format!("the image's description contradicts itself; {REMEDY}"));
    }
    Ok((contents, ends))
}

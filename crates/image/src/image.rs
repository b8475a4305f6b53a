//! An open image: everything that a host and a device need to run a model.

use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use millstream_io::files::{self, Mapped};
use millstream_isa::{Instruction, Machine, decode_program};

use crate::description::code_range;
use crate::error::Result;
use crate::layout::{self, CHECKSUM_BYTES, MAGIC};
use crate::{Description, Error, Manifest, Misfit, ProgramInfo, Provenance, Writer};

/// A compiled model, mapped from its file.
pub struct Image {
    file: Arc<Mapped>,
    description: Description,
    /// DRAM, the embedding table, then each text file.
    sections: Vec<Range<usize>>,
    /// Whether the description has another machine than the file.
    is_retargeted: bool,
}

/// A part of a mapped file that keeps the mapping alive.
struct Section(Arc<Mapped>, Range<usize>);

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

    /// Maps an image of any version, and checks all of it against its checksum.
    pub fn open(path: &Path) -> Result<Self> {
        let file = Mapped::open_locked(path)?;
        file.prefer_huge_pages();
        Self::mapped(file, path)
    }

    /// The image that is in this memory. Errors call it `path`.
    pub fn mapped(file: Mapped, path: &Path) -> Result<Self> {
        let parsed = layout::parse(&file);
        file.check()?;
        let (description, sections) =
            parsed.map_err(|source| Error::Flawed { path: path.to_owned(), source })?;
        Ok(Self { file: Arc::new(file), description, sections, is_retargeted: false })
    }

    /// The same image on another machine, if that holds it.
    pub fn retarget(mut self, machine: &Machine) -> std::result::Result<Self, Misfit> {
        let manifest = &mut self.description.manifest;
        if let Some(misfit) = manifest.misfit(machine) {
            return Err(misfit);
        }
        self.is_retargeted |= manifest.machine != *machine;
        manifest.machine = machine.clone();
        Ok(self)
    }

    /// Fails if the file has been changed since it was opened. Whatever was computed from it is then worthless.
    pub fn check_unchanged(&self) -> std::result::Result<(), millstream_io::Error> {
        self.file.check()
    }

    /// Saves a copy, which has the same bytes unless the image has been given another machine.
    pub fn save(&self, path: &Path) -> std::result::Result<(), millstream_io::Error> {
        files::write_with(path, |out| {
            let written = self.write(out);
            self.check_unchanged()?;
            written.map_err(millstream_io::Error::io("write", path))
        })
    }

    fn write(&self, out: &mut dyn Write) -> std::io::Result<()> {
        if !self.is_retargeted {
            return out.write_all(&self.file);
        }
        let mut out = Writer::new(out, &self.description)?;
        self.sections.iter().try_for_each(|section| out.write_all(&self.file[section.clone()]))?;
        out.finish()
    }

    /// How to drive the model.
    pub fn manifest(&self) -> &Manifest {
        &self.description.manifest
    }

    /// The oldest version of the instruction set that has everything in its programs.
    pub fn isa_version(&self) -> u32 {
        self.description.isa_version
    }

    /// What it was made from.
    pub fn provenance(&self) -> &Provenance {
        &self.description.provenance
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
        let files = self.description.text_files.iter().zip(&self.sections[2..]);
        files.map(|((name, _), range)| (name.as_str(), &self.file[range.clone()]))
    }

    /// The number of token ids.
    pub fn vocabulary(&self) -> usize {
        self.description.embedding.rows
    }

    /// Writes the embedding of a token, which must be in the vocabulary, as little-endian f32.
    pub fn embed(&self, id: u32, out: &mut [u8]) {
        self.description.embedding.look_up(&self.file[self.sections[1].clone()], id as usize, out);
    }
}

//! Writes an image in one sequential pass.

use std::io::{self, Write};

use millstream_isa::ISA_VERSION;
use xxhash_rust::xxh3::Xxh3;

use crate::Description;
use crate::image::{CHECKSUM_BYTES, HEADER_BYTES, IMAGE_VERSION, MAGIC};

/// Takes an image's sections in order: DRAM, the embedding table, then each text file.
pub struct Writer<W> {
    out: W,
    hash: Xxh3,
}

impl Description {
    /// The length of the whole file.
    pub fn file_bytes(&self) -> u64 {
        self.section_ends(self.json().len() as u64).last().map_or(0, |end| end + CHECKSUM_BYTES as u64)
    }

    fn json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a description has only strings for keys")
    }
}

impl<W: Write> Writer<W> {
    /// Writes the header and the description.
    pub fn new(out: W, description: &Description) -> io::Result<Self> {
        let json = description.json();
        let mut start = MAGIC.to_vec();
        start.extend(IMAGE_VERSION.to_le_bytes());
        start.extend(ISA_VERSION.to_le_bytes());
        start.extend(description.file_bytes().to_le_bytes());
        start.extend((json.len() as u64).to_le_bytes());
        debug_assert_eq!(start.len(), HEADER_BYTES);
        start.extend(&json);
        start.resize(description.section_ends(json.len() as u64)[0] as usize, 0);
        let mut writer = Self { out, hash: Xxh3::new() };
        writer.write_all(&start).map(|()| writer)
    }

    /// Writes the checksum.
    pub fn finish(mut self) -> io::Result<()> {
        self.out.write_all(&self.hash.digest128().to_le_bytes())
    }
}

impl<W: Write> Write for Writer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes).inspect(|&count| self.hash.update(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

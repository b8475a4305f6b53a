//! Writes an image in one sequential pass.

use std::io::{self, Write};

use xxhash_rust::xxh3::Xxh3;

use crate::{Description, layout};

/// Takes an image's sections in order: DRAM, the embedding table, then each text file.
pub struct Writer<W> {
    out: W,
    hash: Xxh3,
}

impl Description {
    /// The length of the whole file.
    pub fn file_bytes(&self) -> u64 {
        layout::opening(self).1
    }
}

impl<W: Write> Writer<W> {
    /// Writes the header and the description.
    pub fn new(out: W, description: &Description) -> io::Result<Self> {
        let mut writer = Self { out, hash: Xxh3::new() };
        writer.write_all(&layout::opening(description).0).map(|()| writer)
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

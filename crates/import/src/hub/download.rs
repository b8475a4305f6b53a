//! Downloads one file. It grows under a temporary name, and takes its own only once it is checked.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use ring::digest::{Context, SHA256};

use crate::hub::cache::{RepoCache, create_parent};
use crate::hub::checkpoint::is_weights;
use crate::hub::client::{Client, RemoteFile};
use crate::hub::error::{Error, at, bad_reply};
use crate::hub::limits;
use crate::hub::name::is_sha256;
use crate::hub::progress::{Progress, note};

const BUFFER_BYTES: usize = 256 << 10;

pub(crate) fn download(
    client: &Client,
    cache: &RepoCache,
    file: &RemoteFile,
    quiet: bool,
) -> Result<(), Error> {
    let _lock = cache.lock(&file.etag, || {
        note(format_args!("Waiting for another process that is downloading {}", file.name));
    })?;
    let blob = cache.blob(&file.etag);
    if !blob.is_file() && !cache.has(&file.commit, file.name) {
        create_parent(&blob)?;
        let path = cache.blob(&format!("{}.incomplete", file.etag));
        let mut options = File::options();
        let output =
            options.create(true).truncate(false).read(true).write(true).open(&path).map_err(at(&path))?;
        let result = Download { client, file, path: &path, output, quiet }.run();
        if matches!(result, Err(Error::BadReply { .. })) {
            let _ = fs::remove_file(&path);
        }
        result?;
        fs::rename(&path, &blob).map_err(at(&blob))?;
    }
    cache.link(&file.commit, file.name, &file.etag)
}

struct Download<'a> {
    client: &'a Client<'a>,
    file: &'a RemoteFile<'a>,
    path: &'a Path,
    output: File,
    quiet: bool,
}

impl Download<'_> {
    fn run(mut self) -> Result<(), Error> {
        if self.file.size.is_some_and(|size| size > self.byte_limit()) {
            return Err(self.too_long());
        }
        let inherited = self.resume_offset()? > 0;
        self.transfer_with_retries()?;
        if !self.hash_matches()? {
            // What an earlier run left may be the damaged part.
            if inherited {
                self.truncate(0)?;
                return self.run();
            }
            return Err(bad_reply(self.file.name, "its SHA-256 is not the one that the hub announced"));
        }
        self.output.sync_all().map_err(at(self.path))
    }

    fn transfer_with_retries(&mut self) -> Result<(), Error> {
        let mut furthest = self.resume_offset()?;
        let mut failures = 0;
        loop {
            let error = match self.transfer() {
                Err(error @ Error::Unreachable { .. }) => error,
                other => return other,
            };
            let reached = self.resume_offset()?;
            failures += u32::from(reached <= furthest);
            furthest = furthest.max(reached);
            if failures == limits::DOWNLOAD_TRIES {
                return Err(error);
            }
        }
    }

    fn transfer(&mut self) -> Result<(), Error> {
        let RemoteFile { name, size, .. } = *self.file;
        let offset = self.resume_offset()?;
        if offset > 0 && Some(offset) == size {
            return Ok(());
        }
        let (mut written, body) = self.client.open(self.file, offset)?;
        self.truncate(written)?;
        let mut progress = Progress::start(name, written, size, self.quiet);
        let mut body = body.into_reader();
        let mut buffer = vec![0; BUFFER_BYTES];
        loop {
            let count = body.read(&mut buffer).map_err(|cause| self.client.unreachable(name, cause))?;
            if count == 0 {
                break;
            }
            written += count as u64;
            if written > self.byte_limit() {
                return Err(self.too_long());
            }
            self.output.write_all(&buffer[..count]).map_err(at(self.path))?;
            progress.advance_to(written);
        }
        match size {
            Some(size) if written < size => {
                Err(self.client.unreachable(name, format!("it ended after {written} of {size} bytes")))
            }
            _ => Ok(()),
        }
    }

    /// Only a file with a hash resumes: nothing else could show that its earlier part is sound.
    fn resume_offset(&self) -> Result<u64, Error> {
        let length = self.output.metadata().map_err(at(self.path))?.len();
        let resumable = is_sha256(&self.file.etag) && self.file.size.is_some_and(|size| length <= size);
        Ok(if resumable { length } else { 0 })
    }

    fn truncate(&mut self, length: u64) -> Result<(), Error> {
        self.output.set_len(length).map_err(at(self.path))?;
        self.output.seek(SeekFrom::Start(length)).map(drop).map_err(at(self.path))
    }

    fn byte_limit(&self) -> u64 {
        let announced = self.file.size.unwrap_or(u64::MAX);
        if is_weights(self.file.name) { announced } else { announced.min(limits::SMALL_FILE_BYTES) }
    }

    fn too_long(&self) -> Error {
        bad_reply(
            self.file.name,
            format!("it is longer than the {} bytes that it may have", self.byte_limit()),
        )
    }

    /// True also when the hub gave no hash.
    fn hash_matches(&mut self) -> Result<bool, Error> {
        if !is_sha256(&self.file.etag) {
            return Ok(true);
        }
        self.output.rewind().map_err(at(self.path))?;
        let mut hash = Context::new(&SHA256);
        let mut buffer = vec![0; BUFFER_BYTES];
        loop {
            match self.output.read(&mut buffer).map_err(at(self.path))? {
                0 => break,
                count => hash.update(&buffer[..count]),
            }
        }
        let hex: String = hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(hex == self.file.etag)
    }
}

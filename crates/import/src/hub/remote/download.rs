//! Downloads one file. It grows under a temporary name, and takes its own only once it is checked.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use millstream_io::{Progress, check_cancelled, note};
use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};

use super::client::{Client, RemoteFile};
use super::store::{at, create_parent};
use super::{bad_reply, limits};
use crate::gguf::parts::has_extension;
use crate::hub::Error;
use crate::hub::cache::{Condition, RepoCache};
use crate::hub::files::is_safetensors;
use crate::hub::name::{is_commit, is_sha256};

const BUFFER_BYTES: usize = 256 << 10;

/// Puts a file in its snapshot. What the cache has of it is kept only if it can be shown to be right.
pub(super) fn install(client: &Client, cache: &RepoCache, file: &RemoteFile) -> Result<(), Error> {
    let _lock = cache.lock(&file.etag, || {
        note(format_args!("Waiting for another process that is downloading {}", file.name));
    })?;
    let entry = cache.snapshot(&file.commit).join(file.name);
    let has_its_size = |path: &Path| path.metadata().is_ok_and(|found| Some(found.len()) == file.size);
    // Another process may have finished it, and Python copies a file where it cannot link.
    if cache.condition(&file.commit, file.name) == Condition::Sound
        || (!entry.is_symlink() && has_its_size(&entry))
    {
        return Ok(());
    }
    let blob = cache.blob(&file.etag);
    let is_right = match is_sha256(&file.etag) {
        true => {
            blob.is_file()
                && (file.size.is_none() || has_its_size(&blob))
                && hash_matches(client, file, &blob)?
        }
        // Deleting the link is how a user asks for a file again.
        false => entry.is_symlink() && has_its_size(&blob),
    };
    if !is_right {
        download(client, file, &cache.blob(&format!("{}.incomplete", file.etag)), &blob)?;
    }
    cache.link(&file.commit, file.name, &file.etag)
}

fn download(client: &Client, file: &RemoteFile, partial: &Path, blob: &Path) -> Result<(), Error> {
    create_parent(partial)?;
    let output =
        File::options().create(true).truncate(false).write(true).open(partial).map_err(at(partial))?;
    let result = Download { client, file, path: partial, output }.run();
    if matches!(result, Err(Error::BadReply { .. })) {
        let _ = fs::remove_file(partial);
    }
    result?;
    fs::rename(partial, blob).map_err(at(blob))
}

struct Download<'a> {
    client: &'a Client<'a>,
    file: &'a RemoteFile<'a>,
    path: &'a Path,
    output: File,
}

impl Download<'_> {
    fn run(mut self) -> Result<(), Error> {
        if self.file.size.is_some_and(|size| size > self.byte_limit()) {
            return Err(self.too_long());
        }
        let inherited = self.resume_offset()? > 0;
        self.transfer_with_retries()?;
        if is_sha256(&self.file.etag) && !hash_matches(self.client, self.file, self.path)? {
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
            if failures == limits::CONNECTION_TRIES {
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
        let (mut written, body) = self.client.open(self.file, offset, None)?;
        self.truncate(written)?;
        let size = size.or_else(|| body.content_length()?.checked_add(written));
        if !self.client.settings.quiet {
            let verb = if written == 0 { "Downloading" } else { "Resuming" };
            note(format_args!(
                "{verb} {name}{}",
                size.map_or(String::new(), |size| format!(" ({})", rounded(size)))
            ));
        }
        let mut progress =
            progress(self.client, "Downloading", name, size.unwrap_or(0).saturating_sub(written));
        let mut body = body.into_reader();
        let mut buffer = vec![0; BUFFER_BYTES];
        loop {
            check_cancelled()?;
            let count = body.read(&mut buffer).map_err(|cause| self.client.unreachable(name, cause))?;
            if count == 0 {
                break;
            }
            written += count as u64;
            if written > self.byte_limit() {
                return Err(self.too_long());
            }
            self.output.write_all(&buffer[..count]).map_err(at(self.path))?;
            progress.advance(count as u64);
        }
        match size {
            Some(size) if written < size => {
                let cause = io::Error::other(format!("it ended after {written} of {size} bytes"));
                Err(self.client.unreachable(name, cause))
            }
            _ => Ok(()),
        }
    }

    /// Only a file with a hash resumes: nothing else could show that its earlier part is sound.
    fn resume_offset(&self) -> Result<u64, Error> {
        let length = self.output.metadata().map_err(at(self.path))?.len();
        let resumable = is_sha256(&self.file.etag) && self.file.size.is_none_or(|size| length <= size);
        Ok(if resumable { length } else { 0 })
    }

    fn truncate(&mut self, length: u64) -> Result<(), Error> {
        self.output.set_len(length).map_err(at(self.path))?;
        self.output.seek(SeekFrom::Start(length)).map(drop).map_err(at(self.path))
    }

    fn byte_limit(&self) -> u64 {
        let announced = self.file.size.unwrap_or(u64::MAX);
        let is_weights = is_safetensors(self.file.name) || has_extension(self.file.name);
        if is_weights { announced } else { announced.min(limits::SMALL_FILE_BYTES) }
    }

    fn too_long(&self) -> Error {
        bad_reply(
            self.file.name,
            format!("it is longer than the {} bytes that it may have", self.byte_limit()),
        )
    }
}

/// Whether a file's SHA-256 is the hub's ETag.
fn hash_matches(client: &Client, file: &RemoteFile, path: &Path) -> Result<bool, Error> {
    let mut input = File::open(path).map_err(at(path))?;
    let mut progress = progress(client, "Checking", file.name, input.metadata().map_err(at(path))?.len());
    let mut hash = Context::new(&SHA256);
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        check_cancelled()?;
        let count = input.read(&mut buffer).map_err(at(path))?;
        if count == 0 {
            break;
        }
        hash.update(&buffer[..count]);
        progress.advance(count as u64);
    }
    Ok(hex(hash) == file.etag)
}

/// Whether a small file links to a blob that is named for other contents: by their SHA-256, or else as Git names them.
pub(in crate::hub) fn contradicts_its_etag(link: &Path) -> bool {
    let compare = || {
        let blob = link.read_link().ok()?;
        let etag = blob.file_name()?.to_str().filter(|etag| is_sha256(etag) || is_commit(etag))?;
        let contents = millstream_io::files::read(link, limits::SMALL_FILE_BYTES).ok()?;
        let mut hash = Context::new(if is_sha256(etag) { &SHA256 } else { &SHA1_FOR_LEGACY_USE_ONLY });
        if !is_sha256(etag) {
            hash.update(format!("blob {}\0", contents.len()).as_bytes());
        }
        hash.update(&contents);
        Some(hex(hash) != etag)
    };
    compare().unwrap_or(false)
}

fn hex(hash: Context) -> String {
    hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn progress(client: &Client, verb: &str, file: &str, bytes: u64) -> Progress {
    let name = if client.settings.quiet { String::new() } else { format!("{verb} {file}") };
    Progress::new(&name, bytes)
}

fn rounded(bytes: u64) -> String {
    let unit = [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")].into_iter().find(|&(size, _)| bytes as f64 >= size);
    unit.map_or(format!("{bytes} B"), |(size, name)| format!("{:.2} {name}", bytes as f64 / size))
}

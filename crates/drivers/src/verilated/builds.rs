//! The cache of Verilated tops. An entry is `NAME.so`, and takes that name only when it is whole and loads.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use millstream_isa::DeviceError;
use xxhash_rust::xxh3::Xxh3;

use crate::verilated::Sources;
use crate::verilated::simulation::{Pins, check_library};
use crate::verilated::verilator::{self, FLAGS, cannot_write};

const HARNESS: &str = include_str!("harness.cpp");

/// A build of the core, or of the board top, in a cache folder. It may not have been made yet.
pub struct Build {
    sources: Sources,
    top: &'static str,
    shim: String,
    traced: bool,
    cache: PathBuf,
    name: String,
}

impl Build {
    /// A `traced` build can dump waveforms, and is slower.
    pub(crate) fn new<P: Pins>(sources: Sources, traced: bool, cache: &Path) -> Self {
        let (mut hash, shim) = (Xxh3::new(), [HARNESS, P::SHIM].join("\n"));
        let texts = sources.files.iter().map(|file| file.text.as_str());
        for text in texts.chain(FLAGS.iter().copied()).chain([shim.as_str(), std::env::consts::ARCH]) {
            hash.update(text.as_bytes());
            hash.update(&[0]);
        }
        let name = format!("{}-{:032x}{}", P::TOP, hash.digest128(), if traced { "-traced" } else { "" });
        Self { sources, top: P::TOP, shim, traced, cache: cache.to_owned(), name }
    }

    /// Whether it is in the cache. If not, the first use takes a minute or so.
    pub fn is_made(&self) -> bool {
        self.path("so").is_file()
    }

    /// The library, made now unless it is there. Processes that want the same one take turns.
    pub fn make(&self) -> Result<PathBuf, DeviceError> {
        self.make_with(|folder| verilator::compile(&self.sources, self.top, &self.shim, self.traced, folder))
    }

    fn path(&self, extension: &str) -> PathBuf {
        self.cache.join(&self.name).with_extension(extension)
    }

    fn make_with(
        &self,
        compile: impl FnOnce(&Path) -> Result<PathBuf, DeviceError>,
    ) -> Result<PathBuf, DeviceError> {
        let (library, failed) = (self.path("so"), cannot_write(&self.cache));
        if self.is_made() {
            return Ok(library);
        }
        fs::create_dir_all(&self.cache).map_err(failed)?;
        let lock = File::create(self.path("lock")).map_err(failed)?;
        lock.lock().map_err(failed)?;
        if self.is_made() {
            return Ok(library);
        }
        // The compilers of a killed build may still be writing, so each build has a new folder, and the old ones
        // need not go at the first try.
        let prefix = format!("{}.work-", self.name);
        for entry in self.cache.read_dir().map_err(failed)?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(&prefix) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        let folder_in = |parent: &Path| {
            tempfile::Builder::new().prefix(&prefix).tempdir_in(parent).map_err(cannot_write(parent))
        };
        let (work, staging) = (folder_in(&self.place_for_make()?)?, folder_in(&self.cache)?);
        let staged = staging.path().join("staged.so");
        fs::copy(compile(work.path())?, &staged)
            .and_then(|_| File::open(&staged)?.sync_all())
            .map_err(failed)?;
        // A source that a full disk has cut short can still link, since a library may leave symbols undefined.
        check_library(&staged).map_err(|error| {
            DeviceError::Unavailable(format!(
                "the RTL's build does not load: {error}; see that the disk of {} has room and lets programs run",
                self.cache.display()
            ))
        })?;
        fs::rename(&staged, &library).map_err(failed)?;
        Ok(library)
    }

    /// Make cannot work in a folder whose real path has a space or a character of its own syntax.
    fn place_for_make(&self) -> Result<PathBuf, DeviceError> {
        let is_plain = |letter: char| letter.is_alphanumeric() || "/._-+@".contains(letter);
        let places = [self.cache.clone(), std::env::temp_dir()].map(fs::canonicalize);
        places.into_iter().flatten().find(|place| place.to_string_lossy().chars().all(is_plain)).ok_or_else(|| {
            DeviceError::Unavailable(format!(
                "make cannot build the RTL in {}; set TMPDIR to a folder whose path has no spaces or signs",
                self.cache.display()
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::verilated::pins::CorePins;

    const WHOLE: &str = "void ms_create() {} void ms_destroy() {} void ms_flush() {} void ms_tick() {}";

    fn build(cache: &Path) -> Build {
        Build::new::<CorePins>(Sources { files: Vec::new() }, false, cache)
    }

    fn library(text: &str, folder: &Path) -> Result<PathBuf, DeviceError> {
        fs::write(folder.join("top.c"), text).unwrap();
        let mut compiler = Command::new("cc");
        compiler.current_dir(folder).args(["-shared", "-fPIC", "-o", "top.so", "top.c"]);
        let linked = compiler.status().unwrap().success();
        linked.then(|| folder.join("top.so")).ok_or(DeviceError::Unavailable("it does not link".to_owned()))
    }

    fn extensions(cache: &Path) -> Vec<String> {
        let paths = cache.read_dir().unwrap().map(|entry| entry.unwrap().path());
        let mut found: Vec<_> = paths.map(|path| path.extension().unwrap().display().to_string()).collect();
        found.sort();
        found
    }

    #[test]
    fn a_build_that_was_killed_failed_or_is_incomplete_leaves_nothing_in_the_way() {
        let cache = tempfile::tempdir().unwrap();
        let build = build(cache.path());
        fs::create_dir_all(build.path("work-killed").join("obj_dir")).unwrap();
        let cut_short = format!("void lost(); void eval() {{ lost(); }} {WHOLE}");
        for text in [&cut_short, "void ms_create() {}"] {
            build.make_with(|folder| library(text, folder)).unwrap_err();
            assert_eq!(extensions(cache.path()), ["lock"]);
        }
        build.make_with(|_| Err(DeviceError::Unavailable("the disk is full".to_owned()))).unwrap_err();
        assert_eq!(extensions(cache.path()), ["lock"]);
        build.make_with(|folder| library(WHOLE, folder)).unwrap();
        assert_eq!(extensions(cache.path()), ["lock", "so"]);
    }

    #[test]
    fn those_who_want_a_build_at_once_make_it_once() {
        let (cache, start, made) = (tempfile::tempdir().unwrap(), Barrier::new(4), AtomicUsize::new(0));
        let compile = |folder: &Path| {
            made.fetch_add(1, Ordering::Relaxed);
            library(WHOLE, folder)
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    start.wait();
                    check_library(&build(cache.path()).make_with(compile).unwrap()).unwrap();
                });
            }
        });
        assert_eq!(made.into_inner(), 1);
    }
}

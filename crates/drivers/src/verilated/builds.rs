//! The cache of Verilated tops.
//!
//! An entry is `NAME.so`: the library, then its name, then a checksum. Whoever reads it shares `NAME.lock`, and whoever
//! makes it holds that alone. A build is code, so one is used only if it is this user's alone, and what is loaded is
//! a private copy of the bytes that were checked.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use millstream_io::files::{self, Lock};
use millstream_io::{check_cancelled, note};
use millstream_isa::{DeviceError, InstructionSet};
use tempfile::TempDir;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::verilated::Sources;
use crate::verilated::error::BuildError;
use crate::verilated::library::Library;
use crate::verilated::simulation::Pins;
use crate::verilated::verilator::{self, FLAGS, cannot_write};

const HARNESS: &str = include_str!("harness.cpp");
const OWNER_ONLY: u32 = 0o700;
const WRITABLE_BY_OTHERS: u32 = 0o022;
/// In a folder with this bit, only a file's owner can rename it.
const STICKY: u32 = 0o1000;

/// Libraries stay loaded, so each is loaded once.
static LOADED: Mutex<BTreeMap<PathBuf, Library>> = Mutex::new(BTreeMap::new());

/// A build of the core, or of the board top, in a cache folder. It may not have been made yet.
pub struct Build {
    sources: Sources,
    top: &'static str,
    shim: String,
    traced: bool,
    cache: PathBuf,
    name: String,
}

/// Why the cache's entry cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Unusable {
    Missing,
    Damaged,
    NotPrivate,
}

fn user() -> u32 {
    // SAFETY: it only reads the process's own id.
    unsafe { libc::geteuid() }
}

fn is_private(file: &Metadata) -> bool {
    file.uid() == user() && file.mode() & WRITABLE_BY_OTHERS == 0
}

/// Whether no other user can replace what this one puts into a folder.
fn is_safe_folder(folder: &Path) -> bool {
    folder.metadata().is_ok_and(|found| {
        [0, user()].contains(&found.uid())
            && (found.mode() & WRITABLE_BY_OTHERS == 0 || found.mode() & STICKY != 0)
    })
}

/// Make cannot work in a folder whose real path has a space or a character of its own syntax.
fn suits_make(folder: &Path) -> bool {
    folder.to_string_lossy().chars().all(|letter| letter.is_alphanumeric() || "/._-+@".contains(letter))
}

impl Build {
    /// A `traced` build can dump waveforms, and is slower.
    pub(crate) fn new<P: Pins>(sources: Sources, traced: bool, cache: &Path) -> Self {
        // Users who share a cache have a build each.
        let (mut hash, shim) = (Xxh3::with_seed(user().into()), [HARNESS, P::SHIM].join("\n"));
        let texts = sources.files.iter().map(|file| file.text.as_str());
        for text in texts.chain(FLAGS.iter().copied()).chain([shim.as_str(), std::env::consts::ARCH]) {
            hash.update(text.as_bytes());
            hash.update(&[0]);
        }
        let name = format!("{}-{:032x}{}", P::TOP, hash.digest128(), if traced { "-traced" } else { "" });
        Self { sources, top: P::TOP, shim, traced, cache: cache.to_owned(), name }
    }

    /// Whether the cache has it, whole. If not, the first use takes a minute or so.
    pub fn is_made(&self) -> bool {
        self.read().is_ok()
    }

    /// Makes it unless the cache has it. Processes that want the same one take turns.
    pub fn make(&self) -> Result<(), DeviceError> {
        self.load().map(drop)
    }

    pub(crate) fn instruction_set(&self) -> InstructionSet {
        self.sources.instruction_set()
    }

    /// Makes it if need be, and loads it.
    pub(crate) fn load(&self) -> Result<Library, DeviceError> {
        self.load_with(|folder| verilator::compile(&self.sources, self.top, &self.shim, self.traced, folder))
    }

    fn path(&self, extension: &str) -> PathBuf {
        self.cache.join(&self.name).with_extension(extension)
    }

    fn load_with(
        &self,
        compile: impl FnOnce(&Path) -> Result<PathBuf, DeviceError>,
    ) -> Result<Library, DeviceError> {
        // A cache that cannot be written cannot be cleared either, so reading goes on without the lock.
        let shared = Lock::shared(&self.path("lock"));
        if let Ok(library) = self.read() {
            return self.open_once(&library);
        }
        drop(shared);
        let failed = cannot_write(&self.cache);
        DirBuilder::new()
            .recursive(true)
            .create(self.cache.parent().unwrap_or(&self.cache))
            .map_err(failed)?;
        DirBuilder::new().recursive(true).mode(OWNER_ONLY).create(&self.cache).map_err(failed)?;
        let alone = Lock::exclusive(&self.path("lock"));
        check_cancelled()?;
        let _alone = alone.map_err(failed)?;
        match self.read() {
            Ok(library) => return self.open_once(&library),
            Err(reason) => self.announce(reason),
        }
        self.remove_leftovers().map_err(failed)?;
        let work = self.work_folders(suits_make).next().ok_or_else(|| self.no_work_folder())??;
        let library = fs::read(compile(work.path())?).map_err(cannot_write(work.path()))?;
        // A source that a full disk has cut short can still link, since a library may leave symbols undefined.
        let loaded = self.open(&library)?;
        files::write_entry(&self.path("so"), &[&library, self.name.as_bytes()]).map_err(BuildError::Store)?;
        LOADED.lock().unwrap_or_else(PoisonError::into_inner).insert(self.path("so"), loaded);
        Ok(loaded)
    }

    /// The library's bytes. The owner is that of the very file that is read.
    fn read(&self) -> Result<Vec<u8>, Unusable> {
        // A pipe in its place would otherwise hold the call for ever.
        let file = File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW)
            .open(self.path("so"));
        let mut file = file.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Unusable::Missing,
            _ => Unusable::NotPrivate,
        })?;
        if !file.metadata().is_ok_and(|found| found.is_file() && is_private(&found)) {
            return Err(Unusable::NotPrivate);
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(|_| Unusable::Damaged)?;
        let whole =
            bytes.split_last_chunk().filter(|(body, checksum)| xxh3_64(body).to_le_bytes() == **checksum);
        let library = whole.and_then(|(body, _)| body.strip_suffix(self.name.as_bytes()));
        bytes.truncate(library.ok_or(Unusable::Damaged)?.len());
        Ok(bytes)
    }

    fn announce(&self, reason: Unusable) {
        let what = if self.top == Sources::TOP { "core" } else { "board top" };
        let path = self.path("so");
        match reason {
            Unusable::Missing => {}
            Unusable::Damaged => note(format_args!("{} is damaged, so it is made again", path.display())),
            Unusable::NotPrivate => note(format_args!(
                "{} is another user's, or another user could have written it, so it is made again",
                path.display()
            )),
        }
        note(format_args!(
            "Building the {what} for this machine with Verilator, once; this takes a minute or two"
        ));
    }

    fn work_prefix(&self) -> String {
        format!("{}.work-", self.name)
    }

    /// The compilers of a killed build may still be writing, so its folder need not go at the first try.
    fn remove_leftovers(&self) -> io::Result<()> {
        // The new entry would be written through a link.
        let _ = fs::remove_file(self.path("so"));
        for entry in self.cache.read_dir()?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(&self.work_prefix()) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        Ok(())
    }

    /// A new private folder in the cache, and then one in `TMPDIR`, if those are safe and suit the work.
    fn work_folders(&self, suits: fn(&Path) -> bool) -> impl Iterator<Item = Result<TempDir, BuildError>> {
        let places = [self.cache.clone(), std::env::temp_dir()].into_iter().flat_map(fs::canonicalize);
        places.filter(move |place| is_safe_folder(place) && suits(place)).map(|place| {
            let private = Permissions::from_mode(OWNER_ONLY);
            let folder =
                tempfile::Builder::new().prefix(&self.work_prefix()).permissions(private).tempdir_in(&place);
            folder.map_err(cannot_write(&place))
        })
    }

    fn no_work_folder(&self) -> BuildError {
        BuildError::NoWorkFolder { cache: self.cache.clone() }
    }

    fn open_once(&self, library: &[u8]) -> Result<Library, DeviceError> {
        let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&known) = loaded.get(&self.path("so")) {
            return Ok(known);
        }
        Ok(*loaded.entry(self.path("so")).or_insert(self.open(library)?))
    }

    /// Loads a copy that then loses its name, so that nothing can change it while it runs.
    fn open(&self, library: &[u8]) -> Result<Library, BuildError> {
        let mut attempts = self.work_folders(|_| true).map(|folder| {
            let folder = folder?;
            let copy = folder.path().join("top.so");
            fs::write(&copy, library).map_err(cannot_write(folder.path()))?;
            // SAFETY: the bytes have just been built or checked, and the folder is private.
            unsafe { Library::open(&copy) }
                .map_err(|source| BuildError::Load { cache: self.cache.clone(), source })
        });
        let first = attempts.next().ok_or_else(|| self.no_work_folder())?;
        first.or_else(|error| attempts.find_map(Result::ok).ok_or(error))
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
        assert!(compiler.status().unwrap().success());
        Ok(folder.join("top.so"))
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
            build.load_with(|folder| library(text, folder)).unwrap_err();
            assert_eq!(extensions(cache.path()), ["lock"]);
        }
        build.load_with(|_| Err(BuildError::NoVerilator.into())).unwrap_err();
        assert_eq!(extensions(cache.path()), ["lock"]);
        build.load_with(|folder| library(WHOLE, folder)).unwrap();
        assert_eq!(extensions(cache.path()), ["lock", "so"]);
    }

    #[test]
    fn a_build_that_is_damaged_or_not_private_is_made_again() {
        let cache = tempfile::tempdir().unwrap();
        let (build, made) = (build(cache.path()), AtomicUsize::new(0));
        let load = |build: &Build| {
            let compile = |folder: &Path| {
                made.fetch_add(1, Ordering::Relaxed);
                library(WHOLE, folder)
            };
            build.load_with(compile).unwrap();
            made.swap(0, Ordering::Relaxed)
        };
        let other = Build::new::<CorePins>(Sources { files: Vec::new() }, true, cache.path());
        assert_eq!([load(&build), load(&build), load(&other)], [1, 0, 1]);
        let path = build.path("so");
        let edit = |change: fn(&mut Vec<u8>)| {
            let mut bytes = fs::read(&path).unwrap();
            change(&mut bytes);
            fs::write(&path, bytes).unwrap();
        };
        let chmod = |mode| fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        let link = || {
            fs::rename(&path, cache.path().join("elsewhere")).unwrap();
            std::os::unix::fs::symlink("elsewhere", &path).unwrap();
        };
        let harms: [(&dyn Fn(), Unusable); 7] = [
            (&|| edit(|bytes| bytes[5000] ^= 1), Unusable::Damaged),
            (&|| edit(|bytes| bytes.truncate(4096)), Unusable::Damaged),
            (&|| edit(Vec::clear), Unusable::Damaged),
            (&|| assert!(fs::copy(other.path("so"), &path).is_ok()), Unusable::Damaged),
            (&|| chmod(0o620), Unusable::NotPrivate),
            (&|| chmod(0o602), Unusable::NotPrivate),
            (&link, Unusable::NotPrivate),
        ];
        for (harm, reason) in harms {
            harm();
            assert_eq!((build.read().err(), load(&build), load(&build)), (Some(reason), 1, 0));
            assert_eq!(path.symlink_metadata().unwrap().mode() & 0o777, 0o600);
        }
        // Only root can give a file away, and anyone else finds one of root's.
        let foreign = if std::os::unix::fs::chown(&path, Some(user() + 1), None).is_ok() {
            &path
        } else {
            Path::new("/")
        };
        assert!(!is_private(&foreign.metadata().unwrap()));
    }

    #[test]
    fn a_build_holds_its_lock_and_works_where_no_other_user_can_reach() {
        let cache = tempfile::tempdir().unwrap();
        fs::set_permissions(cache.path(), Permissions::from_mode(0o777)).unwrap();
        let build = build(cache.path());
        let compile = |folder: &Path| {
            assert!(File::open(build.path("lock")).unwrap().try_lock_shared().is_err());
            assert!(
                !folder.starts_with(cache.path()) && folder.metadata().unwrap().mode() & 0o777 == OWNER_ONLY
            );
            library(WHOLE, folder)
        };
        build.load_with(compile).unwrap();
        assert!(build.is_made());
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
                    build(cache.path()).load_with(compile).unwrap();
                });
            }
        });
        assert_eq!(made.into_inner(), 1);
    }
}

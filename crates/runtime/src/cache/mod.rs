//! Compiled images, kept between runs under a key of everything that shapes them.

mod entries;

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

pub use entries::CacheEntry;
use millstream_compiler::Options;
use millstream_model::Checkpoint;
use millstream_text::TextFiles;
use xxhash_rust::xxh3::xxh3_128;

use crate::origin::checkpoint_name;
use crate::{Error, Fits, Image, Result, files, note};

/// Tells entries from other programs' files, which are often named by a hash too.
const PREFIX: &str = "millstream-";
/// The folder of builds of the RTL.
const BUILDS: &str = "rtl";
/// Names the checkpoint that a workspace belongs to.
const LABEL: &str = "checkpoint.txt";

/// A folder of images and of other work that can be done again.
#[derive(Clone, Debug)]
pub struct ImageCache {
    folder: PathBuf,
}

impl ImageCache {
    /// A cache in this folder, which is made when it is first needed.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }

    /// `$MILLSTREAM_CACHE`, or `millstream` under `$XDG_CACHE_HOME` or `~/.cache`.
    pub fn from_environment() -> Result<Self> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let caches = || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let folder = variable("MILLSTREAM_CACHE").or_else(|| Some(caches()?.join("millstream")));
        folder.map(Self::new).ok_or_else(|| {
            Error::Request("there is no home folder for the cache; set MILLSTREAM_CACHE".to_owned())
        })
    }

    /// The one that was chosen, or else the environment's.
    pub fn chosen(choice: Option<&Self>) -> Result<Self> {
        choice.cloned().map_or_else(Self::from_environment, Ok)
    }

    /// Where it is.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Where it keeps builds of the RTL.
    pub fn builds(&self) -> PathBuf {
        self.folder.join(BUILDS)
    }

    /// The matrices of a checkpoint as they are fitted to these windows of text.
    pub fn fits(&self, checkpoint: &Path, windows: Vec<Vec<u32>>) -> Result<Fits> {
        let folder = self.workspace(checkpoint, "fits", format!("{windows:?}").as_bytes())?;
        Ok(Fits::new(folder, checkpoint, windows))
    }

    /// A folder in the cache for other work on a checkpoint, named for its `kind` and what else shapes it.
    pub fn workspace(&self, checkpoint: &Path, kind: &str, shaped_by: &[u8]) -> Result<PathBuf> {
        let key =
            xxh3_128(&[identity(&Checkpoint::open(checkpoint)?, checkpoint)?.as_bytes(), shaped_by].concat());
        let folder = self.folder.join(format!("{PREFIX}{key:032x}.{kind}"));
        [&self.folder, &folder].into_iter().for_each(|folder| files::remove_abandoned(folder));
        fs::create_dir_all(&folder).map_err(|cause| self.unusable(&cause))?;
        if !folder.join(LABEL).exists() {
            files::write(&folder.join(LABEL), checkpoint_name(checkpoint)?.as_bytes())?;
        }
        Ok(folder)
    }

    fn unusable(&self, cause: &std::io::Error) -> Error {
        let problem = format!("cannot use this cache ({cause}); set MILLSTREAM_CACHE to a writable folder");
        Error::file(&self.folder, problem)
    }

    /// The image of the checkpoint in `folder`, compiled now unless a sound one is there already.
    pub fn image(&self, folder: &Path, options: &Options) -> Result<Image> {
        let path = self.folder.join(format!("{PREFIX}{:032x}.image", key(folder, options)?));
        if let Ok(image) = Image::open(&path) {
            return Ok(image);
        }
        let unusable = |cause| self.unusable(&cause);
        fs::create_dir_all(&self.folder).map_err(unusable)?;
        // Images are written atomically, so the lock only saves a second process the work.
        let lock = File::create(path.with_extension("lock")).map_err(unusable)?;
        let _ = lock.lock();
        if path.exists() {
            match Image::open(&path) {
                Ok(image) => return Ok(image),
                Err(_) => {
                    note(format_args!("The cached image {} is damaged; compiling it again", path.display()))
                }
            }
        }
        Image::create(folder, options, None, &path)?;
        Image::open(&path)
    }
}

fn key(folder: &Path, options: &Options) -> Result<u128> {
    let checkpoint = Checkpoint::open(folder)?;
    let options = Options {
        context: Some(options.context_for(&checkpoint.model()?)?),
        least_context: 0,
        ..options.clone()
    };
    Ok(xxh3_128(format!("{} {options:?}", identity(&checkpoint, folder)?).as_bytes()))
}

/// Files count by their identity and times, since reading gigabytes to hash them would defeat the cache.
fn identity(checkpoint: &Checkpoint, folder: &Path) -> Result<String> {
    let mut key = format!("{} {}", env!("CARGO_PKG_VERSION"), env!("MILLSTREAM_FINGERPRINT"));
    for path in checkpoint.files().iter().chain(&TextFiles::paths(folder)) {
        let metadata = path.metadata().map_err(Error::io("read", path))?;
        key += &format!(
            " {:?} {:?} {} {:?}",
            path.file_name(),
            path.canonicalize().ok(),
            metadata.len(),
            metadata.modified().ok()
        );
        // A copy can keep the old modification time, but not the old change time.
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            key += &format!(" {} {}", metadata.ctime(), metadata.ctime_nsec());
        }
    }
    Ok(key)
}

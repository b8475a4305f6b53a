//! Compiled images, kept between runs under a key of everything that shapes them.

mod entries;

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

pub use entries::CacheEntry;
use millstream_accuracy::{Lab, Store};
use millstream_compiler::{Bundle, LinkError, Options};
use millstream_graph::Model;
use millstream_image::Image;
use millstream_import::Checkpoint;
use millstream_io::{files, note};
use millstream_tokenizer::TextFiles;
use xxhash_rust::xxh3::xxh3_128;

use crate::source::{bundle, checkpoint_name};
use crate::{Error, Result};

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
            Error::refusal("there is no home folder for the cache; set MILLSTREAM_CACHE".to_owned())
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

    /// What it keeps of the checkpoint in `folder`.
    fn shelf(&self, checkpoint: &Checkpoint, folder: &Path) -> Result<Shelf> {
        Ok(Shelf {
            folder: self.folder.clone(),
            identity: identity(checkpoint, folder)?,
            name: checkpoint_name(folder)?,
        })
    }

    /// The checkpoint in `folder`, ready to be measured or calibrated.
    pub fn lab(&self, folder: &Path) -> Result<Lab> {
        Ok(Lab::new(bundle(folder)?, Box::new(self.shelf(&Checkpoint::open(folder)?, folder)?)))
    }

    /// The image of the checkpoint in `folder`, compiled now unless a sound one is there already.
    pub fn image(&self, folder: &Path, options: &Options) -> Result<Image> {
        let checkpoint = Checkpoint::open(folder)?;
        let shelf = self.shelf(&checkpoint, folder)?;
        match Image::open(&shelf.image_path(&checkpoint.model()?, options)?) {
            Ok(image) => Ok(image),
            Err(_) => Ok(shelf.image(&bundle(folder)?, options)?),
        }
    }
}

/// The cache's entries for one checkpoint.
struct Shelf {
    folder: PathBuf,
    identity: String,
    name: String,
}

impl Shelf {
    fn image_path(&self, model: &Model, options: &Options) -> std::result::Result<PathBuf, LinkError> {
        let options =
            Options { context: Some(options.context_for(model)?), least_context: 0, ..options.clone() };
        let key = xxh3_128(format!("{} {options:?}", self.identity).as_bytes());
        Ok(self.folder.join(format!("{PREFIX}{key:032x}.image")))
    }

    fn unusable(&self, cause: &std::io::Error) -> millstream_io::Error {
        let problem = format!("cannot use this cache ({cause}); set MILLSTREAM_CACHE to a writable folder");
        millstream_io::Error::file(&self.folder, problem)
    }
}

impl Store for Shelf {
    fn image(&self, bundle: &Bundle, options: &Options) -> std::result::Result<Image, LinkError> {
        let path = self.image_path(&bundle.model, options)?;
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
        bundle.write_image(options, None, &path)?;
        Ok(Image::open(&path)?)
    }

    fn workspace(&self, kind: &str, shaped_by: &[u8]) -> std::result::Result<PathBuf, millstream_io::Error> {
        let key = xxh3_128(&[self.identity.as_bytes(), shaped_by].concat());
        let folder = self.folder.join(format!("{PREFIX}{key:032x}.{kind}"));
        [&self.folder, &folder].into_iter().for_each(|folder| files::remove_abandoned(folder));
        fs::create_dir_all(&folder).map_err(|cause| self.unusable(&cause))?;
        if !folder.join(LABEL).exists() {
            files::write(&folder.join(LABEL), self.name.as_bytes())?;
        }
        Ok(folder)
    }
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

//! Work that can be done again, kept between runs under a key of everything that shapes it.

mod entries;
mod origins;
mod shelf;

use std::env;
use std::path::{Path, PathBuf};

pub use entries::CacheEntry;
use millstream_accuracy::{Evaluator, Store};
use millstream_compiler::{Options, compile_programs};
use millstream_image::Image;
use millstream_import::Checkpoint;

use self::shelf::Shelf;
use crate::source::bundle;
use crate::{Error, Result};

/// Tells entries from other programs' files, which are often named by a hash too.
const PREFIX: &str = "millstream-";
/// The folder of builds of the RTL.
const BUILDS: &str = "rtl";
const BUDGET_VARIABLE: &str = "MILLSTREAM_CACHE_BYTES";
const DEFAULT_BUDGET: u64 = 20 << 30;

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

    /// The checkpoint at `place`, ready to be measured or calibrated.
    pub fn evaluator(&self, place: &Path) -> Result<Evaluator> {
        let shelf = Shelf::new(self, &Checkpoint::open(place)?, place)?;
        Ok(Evaluator::new(bundle(place)?, Box::new(shelf)))
    }

    /// The image of the checkpoint at `place`, compiled now unless a sound one is there already.
    pub fn image(&self, place: &Path, options: &Options) -> Result<Image> {
        let checkpoint = Checkpoint::open(place)?;
        let model = checkpoint.model()?;
        let shelf = Shelf::new(self, &checkpoint, place)?;
        if let Some(image) = shelf.find(&model, options)? {
            return Ok(image);
        }
        // Making the bundle reads every weight, so a model that cannot be compiled is refused first.
        compile_programs(&model, options, &[])?;
        Ok(shelf.image(&bundle(place)?, options)?)
    }
}

/// The most bytes that a cache keeps.
fn budget() -> Result<u64> {
    match env::var_os(BUDGET_VARIABLE).filter(|value| !value.is_empty()) {
        None => Ok(DEFAULT_BUDGET),
        Some(value) => millstream_io::size(&*value.to_string_lossy()).ok_or_else(|| {
            Error::refusal(format!("{BUDGET_VARIABLE} is {value:?}, but must be a size, such as 50GiB"))
        }),
    }
}

fn user() -> u32 {
    // SAFETY: the call has no arguments, and cannot fail.
    unsafe { libc::geteuid() }
}

/// Entries are private, so each user of a shared folder has keys of their own.
fn entry_stem(shaped_by: &[&[u8]]) -> String {
    let key = xxhash_rust::xxh3::xxh3_128(&[&user().to_le_bytes()[..], &shaped_by.concat()].concat());
    format!("{PREFIX}{key:032x}")
}

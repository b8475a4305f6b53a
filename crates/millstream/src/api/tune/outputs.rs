//! The three files that `tune` writes, of which the user names one.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use millstream_compiler::checksum_digits;
use millstream_image::Image;
use millstream_io::{files, limits};
use millstream_quantize::{Precision, TunedImage};
use serde::Serialize;

use super::timing::HELD_OUT_CAPTION;
use crate::api::lossy_path;
use crate::{Error, Result};

#[derive(Debug, Serialize)]
pub(super) struct Outputs {
    #[serde(serialize_with = "lossy_path")]
    pub(super) image: PathBuf,
    #[serde(serialize_with = "lossy_path")]
    pub(super) map: PathBuf,
    #[serde(rename = "report", serialize_with = "lossy_path")]
    pub(super) page: PathBuf,
}

impl Outputs {
    pub(super) fn beside(image: &Path) -> Self {
        let with = |suffix: &str| OsString::from_iter([image.as_os_str(), suffix.as_ref()]).into();
        Self { image: image.to_owned(), map: with(".toml"), page: with(".html") }
    }

    pub(super) fn all(&self) -> [&Path; 3] {
        [&self.image, &self.map, &self.page]
    }

    /// Refuses files that cannot be written, and a map or a page that would replace something else.
    pub(super) fn check(&self) -> Result {
        if files::is_stream(&self.image) {
            let problem =
                "`tune` writes a map and a page beside its image; give the `out` option a regular file";
            return Err(Error::file(&self.image, problem));
        }
        self.all().into_iter().try_for_each(files::check_folder)?;
        check_replaceable(&self.map, |text| self.is_own_map(text))?;
        check_replaceable(&self.page, is_own_page)
    }

    /// The image's name from the folder of its map.
    fn image_name(&self) -> PathBuf {
        self.image.file_name().unwrap_or_default().into()
    }

    /// A map that has been edited since is the user's.
    fn is_own_map(&self, text: &str) -> bool {
        let Some(map) = Precision::from_toml(text).ok().filter(|map| map.to_toml() == text) else {
            return false;
        };
        let is_its_image = |image: Image| {
            image.provenance().calibration.is_some() && image.manifest().precision.text == text
        };
        match map.tuned {
            Some(tuned) => tuned.file.to_string_lossy() == self.image_name().to_string_lossy(),
            // A version 1 map names no image.
            None => self.image.is_file() && Image::open(&self.image).is_ok_and(is_its_image),
        }
    }

    pub(super) fn write(&self, image: &Image, formats: &Precision, page: &str) -> Result {
        // The search may have taken hours.
        self.check()?;
        let tuned =
            TunedImage { file: self.image_name(), checksum: checksum_digits(image), map: self.map.clone() };
        let map = Precision { tuned: Some(tuned), ..formats.clone() }.to_toml();
        // The image goes last, so a new one never lies beside an old map.
        Ok(files::write_together(&[
            (&self.page, page.as_bytes()),
            (&self.map, map.as_bytes()),
            (&self.image, image.bytes()),
        ])?)
    }
}

fn is_own_page(text: &str) -> bool {
    text.contains(&format!("</b> {HELD_OUT_CAPTION}</li>"))
}

fn check_replaceable(path: &Path, is_own: impl Fn(&str) -> bool) -> Result {
    let holds_own =
        || path.is_file() && files::read_text(path, limits::TEXT_BYTES).is_ok_and(|text| is_own(&text));
    if path.exists() && !holds_own() {
        let problem = "`tune` would replace this file, which it did not write or which has been edited since; \
                       move it away, or give the `out` option another name";
        return Err(Error::file(path, problem));
    }
    Ok(())
}

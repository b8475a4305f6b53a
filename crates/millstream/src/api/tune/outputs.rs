//! The files that `tune` writes, of which the user names one.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use millstream_compiler::checksum_digits;
use millstream_image::Image;
use millstream_io::{files, limits};
use millstream_quantize::{Precision, TunedImage};
use serde::Serialize;

use super::page::{FRONT_CAPTION, HELD_OUT_CAPTION};
use crate::api::lossy_path;
use crate::{Error, Result};

#[derive(Debug, Serialize)]
pub(super) struct Outputs {
    /// `None` where only the front is drawn.
    #[serde(flatten)]
    pub(super) model: Option<ModelFiles>,
    #[serde(rename = "report", serialize_with = "lossy_path")]
    pub(super) page: PathBuf,
}

#[derive(Debug, Serialize)]
pub(super) struct ModelFiles {
    #[serde(serialize_with = "lossy_path")]
    image: PathBuf,
    #[serde(serialize_with = "lossy_path")]
    pub(super) map: PathBuf,
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    OsString::from_iter([path.as_os_str(), suffix.as_ref()]).into()
}

impl Outputs {
    pub(super) fn beside(image: &Path) -> Self {
        let model = ModelFiles { image: image.to_owned(), map: with_suffix(image, ".toml") };
        Self { model: Some(model), page: with_suffix(image, ".html") }
    }

    pub(super) fn page_alone(out: &Path) -> Self {
        let is_page = out.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("html"));
        Self { model: None, page: if is_page { out.to_owned() } else { with_suffix(out, ".html") } }
    }

    pub(super) fn all(&self) -> Vec<&Path> {
        self.model
            .iter()
            .flat_map(|model| [&model.image, &model.map])
            .chain([&self.page])
            .map(Path::new)
            .collect()
    }

    /// Refuses files that cannot be written, and a map or a page that would replace something else.
    pub(super) fn check(&self) -> Result {
        if let Some(model) = self.model.as_ref().filter(|model| files::is_stream(&model.image)) {
            let problem =
                "`tune` writes a map and a page beside its image; give the `out` option a regular file";
            return Err(Error::file(&model.image, problem));
        }
        self.all().into_iter().try_for_each(files::check_folder)?;
        self.model
            .iter()
            .try_for_each(|model| check_replaceable(&model.map, |text| model.is_own_map(text)))?;
        check_replaceable(&self.page, is_own_page)
    }

    /// Writes the page, and the image and its map if there is a place for them.
    pub(super) fn write(&self, page: &str, tuned: Option<(&Image, &Precision)>) -> Result {
        // The search may have taken hours.
        self.check()?;
        let Some((model, (image, formats))) = self.model.as_ref().zip(tuned) else {
            return Ok(files::write(&self.page, page.as_bytes())?);
        };
        let tuned =
            TunedImage { file: model.image_name(), checksum: checksum_digits(image), map: model.map.clone() };
        let map = Precision { tuned: Some(tuned), ..formats.clone() }.to_toml();
        // The image goes last, so a new one never lies beside an old map.
        Ok(files::write_together(&[
            (&self.page, page.as_bytes()),
            (&model.map, map.as_bytes()),
            (&model.image, image.bytes()),
        ])?)
    }
}

impl ModelFiles {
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
}

fn is_own_page(text: &str) -> bool {
    [HELD_OUT_CAPTION, FRONT_CAPTION].iter().any(|caption| text.contains(&format!("</b> {caption}</li>")))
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

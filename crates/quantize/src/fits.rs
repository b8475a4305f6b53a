//! A checkpoint's matrices fitted to some text. Each is kept in the cache as it is done, so calibration resumes.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use millstream_graph::{BankId, Model, Weights};
use millstream_io::{Progress, files, note};
use millstream_isa::Format;

use crate::{Calibration, CalibrationText, Error, Fit, Fitted, Precision};

/// The calibrated matrices of one checkpoint and one text.
pub struct Fits {
    text: CalibrationText,
    folder: PathBuf,
    /// Each fit that is known to be in the folder and sound, without its tiles.
    known: Mutex<HashMap<(BankId, Format), Fit>>,
    has_noted_rounding: AtomicBool,
}

impl Fits {
    /// They are kept in `folder`, which belongs to this checkpoint and text. Nothing is fitted until it is [needed](Self::prepare).
    pub fn new(folder: PathBuf, text: CalibrationText) -> Self {
        Self { text, folder, known: Mutex::default(), has_noted_rounding: AtomicBool::new(false) }
    }

    /// Where they are kept. It is named for everything that shapes them.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// What they are fitted to.
    pub fn text(&self) -> &CalibrationText {
        &self.text
    }

    /// Fits each bank of the main network in those of the `wanted` formats that it still lacks. `w16` needs no
    /// fitting, except in the head, all of whose bands must be centred alike.
    pub fn prepare(
        &self,
        model: &Model,
        weights: &dyn Weights,
        wanted: &(dyn Fn(BankId) -> Vec<Format> + Sync),
    ) -> Result<(), Error> {
        let needed = |bank| {
            let wanted = wanted(bank);
            let is_narrow_head = model.main.head().is_some_and(|head| head.weights == bank)
                && wanted.iter().any(|format| format.has_group_scales());
            let is_needed =
                |format: &Format| wanted.contains(format) && (format.has_group_scales() || is_narrow_head);
            Vec::from_iter(Precision::WEIGHT_FORMATS.into_iter().filter(is_needed))
        };
        let lacking =
            |bank| needed(bank).into_iter().filter(|&format| self.find(bank, format).is_none()).collect();
        let missing: HashMap<BankId, Vec<Format>> =
            model.main_banks().map(|bank| (bank, lacking(bank))).collect();
        if missing.values().any(|formats| !formats.is_empty()) {
            let total = model.main_banks().map(|bank| model[bank].weights()).sum();
            let mut progress = Progress::new("Calibrating", total);
            Calibration { model, weights, text: &self.text }.run(
                &|bank| missing[&bank].clone(),
                &|bank, format, fit| self.keep(bank, format, fit),
                &mut |weights| progress.advance(weights),
            )?;
        }
        let fits = model.main_banks().filter_map(|bank| self.find(bank, *needed(bank).first()?));
        let rounded: usize = fits.map(|fit| fit.rounded).sum();
        if rounded > 0 && !self.has_noted_rounding.swap(true, Ordering::Relaxed) {
            note(format_args!(
                "Calibration reached {rounded} matrices too rarely to fit them, so they are simply rounded; \
                 a longer and more varied text reaches more"
            ));
        }
        Ok(())
    }

    /// The squared error at a fitted bank's outputs.
    pub fn error(&self, bank: BankId, format: Format) -> Option<f64> {
        self.find(bank, format).map(|fit| fit.error)
    }

    fn known(&self) -> MutexGuard<'_, HashMap<(BankId, Format), Fit>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A fit without its tiles, if the folder has it.
    fn find(&self, bank: BankId, format: Format) -> Option<Fit> {
        let known = self.known().get(&(bank, format)).cloned();
        known.or_else(|| Some(self.remember(bank, format, self.read(bank, format)?)))
    }

    fn remember(&self, bank: BankId, format: Format, fit: Fit) -> Fit {
        let fit = Fit { tiles: Vec::new(), ..fit };
        self.known().insert((bank, format), fit.clone());
        fit
    }

    fn path(&self, bank: BankId, format: Format) -> PathBuf {
        self.folder.join(format!("{}.{format}", bank.0))
    }

    /// A file holds the tiles, the centre, and three words that say the rest.
    fn keep(&self, bank: BankId, format: Format, fit: Fit) -> Result<(), Error> {
        let words = [fit.centre.len() as u64, fit.rounded as u64, fit.error.to_bits()].map(u64::to_le_bytes);
        files::write_entry(&self.path(bank, format), &[&fit.tiles, &fit.centre, words.as_flattened()])?;
        self.remember(bank, format, fit);
        Ok(())
    }

    fn read(&self, bank: BankId, format: Format) -> Option<Fit> {
        let mut bytes = files::read_entry(&self.path(bank, format))?;
        let mut take_last = |count: usize| Some(bytes.split_off(bytes.len().checked_sub(count)?));
        let mut last_word = || Some(u64::from_le_bytes(take_last(size_of::<u64>())?.try_into().ok()?));
        let error = f64::from_bits(last_word()?);
        let rounded = last_word()? as usize;
        let centre_bytes = last_word()? as usize;
        let centre = take_last(centre_bytes)?;
        Some(Fit { tiles: bytes, centre, error, rounded })
    }

    fn vanished(path: &Path) -> std::io::Error {
        std::io::Error::other(format!("{} has changed; run this again", path.display()))
    }
}

impl Fitted for Fits {
    fn tiles(&self, bank: BankId, format: Format, bytes: Range<usize>) -> std::io::Result<Vec<u8>> {
        let mut tiles =
            self.read(bank, format).ok_or_else(|| Self::vanished(&self.path(bank, format)))?.tiles;
        tiles.truncate(bytes.end);
        tiles.drain(..bytes.start);
        Ok(tiles)
    }

    fn head_centre(&self) -> std::io::Result<Vec<u8>> {
        let centre = self.known().values().map(|fit| &fit.centre).find(|centre| !centre.is_empty()).cloned();
        centre.ok_or_else(|| Self::vanished(&self.folder))
    }
}

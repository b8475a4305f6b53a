//! A checkpoint's matrices fitted to some text. Each is kept in the cache as it is done, so calibration resumes.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use millstream_graph::{BankId, Model, Weights};
use millstream_io::{Progress, files, note};
use millstream_isa::Format;

use crate::{Calibration, Error, Fit, Fitted, Precision};

/// The calibrated matrices of one checkpoint and one text.
pub struct Fits {
    windows: Vec<Vec<u32>>,
    folder: PathBuf,
    /// The error of each fit that is known to be in the folder, and sound.
    errors: Mutex<HashMap<(BankId, Format), f64>>,
}

impl Fits {
    /// They are kept in `folder`, which belongs to this checkpoint and text. Nothing is fitted until it is [needed](Self::prepare).
    pub fn new(folder: PathBuf, windows: Vec<Vec<u32>>) -> Self {
        Self { windows, folder, errors: Mutex::default() }
    }

    /// Where they are kept. It is named for everything that shapes them.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Fits each bank of the main network in those of the `wanted` formats that it still lacks. `w16` needs no
    /// fitting, except in the head, all of whose bands must be centred alike.
    pub fn prepare(
        &self,
        model: &Model,
        weights: &dyn Weights,
        wanted: &(dyn Fn(BankId) -> Vec<Format> + Sync),
    ) -> Result<(), Error> {
        let lacking = |bank| {
            let (wanted, is_head) = (wanted(bank), Some(bank) == model.main.head.weights);
            let is_narrow = wanted.iter().any(|format| format.has_group_scales());
            let lacks = |format: &Format| {
                wanted.contains(format)
                    && (format.has_group_scales() || is_head && is_narrow)
                    && self.error(bank, *format).is_none()
            };
            (bank, Precision::WEIGHT_FORMATS.into_iter().filter(lacks).collect())
        };
        let missing: HashMap<BankId, Vec<Format>> = model.main_banks().map(lacking).collect();
        if missing.values().all(Vec::is_empty) {
            return Ok(());
        }
        let rounded = Mutex::new(HashMap::new());
        let keep = |bank, format, fit: Fit| {
            rounded.lock().unwrap_or_else(PoisonError::into_inner).insert(bank, fit.rounded);
            files::write_entry(&self.path(bank, format), &[&fit.tiles, &fit.error.to_le_bytes()])?;
            self.errors().insert((bank, format), fit.error);
            Ok::<_, Error>(())
        };
        let mut progress =
            Progress::new("Calibrating", model.main_banks().map(|bank| model[bank].weights()).sum());
        Calibration { model, weights, windows: &self.windows }.run(
            &|bank| missing[&bank].clone(),
            &keep,
            &mut |weights| progress.advance(weights),
        )?;
        let rounded: usize = rounded.into_inner().unwrap_or_else(PoisonError::into_inner).values().sum();
        if rounded > 0 {
            note(format_args!(
                "Calibration reached {rounded} matrices too rarely to fit them, so they are simply rounded"
            ));
        }
        Ok(())
    }

    /// The squared error at a fitted bank's outputs.
    pub fn error(&self, bank: BankId, format: Format) -> Option<f64> {
        let known = self.errors().get(&(bank, format)).copied();
        known.or_else(|| {
            let (_, error) = self.read(bank, format)?;
            self.errors().insert((bank, format), error);
            Some(error)
        })
    }

    fn errors(&self) -> MutexGuard<'_, HashMap<(BankId, Format), f64>> {
        self.errors.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn path(&self, bank: BankId, format: Format) -> PathBuf {
        self.folder.join(format!("{}.{format}", bank.0))
    }

    fn read(&self, bank: BankId, format: Format) -> Option<(Vec<u8>, f64)> {
        let mut tiles = files::read_entry(&self.path(bank, format))?;
        let error = f64::from_le_bytes(*tiles.last_chunk()?);
        tiles.truncate(tiles.len() - size_of::<f64>());
        Some((tiles, error))
    }
}

impl Fitted for Fits {
    fn tiles(&self, bank: BankId, format: Format) -> std::io::Result<Option<Vec<u8>>> {
        let vanished = || {
            std::io::Error::other(format!(
                "{} has changed; run this again",
                self.path(bank, format).display()
            ))
        };
        let is_fitted = self.errors().contains_key(&(bank, format));
        is_fitted.then(|| self.read(bank, format).map(|(tiles, _)| tiles).ok_or_else(vanished)).transpose()
    }
}

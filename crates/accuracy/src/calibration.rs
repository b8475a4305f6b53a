//! The text that matrices are fitted to.

use std::path::{Path, PathBuf};

use millstream_io::same_word;
use millstream_isa::Format;
use millstream_quantize::{CalibrationText, CalibrationWindow, Fits};

use crate::corpus::built_in::{Purpose, interleaved};
use crate::duration::Work;
use crate::{Corpus, Coverage, Error, Evaluator, Result, Source, Text, Window, Windows};

/// Files give at most so many whole windows, unless another number is asked for.
const USUAL_WINDOWS: usize = 64;
const MOST_WINDOWS: usize = 4096;
/// So many of the built-in windows are added to any files, unless fewer are asked for of those.
const GENERAL_WINDOWS: usize = 10;

/// The word that stands for built-in text in place of a file.
pub const BUILT_IN: &str = "default";

/// Whether a text's name is [`BUILT_IN`], and not that of a file.
pub fn is_built_in(name: &Path) -> bool {
    name.to_str().is_some_and(|name| same_word(name, BUILT_IN)) && !name.is_file()
}

/// What to calibrate on.
#[derive(Clone, Debug, Default)]
pub struct Calibrating {
    /// Files, or [`BUILT_IN`], which is also what none means.
    pub texts: Vec<PathBuf>,
    /// The most whole windows that the files give together, and that the built-in text does.
    pub windows: Option<usize>,
    /// Whether only the assistant's tokens count, in the files that have conversations.
    pub assistant_only: bool,
}

/// Windows to calibrate on.
pub struct CalibrationCorpus {
    /// Those that were asked for.
    pub given: Corpus,
    /// Of many kinds, unless the given ones are.
    general: Vec<Window>,
}

impl CalibrationCorpus {
    /// Whether only the assistant's tokens count in any of it.
    pub fn has_replies(&self) -> bool {
        self.given
            .sources
            .iter()
            .any(|source| source.coverage.is_some_and(|coverage| coverage.assistant_only))
    }
}

fn masked(window: &Window) -> CalibrationWindow {
    let mut scored = vec![false; window.ids.len()];
    window.positions().for_each(|position| scored[position] = true);
    CalibrationWindow { ids: window.ids.clone(), scored }
}

impl Evaluator {
    /// A model without a tokenizer cannot read the built-in text, and writes its own from `seed`.
    pub fn calibration_corpus(&self, request: &Calibrating, seed: u64) -> Result<CalibrationCorpus> {
        if let Some(windows) = request.windows.filter(|windows| !(1..=MOST_WINDOWS).contains(windows)) {
            return Err(Error::CalibrationWindows { windows, most: MOST_WINDOWS });
        }
        let (length, budget) = (self.usual_window(), request.windows.unwrap_or(USUAL_WINDOWS));
        let files = Vec::from_iter(request.texts.iter().filter(|text| !is_built_in(text)));
        if files.is_empty() && self.encoder_if_any()?.is_none() {
            let positions = budget * length.div_ceil(2);
            let windows = Windows { length, positions, from_start: false, assistant_only: false };
            let mut given = self.generate(Format::W8, Purpose::Calibration.name(), seed, windows)?;
            for window in given.sources.iter_mut().flat_map(|source| &mut source.windows) {
                *window = Window::scored_from(0, window.ids.clone());
            }
            return Ok(CalibrationCorpus { given, general: Vec::new() });
        }
        let encoder = self.encoder()?;
        let mut given =
            Corpus::sample(&Text::read_all(&files)?, &encoder, length, budget, request.assistant_only)?;
        let mut general = interleaved(Purpose::Calibration.windows(&encoder, length)?);
        if files.is_empty() || files.len() < request.texts.len() {
            general.truncate(request.windows.unwrap_or(usize::MAX));
            let source =
                Source::of_tokens("the built-in calibration text".to_owned(), std::mem::take(&mut general));
            given.sources.push(Source { coverage: Some(Coverage::default()), ..source });
        }
        general.truncate(GENERAL_WINDOWS.min(budget));
        Ok(CalibrationCorpus { given, general })
    }

    /// The checkpoint's matrices, to be fitted to a text as they are needed.
    pub fn fits(&self, corpus: &CalibrationCorpus) -> Result<Fits> {
        let windows = Vec::from_iter(corpus.given.windows().map(masked));
        let general = Vec::from_iter(corpus.general.iter().map(masked));
        let folder = self.store.workspace("fits", format!("{windows:?} {general:?}").as_bytes())?;
        let text = CalibrationText { windows, general, fingerprints: corpus.given.fingerprints() };
        Ok(Fits::new(&self.bundle.model, text, folder))
    }

    /// The same for so many `maps`, with a note of how long that takes.
    pub fn fits_for_maps(&self, corpus: &CalibrationCorpus, maps: usize) -> Result<Fits> {
        let fits = self.fits(corpus)?;
        Work { fits: maps, images: maps, scored_tokens: 0 }.announce(&self.bundle.model, &fits);
        Ok(fits)
    }
}

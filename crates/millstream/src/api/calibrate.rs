//! What the calls that calibrate share.

use std::path::Path;

use millstream_accuracy::{Calibrating, is_built_in};

use crate::{Error, Result};

/// Gives a request that has a `calibration: Calibrating` the methods that fill it.
macro_rules! calibration_methods {
    () => {
        /// Adds a file of text to fit the weights to, which takes far longer than rounding them and loses less. The name
        /// `default` stands for the built-in text, which has prose, chat, code and other languages.
        pub fn calibrate(mut self, text: impl Into<std::path::PathBuf>) -> Self {
            self.calibration.texts.push(text.into());
            self
        }

        /// The most windows of 512 tokens to calibrate on. By default files give 64, and the built-in text all of its 86.
        pub fn calibration_windows(mut self, windows: usize) -> Self {
            self.calibration.windows = Some(windows);
            self
        }
    };
}

pub(super) use calibration_methods;

/// The request, unless it names no text. Then nothing else of it may be set.
pub(super) fn if_asked(request: &Calibrating) -> Result<Option<&Calibrating>> {
    let options =
        [("calibration_windows", request.windows.is_some()), ("assistant_only", request.assistant_only)];
    match options.into_iter().find(|(_, is_given)| *is_given) {
        _ if !request.texts.is_empty() => Ok(Some(request)),
        Some((option, _)) => {
            Err(Error::refusal(format!("the `{option}` option needs the `calibrate` option")))
        }
        None => Ok(None),
    }
}

/// The files among its texts.
pub(super) fn files(request: &Calibrating) -> impl Iterator<Item = &Path> {
    request.texts.iter().map(Path::new).filter(|text| !is_built_in(text))
}

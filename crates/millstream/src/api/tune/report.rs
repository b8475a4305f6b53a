//! What `tune` gives back.

use std::fmt;
use std::path::Path;

use millstream_accuracy::{Outcome, Verdict};
use serde::Serialize;

use super::outputs::Outputs;
use super::timing::Speedup;
use crate::api::eval::EvalReport;
use crate::{Error, Result};

/// Everything that a search measured. It prints and serialises as `millstream tune` does.
#[derive(Debug, Serialize)]
pub struct TuneReport {
    #[serde(flatten)]
    outcome: Outcome,
    /// Stands in for the held-out text's when no map reached it.
    #[serde(skip_serializing_if = "Option::is_none")]
    verdict: Option<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    speedup: Option<Speedup>,
    #[serde(flatten)]
    written: Option<Outputs>,
}

impl TuneReport {
    pub(super) fn new(outcome: Outcome, speedup: Option<Speedup>, written: Option<Outputs>) -> Self {
        let verdict = if written.is_some() { Verdict::Unjudged } else { Verdict::Fail };
        Self { verdict: outcome.tuned.is_none().then_some(verdict), outcome, speedup, written }
    }

    /// How the chosen map does on the held-out text, if the selection text admitted one.
    pub fn held_out(&self) -> Option<EvalReport> {
        self.outcome.tuned.as_ref().map(|tuned| EvalReport(tuned.held_out.clone().into()))
    }

    /// The simulated speed of decoding, as a multiple of that at `w8`, if the machine holds that.
    pub fn speedup(&self) -> Option<f64> {
        self.speedup.as_ref().map(|speedup| speedup.simulated)
    }

    /// The map's file, if the search succeeded.
    pub fn map(&self) -> Option<&Path> {
        Some(&self.written.as_ref()?.model.as_ref()?.map)
    }

    /// The file of the page about it, if the search succeeded.
    pub fn page(&self) -> Option<&Path> {
        self.written.as_ref().map(|written| written.page.as_path())
    }

    /// An error that says why, if nothing was written.
    pub fn check(&self) -> Result {
        if self.written.is_some() {
            return Ok(());
        }
        let Some(tuned) = &self.outcome.tuned else {
            let why = &self.outcome.why_none;
            return Err(Error::check_failed(format!("no map passes, so nothing was written: {why}")));
        };
        tuned.held_out.enforce().map_err(|refusal| {
            Error::check_failed(format!(
                "{refusal}. Nothing was written; raise the `margin` option or the `positions` option, and use new \
                 held-out text"
            ))
        })
    }
}

impl fmt::Display for TuneReport {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.outcome.fmt(out)?;
        match &self.speedup {
            Some(speedup) => write!(out, "\n\n{speedup}")?,
            None if self.outcome.tuned.is_some() => {
                write!(out, "\n\nAt w8 the model does not fit this machine.")?
            }
            None => {}
        }
        let Some(written) = &self.written else { return Ok(()) };
        write!(
            out,
            "\nWrote {}",
            Vec::from_iter(written.all().iter().map(|path| path.display().to_string())).join(", ")
        )
    }
}

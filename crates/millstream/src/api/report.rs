//! A profile as one page of pictures.

use std::fmt;
use std::path::{Path, PathBuf};

use millstream_design_space::{self as design_space, model_name, show_progress};
use millstream_io::files;
use serde::Serialize;

use super::profiling::Prepared;
use super::{Engine, Options, Profile, Work};
use crate::Result;

/// What a [`report`] draws, and where it goes. A bare [`Work`] converts to one that writes no file.
#[derive(Clone, Debug)]
#[must_use]
pub struct Reporting {
    work: Work,
    engine: Engine,
    out: Option<PathBuf>,
}

impl From<Work> for Reporting {
    fn from(work: Work) -> Self {
        Self::new(work)
    }
}

impl Reporting {
    /// On the cycle simulator.
    pub fn new(work: Work) -> Self {
        Self { work, engine: Engine::Cycle, out: None }
    }

    /// What counts the cycles.
    pub fn engine(self, engine: Engine) -> Self {
        Self { engine, ..self }
    }

    /// Also writes the page to this file.
    pub fn out(self, path: impl Into<PathBuf>) -> Self {
        Self { out: Some(path.into()), ..self }
    }
}

/// A page, and the profile that it draws. It prints as `millstream report` does, and serializes as that command's JSON.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    #[serde(flatten)]
    profile: Profile,
    #[serde(rename = "report")]
    written: Option<String>,
    #[serde(skip)]
    html: String,
}

impl Report {
    /// The whole page, which has no script and fetches nothing.
    pub fn html(&self) -> &str {
        &self.html
    }

    /// Its figures.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.profile.headline())?;
        self.written.iter().try_for_each(|path| write!(out, "\nWrote {path}"))
    }
}

/// Times work as [`profile`](crate::profile) does, and draws cycles by operator, a roofline, the units over time and the
/// bytes that move.
///
/// ```
/// use millstream::{Options, Work};
///
/// # let config = "../../tests/models/llama/config.json";
/// let page = millstream::report(config, Work::decode(16), &Options::new())?;
/// assert!(page.html().contains("Roofline"));
/// # Ok::<(), millstream::Error>(())
/// ```
pub fn report(model: impl AsRef<Path>, work: impl Into<Reporting>, options: &Options) -> Result<Report> {
    let (model, Reporting { work, engine, out }) = (model.as_ref(), work.into());
    options.run_parallel(|| {
        options.check_outputs(out.as_deref().as_slice(), &[model])?;
        out.iter().try_for_each(|path| files::check_folder(path))?;
        let prepared = Prepared::new(model, work, options)?;
        let workload = prepared.programs.workload(prepared.work)?.seeded(work.seed);
        let mut page = design_space::Report::new(model_name(&model.to_string_lossy()));
        page.machine_file.clone_from(&options.machine_file);
        let profile = page.profile(&workload, prepared.inquiry(engine), &mut show_progress("Simulating"))?;
        let html = page.finish();
        out.iter().try_for_each(|path| files::write(path, html.as_bytes()))?;
        let written = out.as_ref().map(|path| path.to_string_lossy().into_owned());
        Ok(Report { profile: Profile::new(profile, &prepared.programs.manifest.machine), written, html })
    })
}

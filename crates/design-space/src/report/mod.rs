//! One self-contained page of pictures: HTML with inline SVG, and no script.

mod colours;
mod curves;
mod depth;
mod front;
mod heat_map;
mod html;
mod labels;
mod of_profile;
mod of_sweep;
mod of_tuning;
mod plot;
mod step;
mod ticks;
mod timeline;

pub use self::depth::DepthCurve;
use self::html::Page;
pub use self::of_tuning::QualityPoint;

/// A page that is being written.
pub struct Report {
    page: Page,
    /// What it is about, and the first machine that it draws. Together they are its title.
    subject: String,
    machine: Option<String>,
    /// The name of the file that the machine was read from, for headlines.
    pub machine_file: Option<String>,
}

impl Report {
    /// An empty page about a model, or about several.
    pub fn new(subject: impl Into<String>) -> Self {
        Self { page: Page::default(), subject: subject.into(), machine: None, machine_file: None }
    }

    /// The page.
    pub fn finish(self) -> String {
        match self.machine {
            Some(machine) => self.page.finish(&format!("{} on {machine}", self.subject)),
            None => self.page.finish(&self.subject),
        }
    }
}

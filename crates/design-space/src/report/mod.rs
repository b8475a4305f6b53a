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
mod plot;
mod step;
mod ticks;
mod timeline;

pub use self::depth::DepthCurve;
use self::html::Page;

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

    /// Adds what a search for a precision map found. The table's first row is its heading.
    pub fn tuning(&mut self, figures: &[(String, String)], curves: &[DepthCurve], trials: &[Vec<String>]) {
        self.page.figures(figures);
        let caption = "The mean KL of one family at w4 in one layer, in a model that is otherwise w8.";
        self.page.wide_chart("Depth curves", &depth::depth(curves), caption);
        self.page.collapsed_table("Every map that was run", trials, &[2]);
    }

    /// The page.
    pub fn finish(self) -> String {
        match self.machine {
            Some(machine) => self.page.finish(&format!("{} on {machine}", self.subject)),
            None => self.page.finish(&self.subject),
        }
    }
}

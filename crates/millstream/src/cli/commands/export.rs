//! `millstream export`

use std::path::PathBuf;

use clap::Args;

use crate::Result;
use crate::cli::flags::console_options;
use crate::cli::output::Output;

#[derive(Args)]
pub struct Export {
    /// What `compile -o` or `tune` wrote
    image: PathBuf,
    /// A folder that is new or empty, or holds only an earlier export
    #[arg(short, long, value_name = "DIR")]
    out: PathBuf,
    /// The image's checkpoint, if it has moved, or the image was compiled elsewhere
    #[arg(long, value_name = "MODEL")]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Export {
    pub fn run(&self) -> Result {
        let request = self.baseline.iter().fold(crate::Export::new(&self.out), crate::Export::baseline);
        self.output.show(&crate::export(&self.image, &request, &console_options())?)
    }
}

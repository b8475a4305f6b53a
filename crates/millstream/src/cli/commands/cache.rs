//! `millstream cache`

use clap::{Args, Subcommand};

use crate::Result;
use crate::cli::flags::console_options;
use crate::cli::output::Output;

#[derive(Args)]
pub struct Cache {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print one JSON object instead of text
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// Show the entries, the largest first; this is the default
    List,
    /// Remove entries that are not in use; whatever is needed again is made again. Downloads are Hugging Face's, and stay
    Clear {
        /// Ids or kinds, as `list` shows them [default: everything]
        #[arg(value_name = "ID|KIND")]
        entries: Vec<String>,
    },
}

impl Cache {
    pub fn run(&self) -> Result {
        let listing = match &self.action {
            Some(Action::Clear { entries }) => crate::clear_cache(entries, &console_options())?,
            Some(Action::List) | None => crate::list_cache(&console_options())?,
        };
        Output { json: self.json }.show(&listing)
    }
}

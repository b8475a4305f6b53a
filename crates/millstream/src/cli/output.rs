//! What commands print on stdout.

use std::fmt::Display;

use clap::Args;
use serde_json::Value;

use crate::Result;
use crate::cli::terminal::print;

#[derive(Args)]
pub struct Output {
    /// Print one JSON object instead of text
    #[arg(long)]
    pub json: bool,
}

impl Output {
    /// Prints what the library returned, in the form that was asked for.
    pub fn show(&self, result: &(impl serde::Serialize + Display)) -> Result {
        self.report(&serde_json::json!(result), result)
    }

    /// Prints a command's result in the form that was asked for.
    pub fn report(&self, json: &Value, text: impl Display) -> Result {
        if self.json { print(format_args!("{json}\n")) } else { print(format_args!("{text}\n")) }.map(drop)
    }
}

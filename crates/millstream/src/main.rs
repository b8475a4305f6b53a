//! The `millstream` command.

mod checked;
mod commands;
mod flags;
mod handwritten;
mod ids;
mod output;
mod programs;
mod rtl;

use std::process::ExitCode;

use clap::Parser;
use millstream_runtime::{Error, note};

/// An open NPU stack for language models.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    match Cli::parse().command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            note(format_args!("error: {error}"));
            ExitCode::from(match error {
                Error::CheckFailed(_) => 1,
                Error::Untrusted(_) => 3,
                _ => 2,
            })
        }
    }
}

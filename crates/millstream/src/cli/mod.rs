//! The `millstream` command.

mod arm_outputs;
mod board_profile;
mod checked;
mod commands;
mod flags;
mod handwritten;
mod ids;
mod journal;
mod output;
mod overwrite;
mod scoring;
mod timed;

use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};
use millstream_compiler::CompileError;
use millstream_runtime::{Error, note};

/// An open NPU stack for language models.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

/// A map meets its model in the compiler, which knows of no files.
fn name_the_map(error: Error, arguments: &ArgMatches) -> Error {
    let map = arguments.subcommand().and_then(|(_, flags)| flags.try_get_one::<String>("precision").ok()?);
    match (error, map) {
        (Error::Compile(CompileError::Precision(problem)), Some(map)) => Error::file(map.as_ref(), problem),
        (error, _) => error,
    }
}

/// Runs the command that the process was given.
pub fn main() -> ExitCode {
    let arguments = Cli::command().get_matches();
    let cli = Cli::from_arg_matches(&arguments).unwrap_or_else(|error| error.exit());
    let checked =
        arguments.subcommand().map_or(Ok(()), |(name, arguments)| overwrite::check(name, arguments));
    match checked
        .and_then(|()| cli.command.run(Cli::command()))
        .map_err(|error| name_the_map(error, &arguments))
    {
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

//! The `millstream` command.

mod choice;
mod commands;
mod device_flags;
mod flags;
mod ids;
pub mod messages;
mod numbers;
mod output;
mod overwrite;
mod scoring;
mod terminal;
mod timed;

use std::process::ExitCode;
use std::sync::Arc;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};
use millstream_compiler::CompileError;
use millstream_io::note;

use crate::{Error, ErrorKind};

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
    match (crate::recipe::compile_error(&error), map) {
        (Some(CompileError::Precision(problem)), Some(map)) => Error::file(map.as_ref(), problem),
        _ => error,
    }
}

/// Runs the command that the process was given.
pub fn main() -> ExitCode {
    millstream_io::adopt_observer(Arc::new(messages::Console));
    // A file that passes `ulimit -f` is then an error like any other, and no silent death.
    // SAFETY: ignoring a signal runs no code of ours.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let arguments = Cli::command().get_matches();
    let cli = Cli::from_arg_matches(&arguments).unwrap_or_else(|error| error.exit());
    let checked = arguments.subcommand().map_or(Ok(()), |(name, arguments)| {
        overwrite::check(name, arguments).and_then(|()| terminal::make_way_for_outputs(arguments))
    });
    match checked
        .and_then(|()| cli.command.run(Cli::command()))
        .map_err(|error| name_the_map(error, &arguments))
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            note(format_args!("error: {error}"));
            ExitCode::from(match error.kind() {
                ErrorKind::CheckFailed => 1,
                ErrorKind::Untrusted => 3,
                _ => 2,
            })
        }
    }
}

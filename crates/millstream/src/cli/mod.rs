//! The `millstream` command.

mod calibration;
mod choice;
mod commands;
mod device_flags;
mod flags;
mod launch;
mod memory_flag;
mod messages;
mod numbers;
mod output;
mod scoring;
mod terminal;
mod timed;

use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::ErrorKind;

/// An open NPU stack for language models.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

/// Runs the `millstream` command on these arguments, of which the first is the program's name. Returns its exit code.
pub fn command_line(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    // A file that passes `ulimit -f` is then an error like any other, and no silent death.
    // SAFETY: ignoring a signal runs no code of ours.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let parsed = Cli::command().try_get_matches_from(arguments);
    let (cli, arguments) = match parsed.and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches))) {
        Ok(parsed) => parsed,
        Err(usage) => {
            // Help that nobody reads is no failure.
            let _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    let ready = arguments.subcommand().map_or(Ok(()), |(_, flags)| terminal::make_way_for_outputs(flags));
    let Err(error) = ready.and_then(|()| cli.command.run(Cli::command())) else { return 0 };
    messages::note(format_args!("error: {error}"));
    match error.kind() {
        ErrorKind::CheckFailed => 1,
        ErrorKind::Untrusted => 3,
        _ => 2,
    }
}

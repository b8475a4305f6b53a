//! Keeps a command from writing over one of its own inputs.

use std::path::PathBuf;

use clap::ArgMatches;
use millstream_accuracy::Contract;
use millstream_import::Checkpoint;
use millstream_io::same_word;
use millstream_isa::Machine;
use millstream_quantize::Precision;
use millstream_tokenizer::TextFiles;

use crate::{Error, Result};

/// The arguments that name a file to write.
const OUTPUTS: [&str; 3] = ["out", "trace", "waveform"];

/// A built-in name wins over a file that is so named.
fn names_a_file(id: &str, choice: &str) -> bool {
    match id {
        "machine" => Machine::preset(choice).is_err(),
        "precision" => !Precision::WEIGHT_FORMATS.iter().any(|format| same_word(format.name(), choice)),
        "contract" => !Contract::named().any(|contract| same_word(&contract.name, choice)),
        _ => false,
    }
}

/// An argument's paths, and those of its choices that are names of files.
fn paths_in(arguments: &ArgMatches, id: &str) -> Vec<PathBuf> {
    let choices = arguments.try_get_many::<String>(id).ok().flatten().into_iter().flatten();
    let files = choices.filter(|choice| names_a_file(id, choice)).map(PathBuf::from);
    arguments.try_get_many::<PathBuf>(id).ok().flatten().into_iter().flatten().cloned().chain(files).collect()
}

/// A file itself, or the files of a checkpoint's folder.
fn files_of(input: PathBuf) -> Vec<PathBuf> {
    if !input.is_dir() {
        return vec![input];
    }
    let weights = Checkpoint::open(&input).map_or(Vec::new(), |checkpoint| checkpoint.files().to_vec());
    [weights, TextFiles::paths(&input)].concat()
}

/// Checks the arguments of any subcommand.
pub fn check(command: &str, arguments: &ArgMatches) -> Result {
    let paths = |written: bool| {
        let ids = arguments.ids().map(|id| id.as_str()).filter(move |id| OUTPUTS.contains(id) == written);
        ids.flat_map(|id| paths_in(arguments, id))
    };
    let outputs = paths(true).flat_map(|output| crate::cli::commands::files_written(command, output));
    for output in outputs.filter(|output| output.is_file()) {
        let place = output.canonicalize().map_err(Error::io("read", &output))?;
        if paths(false).flat_map(files_of).any(|input| input.canonicalize().is_ok_and(|input| input == place))
        {
            return Err(Error::file(&output, "this is one of the command's inputs; write to another file"));
        }
    }
    Ok(())
}

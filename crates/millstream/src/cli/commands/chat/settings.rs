//! A flag for each of the library's settings of generation.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use serde_json::Value;

use crate::{Generation, Result};

/// The names of the settings that were given, each with what was typed.
pub struct SettingFlags(Vec<(&'static str, String)>);

impl SettingFlags {
    pub fn generation(&self) -> Result<Generation> {
        self.0.iter().try_fold(Generation::new(), |generation, (name, text)| {
            let list = serde_json::from_str(text).ok().filter(Value::is_array);
            generation.set(name, &list.unwrap_or_else(|| text.as_str().into()))
        })
    }
}

impl Args for SettingFlags {
    fn augment_args(command: Command) -> Command {
        command.args(Generation::SETTINGS.iter().map(|&(name, help)| {
            // clap wants names that last as long as the process.
            let flag: &str = name.replace('_', "-").leak();
            Arg::new(name)
                .long(flag)
                .value_name("VALUE")
                .allow_hyphen_values(true)
                .help(help.trim_end_matches('.').replace('`', ""))
                .help_heading("Generation (each replaces the checkpoint's setting)")
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for SettingFlags {
    fn from_arg_matches(matches: &ArgMatches) -> std::result::Result<Self, clap::Error> {
        let given = |&(name, _): &(&'static str, _)| Some((name, matches.get_one::<String>(name)?.clone()));
        Ok(Self(Generation::SETTINGS.iter().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> std::result::Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}

//! What a checkpoint or a user asks of generation.

mod checkpoint;
mod table;
mod values;

pub(crate) use checkpoint::checkpoint_generation;
use millstream_io::same_word;
use serde_json::Value;
use values::FromJson;
pub use values::SettingError;
pub(crate) use values::{FINITE, NOT_NEGATIVE, POSITIVE, PROBABILITY};

use crate::{Error, Generation, Result};

macro_rules! settings {
    ($(#[doc = $help:literal] $name:ident: $type:ty => $($place:ident).+,)*) => {
        /// The settings that one party has given. They are [laid over](Self::over) those of another.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Settings {
            $(#[doc = $help] pub $name: Option<$type>,)*
        }

        impl Settings {
            /// Each one's name, and a sentence on what it does.
            pub const ALL: &[(&str, &str)] = &[$((stringify!($name), $help.trim_ascii())),*];

            /// Sets one by its name. Numbers may be in strings.
            pub fn set(&mut self, name: &str, value: &Value) -> Result {
                $(if same_word(name, stringify!($name)) {
                    self.$name = Some(read(stringify!($name), value)?);
                    return Ok(());
                })*
                Err(Error::UnknownSetting { name: name.to_owned() })
            }

            fn copy_to(&self, generation: &mut Generation) {
                $(if let Some(value) = &self.$name {
                    generation.$($place).+.clone_from(value);
                })*
            }
        }
    };
}

crate::for_each_setting!(settings);

fn read<T: FromJson>(setting: &'static str, value: &Value) -> Result<T> {
    Ok(T::from_json(value).ok_or_else(|| SettingError::new(setting, format_args!("be {}", T::EXPECTED)))?)
}

impl Settings {
    /// These settings, with `defaults` where there are none. A limit on the length replaces both forms of that limit.
    pub fn over(&self, defaults: &Generation) -> Generation {
        let mut generation = defaults.clone();
        if self.max_tokens.is_some() || self.max_length.is_some() {
            generation.max_tokens = usize::MAX;
            generation.max_length = usize::MAX;
        }
        if self.min_new_tokens.is_some() || self.min_length.is_some() {
            generation.processors.min_new_tokens = 0;
            generation.processors.min_length = 0;
        }
        self.copy_to(&mut generation);
        generation
    }

    /// The first of these that greedy decoding has no use for.
    pub fn first_cutoff(&self) -> Option<&'static str> {
        let cutoffs = [
            ("top_k", self.top_k.is_some()),
            ("top_p", self.top_p.is_some()),
            ("min_p", self.min_p.is_some()),
            ("top_h", self.top_h.is_some()),
            ("typical_p", self.typical_p.is_some()),
            ("epsilon_cutoff", self.epsilon_cutoff.is_some()),
            ("eta_cutoff", self.eta_cutoff.is_some()),
        ];
        cutoffs.into_iter().find_map(|(name, is_given)| is_given.then_some(name))
    }
}

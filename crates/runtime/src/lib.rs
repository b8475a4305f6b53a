//! Runs a compiled model on any device: sessions of tokens, sampling and chat.

mod chat;
mod context;
mod error;
mod generate;
mod lookup;
mod prompts;
mod sampling;
mod session;
mod settings;
mod stop_strings;

pub use chat::{Chat, Reply};
pub use context::{Context, ContextBound};
pub use error::Error;
pub use generate::{Ending, Generation, Speculation, generate};
pub use prompts::{Prompt, Prompter};
pub use sampling::{Processors, Sampler, Sampling};
pub use session::{Inspector, Session};
pub use settings::{SettingError, Settings};

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

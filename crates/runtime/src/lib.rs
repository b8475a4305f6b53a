//! Runs a compiled model on any device: sessions of tokens, sampling and chat.

mod chat;
mod error;
mod generate;
mod lookup;
mod prompts;
mod session;

pub use chat::{Chat, Reply};
pub use error::Error;
pub use generate::{Ending, Generation, Speculation, generate};
pub use prompts::{DEFAULT_MAX_TOKENS, Prompt, Prompter};
pub use session::Session;

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

//! Runs a compiled model on any device: image files and their cache, token sessions, and chat.

mod cache;
mod chat;
mod error;
pub mod files;
mod fits;
mod generate;
mod image;
mod lookup;
mod origin;
mod program_file;
mod progress;
mod prompts;
mod session;
mod source;

pub use cache::{CacheEntry, ImageCache};
pub use chat::{Chat, Reply};
pub use error::Error;
pub use fits::Fits;
pub use generate::{Ending, Generation, Speculation, generate};
pub use image::Image;
pub use program_file::{is_program_file, read_program, write_program};
pub use progress::{Progress, note};
pub use prompts::{DEFAULT_MAX_TOKENS, Prompt, Prompter};
pub use session::Session;
pub use source::Source;

/// What this crate and those above it return.
pub type Result<T = ()> = std::result::Result<T, Error>;

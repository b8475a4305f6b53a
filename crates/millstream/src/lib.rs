//! An open NPU stack for language models: a compiler, and an emulator and RTL that agree bit for bit.
//!
//! This is all that programs may rely on. The `millstream-*` crates beneath it are internal.
//!
//! | To | Use |
//! | --- | --- |
//! | Load a checkpoint and generate text | [`Model`] |
//! | Count its cycles on a [`Machine`] | [`profile`] |
//! | Build and run a network of your own | [`network`] |
//!
//! ```
//! use millstream::{Generation, Message, Model, Options, Prompt};
//!
//! # let (name, cache) = ("../../tests/models/llama", tempfile::tempdir().unwrap());
//! # let options = Options::new().cache(cache.path());
//! # /*
//! let (name, options) = ("HuggingFaceTB/SmolLM2-135M-Instruct", Options::new());
//! # */
//! let mut model = Model::load(name, &options)?;
//! let question = [Message::user("What is the capital of France?")];
//! let reply = model.generate(Prompt::Chat(&question), &Generation::new().max_tokens(20))?;
//! println!("{}", reply.text);
//! # assert!(!reply.ids.is_empty());
//! # Ok::<(), millstream::Error>(())
//! ```
//!
//! Work that takes seconds, such as a download, shows its progress on stderr, unless it is given an [`Observer`].

mod api;
mod cache;
#[cfg(feature = "cli")]
mod cli;
mod devices;
mod error;
#[cfg(feature = "cli")]
mod flag_names;
mod notes;
mod outputs;
mod overflow;
mod recipe;
#[cfg(feature = "server")]
mod server;
mod source;
mod stderr;

pub use api::*;
#[cfg(feature = "cli")]
pub use cli::command_line;
pub use devices::Device;
pub use error::{Error, Result};
pub use millstream_emulator::Kernels;
pub use millstream_image::Recurrence;
pub use millstream_io::{ErrorKind, Observer, Silent, Task};
// The command line reads numbers and paths as the library does.
#[cfg(feature = "cli")]
use millstream_io::{files::is_standard_output, float, number, size};
pub use stderr::Stderr;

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
//! Work that takes seconds, such as a download, shows its progress on stderr.

mod api;
mod choice;
mod cli;
mod devices;
mod recipe;
mod serve;
mod terminal;

pub use api::{
    Device, Ending, Error, Generation, Machine, Message, Model, Operator, Options, Precision, Profile,
    Prompt, Reply, Result, Work, network, profile,
};
/// The binary's entry, which is no part of the API.
#[doc(hidden)]
pub use cli::main as command_line;

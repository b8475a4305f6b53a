//! From messages to token ids, and from ids back to text.
//!
//! Everything is built from a [`TextFiles`], so it works alike from a folder and from an image.
//! Nothing here knows a device or a model's architecture.
//!
//! ```
//! use millstream_tokenizer::{ChatTemplate, Message, TextFiles, Tokenizer};
//!
//! # let folder = std::path::Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/models/llama"));
//! let files = TextFiles::read(folder)?;
//! let prompt = ChatTemplate::new(&files)?.render(&[Message::new("user", "Hello")], true)?;
//! let tokenizer = Tokenizer::new(&files)?;
//! // The template has written the special tokens already.
//! let ids = tokenizer.encode(&prompt, false)?;
//! assert_eq!(tokenizer.decode(&ids, true), "user\nHello\nassistant\n");
//! # Ok::<(), millstream_tokenizer::Error>(())
//! ```

mod config;
mod error;
mod files;
mod generation;
mod limits;
mod messages;
mod template;
mod tokenizer;

pub use error::Error;
pub use files::TextFiles;
pub use generation::{generation_config, stop_tokens};
pub use messages::{Message, MessageError, read_messages};
pub use template::ChatTemplate;
pub use tokenizer::{StreamDecoder, Tokenizer};

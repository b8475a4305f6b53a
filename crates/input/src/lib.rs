//! Input as people really save it. Every format is read through this crate, so all of them forgive the same things:
//! a byte order mark, any line ends, letter case, stray spaces and the spelling of a number.

mod error;
mod file;
pub mod json;
pub mod limits;
pub mod names;
mod settings;
mod spelling;

pub use error::Error;
pub use file::{check_size, decode_text, read, read_text, refuse_lfs_pointer, require_regular};
pub use settings::Settings;
pub use spelling::{Scalar, float, number, plain_word, same_word, switch, whole_number};

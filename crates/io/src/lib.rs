//! What every crate shares of the outside world: files, the kinds of failure, tables of text, and the observer of progress.
//!
//! Every format is read through this crate, so all of them forgive the same things: a byte order mark, any line ends,
//! letter case, stray spaces and the spelling of a number.

mod error;
pub mod files;
pub mod json;
pub mod limits;
pub mod names;
mod observer;
mod settings;
mod spelling;
pub mod table;

pub use error::{Error, ErrorKind, Failure};
pub use observer::{
    Cancelled, Observer, Progress, Silent, Task, adopt_observer, check_cancelled, note, observe, observer,
};
pub use settings::Settings;
pub use spelling::{
    Scalar, count, float, in_unit, number, plain_word, same_word, size, switch, whole_number,
};

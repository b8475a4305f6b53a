//! Chooses a format for each matrix, and fits its weights to that format.

mod calibrate;
mod error;
mod feedback;
mod fit;
mod fits;
mod group;
mod lanes;
mod linalg;
mod map_file;
mod mxfp4;
mod own_format;
mod pack;
mod precision;
mod scope;
mod viterbi;

pub use calibrate::{Calibration, CalibrationText, FastProducts, Fit, Fitted, check_overflow};
pub use error::{Error, MapError, RuleError};
pub use fits::Fits;
pub use own_format::{AnyFormat, Extremes, OwnFormat};
pub use pack::{pack_rows, rounded_rows};
pub use precision::{CacheBits, Precision, Rule, StateBits, TunedImage};
pub use scope::{FAMILIES, Runs, Scope, family_name, tensor_kind};

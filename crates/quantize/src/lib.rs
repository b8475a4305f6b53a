//! Chooses a format for each matrix, and fits its weights to that format.

mod calibrate;
mod error;
mod factor;
mod feedback;
mod fit;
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

pub use calibrate::{
    Band, CalibrationText, CalibrationWindow, FastProducts, Fits, Fitted, Fitting, Methods, Sensitivity,
    check_overflow,
};
pub use error::{Error, MapError, RuleError};
pub use linalg::measure_flops_per_second;
pub use own_format::{AnyFormat, Extremes, OwnFormat};
pub use pack::{pack_rows, rounded_rows, unpack_row};
pub use precision::{CacheBits, Precision, Rule, StateBits, TunedImage};
pub use scope::{FAMILIES, Runs, Scope, family_name, tensor_kind};

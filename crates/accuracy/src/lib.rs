//! Measures how far a quantized model strays from its baseline, judges that against a contract, and searches
//! for the fewest bytes that pass.

mod calibration;
mod candidate;
mod contract;
mod contract_file;
mod corpus;
mod duration;
mod encoder;
mod error;
mod evaluator;
mod float;
mod generated;
mod health;
mod measure;
mod measures;
mod position;
mod report;
mod study;
mod table;
mod tune;

pub use calibration::{BUILT_IN, Calibrating, CalibrationCorpus, is_built_in};
pub use candidate::Candidate;
pub use contract::{Contract, Criterion, Judgement, Verdict};
pub use corpus::{Corpus, Coverage, RecordError, Source, Text, Window, Windows};
pub use encoder::Encoder;
pub use error::Error;
pub use evaluator::{Evaluator, Store, roomy_machine};
pub use health::{Invalid, LEAST_POSITIONS};
pub use measures::{Measures, Scores};
pub use position::Position;
pub use report::{Figure, Report, Row};
pub use study::{Compared, Entry, Evaluation, Findings, Study, Token};
pub use tune::{Goal, Outcome, Tuned, Tuning};

pub(crate) type Result<T = (), E = Error> = std::result::Result<T, E>;

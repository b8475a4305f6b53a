//! Measures how far a quantized model strays from its `w16` baseline, judges that against a contract, and searches
//! for the fewest bytes that pass.

mod contract;
mod contract_file;
mod corpus;
mod encoder;
mod error;
mod generated;
mod health;
mod lab;
mod measure;
mod measures;
mod passages;
mod position;
mod records;
mod report;
mod subject;
mod tune;

pub use contract::{Contract, Criterion, Judgement, Verdict};
pub use corpus::{Corpus, Coverage, Windows};
pub use encoder::Encoder;
pub use error::Error;
pub use health::{Invalid, LEAST_POSITIONS};
pub use lab::{Lab, Store, roomy_machine};
pub use measure::evaluate;
pub use measures::Measures;
pub use position::Position;
pub use records::RecordError;
pub use report::{Figure, Report};
pub use subject::Subject;
pub use tune::{Goal, Outcome, Tuned, Tuning};

pub(crate) type Result<T = (), E = Error> = std::result::Result<T, E>;

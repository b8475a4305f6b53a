//! The public library: one call for each job.

mod assembly;
mod bench;
#[cfg(feature = "cli")]
pub(crate) mod board;
mod caching;
mod calibrate;
mod compare;
mod compile;
mod eval;
mod exec;
mod export;
mod generation;
mod logits;
mod machine;
mod message;
mod model;
mod modelled;
pub mod network;
mod options;
mod precision;
mod profiling;
mod program;
mod prompter;
mod reply;
mod report;
mod rtl_export;
mod rtl_folder;
mod scoring;
mod settings;
mod sweep;
mod token_ids;
mod tune;
mod verify;

pub use assembly::{Assemble, Disassemble, Listing, assemble, disassemble};
pub use bench::{Bench, Speed, bench};
pub use caching::{CacheEntry, CacheListing, clear_cache, list_cache};
pub use compare::{Compare, Comparison, compare};
pub use compile::{Compile, Compiled, compile};
pub use eval::{Eval, EvalReport, eval};
pub use exec::{Exec, Executed, Packed, Shown, exec};
pub use export::{Export, Exported, export};
pub use generation::Generation;
pub use logits::{WrittenLogits, write_logits};
pub use machine::Machine;
pub use message::Message;
pub use model::Model;
pub use modelled::ModelledStep;
pub use options::Options;
pub use precision::Precision;
pub use profiling::{Engine, MemoryModel, Operator, Profile, Profiling, Work, profile};
pub use program::Program;
pub use prompter::{PreparedPrompt, Prompt, Prompter};
pub use reply::{Ending, Reply, Speculation};
pub use report::{Report, Reporting, report};
pub use rtl_export::{ExportRtl, ExportedRtl, export_rtl};
pub use scoring::Scoring;
pub use sweep::{Sweep, SweepReport, sweep};
pub use token_ids::TokenIds;
pub use tune::{Tune, TuneReport, tune};
pub use verify::{CycleCounts, Divergence, Verification, Verify, verify};

/// A path need not be UTF-8, but JSON must.
fn lossy_path<S: serde::Serializer>(path: &std::path::Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

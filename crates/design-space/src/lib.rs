//! Answers an architect's questions: how many cycles a model takes and where they go, which machine to build, and
//! which trick pays.

mod accounts;
mod assumptions;
mod compare;
mod design;
mod error;
mod estimator;
mod floor;
mod numbers;
mod profile;
mod profiler;
mod programs;
mod report;
mod routes;
mod setting;
mod sweep;
mod table;
mod trace;
mod work;

pub use assumptions::{Assumptions, MachineLabel};
pub use compare::{Comparison, OutputCheck, check_outputs};
pub use design::Design;
pub use error::{DesignError, ProfileError};
pub use estimator::{ANALYTIC_ERROR, Estimator};
pub use millstream_cost_model::Dram;
pub use profile::{Engine, LayerProfile, Ledger, Profile, Share, UnitProfile};
pub use profiler::{Profiler, show_progress};
pub use programs::Programs;
pub use report::{DepthCurve, Report};
pub use routes::RecordedRoutes;
pub use setting::{FindPrecision, Setting, SettingError};
pub use sweep::{Axis, Results, Shard, Shortfall, Sweep, SweepError, SweptModel, result_files};
pub use table::{Rows, text_table};
pub use work::{DEFAULT_POSITION, Work};

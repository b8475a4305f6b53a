//! Answers an architect's questions: how many cycles a model takes and where they go, which machine to build, and
//! which trick pays.

mod accounts;
mod assumptions;
mod attribution;
mod bottleneck;
mod compare;
mod design;
mod engine;
mod error;
mod estimator;
mod floor;
mod label;
mod model_name;
mod numbers;
mod profile;
mod profiler;
mod programs;
mod range;
mod report;
mod resource;
mod routes;
mod setting;
mod sweep;
mod trace;
mod work;
mod workload;

pub use assumptions::{Assumptions, ModelWork};
pub use bottleneck::{Bottleneck, Change, Inquiry, LISTED_CHANGES};
pub use compare::{Comparison, OutputCheck, check_outputs};
pub use design::Design;
pub use engine::Engine;
pub use error::{DesignError, ProfileError};
pub use estimator::Estimator;
pub use label::{MachineLabel, held_back_rates};
pub use model_name::model_name;
pub use profile::{LayerProfile, Ledger, Profile, Share, UnitProfile};
pub use profiler::{Profiler, show_progress};
pub use programs::Programs;
pub use range::ANALYTIC_ERROR;
pub use report::{DepthCurve, QualityPoint, Report};
pub use resource::Resource;
pub use routes::RecordedRoutes;
pub use setting::{FindPrecision, Setting, SettingError};
pub use sweep::{Axis, Results, Shard, Shortfall, Sweep, SweepError, SweptModel, inert, result_files};
pub use work::{DEFAULT_POSITION, Work};
pub use workload::{Kernel, Workload};

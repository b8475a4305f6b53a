//! Answers an architect's questions: how many cycles a model takes and where they go, which machine to build, and
//! which trick pays.

mod area;
mod books;
mod compare;
mod design;
mod estimator;
mod floor;
mod numbers;
mod profile;
mod profiler;
mod programs;
mod report;
mod routes;
mod sweep;
mod trace;
mod work;

pub use area::{Area, AreaModel};
pub use compare::Comparison;
pub use design::{Design, Setting};
pub use estimator::{ANALYTIC_ERROR, Estimator};
pub use millstream_cost_model::Dram;
pub use profile::{Engine, LaneProfile, LayerProfile, Ledger, Profile, Share};
pub use profiler::{ProfileError, Profiler};
pub use programs::Programs;
pub use report::{DepthCurve, Report};
pub use routes::RecordedRoutes;
pub use sweep::{Axis, Findings, MAX_POINTS, Phase, Point, Recheck, Sweep};
pub use work::Work;

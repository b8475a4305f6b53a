//! Answers an architect's questions about a compiled model: how many cycles, where they go, and how few there
//! could be.

mod floor;
mod profile;
mod profiler;
mod routes;
mod trace;
mod work;

pub use millstream_timing::Dram;
pub use profile::{LaneProfile, LayerProfile, Profile, Share};
pub use profiler::{ProfileError, Profiler};
pub use routes::RecordedRoutes;
pub use work::Work;

//! Version 2. `docs/formats.md` says what each field means.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The roles of an entry point's buffers, and the names that the compiler gives the buffers in them.
pub const EMBEDDINGS: &str = "embeddings";
pub const LOGITS: &str = "logits";
/// The format of a placement that is not packed.
pub const FLOATS: &str = "f32";

#[derive(Serialize, Deserialize)]
pub struct Image {
    pub architecture: String,
    /// By dotted key.
    pub machine: BTreeMap<String, u64>,
    pub needs: Needs,
    pub precision: Precision,
    pub recurrence: String,
    pub context: usize,
    pub max_context: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original_context: Option<usize>,
    pub dram: Dram,
    pub buffers: BTreeMap<String, Buffer>,
    pub entry_points: Vec<EntryPoint>,
    #[serde(default)]
    pub placements: Vec<Placement>,
    pub routes: Vec<Routes>,
    pub recurrent: bool,
    pub rings: Vec<Span>,
    pub ring_slack: Option<usize>,
    pub weights: u64,
    pub weight_bytes: u64,
    pub demands: Vec<Demand>,
    pub draft_demands: Vec<Demand>,
    pub embedding: Embedding,
    pub text_files: Vec<(String, u64)>,
    pub config_digest: String,
    pub weights_digest: String,
    pub calibration: Option<Calibration>,
    /// Where version 1 said that the checkpoint was.
    #[serde(skip)]
    pub checkpoint: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Needs {
    pub scratchpad_bytes: u64,
    pub loop_instructions: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Precision {
    pub name: String,
    pub map: String,
}

#[derive(Serialize, Deserialize)]
pub struct Dram {
    pub read_only_bytes: u64,
    pub total_bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Buffer {
    pub address: u64,
    pub stride: u32,
    pub width: usize,
}

#[derive(Serialize, Deserialize)]
pub struct EntryPoint {
    pub name: String,
    pub address: u64,
    pub instructions: u32,
    pub max_rows: usize,
    /// Left out if it is 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_rows: Option<usize>,
    /// Left out for one stage with one tile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tiling: Option<Tiling>,
    /// What `r1` onwards hold.
    pub arguments: Vec<String>,
    /// For each role, the name of a buffer that the host fills.
    pub inputs: BTreeMap<String, String>,
    /// For each role, the name of a buffer that the host may read.
    pub outputs: BTreeMap<String, String>,
    pub sections: Vec<Section>,
}

#[derive(Serialize, Deserialize)]
pub struct Tiling {
    pub stages: usize,
    pub tiles: Vec<usize>,
    pub spilled_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Section {
    pub start: usize,
    pub label: String,
    pub layer: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct Placement {
    pub tensor: String,
    pub first_element: usize,
    /// Left out if it is false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub draft: bool,
    pub first_row: usize,
    pub rows: usize,
    pub cols: usize,
    /// A weight format, or [`FLOATS`].
    pub format: String,
    pub address: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Routes {
    pub layer: Option<usize>,
    pub weights: Buffer,
}

#[derive(Serialize, Deserialize)]
pub struct Span {
    pub address: u64,
    pub bytes: u64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Demand {
    pub label: String,
    pub layer: Option<usize>,
    pub flops: u64,
    /// Version 1 did not count these two.
    pub passes: Option<u64>,
    pub position_passes: Option<u64>,
    pub weight_bytes: u64,
    pub token_read_bytes: u64,
    pub token_write_bytes: u64,
    pub state_bytes: u64,
    pub expert_bytes: u64,
    pub position_flops: u64,
    pub position_bytes: u64,
    pub window: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct Embedding {
    pub rows: usize,
    pub cols: usize,
    pub element: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Calibration {
    pub fingerprints: Vec<u64>,
    pub head_centre: Option<u64>,
    pub copied_from: Option<String>,
}

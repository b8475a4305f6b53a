//! The flag that chooses a model of DRAM.

use clap::Args;

use crate::MemoryModel;
use crate::cli::choice::one_of;

#[derive(Args)]
pub struct MemoryFlag {
    /// The model of DRAM: the machine's own latencies and rates; our model of banks and rows; or DRAMsim3, which needs a build with `--features dramsim3`
    #[arg(long, ignore_case = true, default_value = "fast", value_parser = one_of(MemoryModel::ALL, MemoryModel::keyword))]
    pub memory: MemoryModel,
}

//! The K26's power monitor, an INA260 on the module's 5 V supply.

use std::path::{Path, PathBuf};

use super::failed;
use crate::kv260::Result;

/// It measures the whole module: the processor, the FPGA and the DRAM.
pub struct PowerMonitor(PathBuf);

impl PowerMonitor {
    /// `root` is the folder that holds `sys`. Kernels call the monitor `ina260` or `ina260_u14`.
    pub fn find(root: &Path) -> Option<Self> {
        let is_ours = |folder: &PathBuf| {
            std::fs::read_to_string(folder.join("name")).is_ok_and(|name| name.starts_with("ina260"))
        };
        let folder = root
            .join("sys/class/hwmon")
            .read_dir()
            .ok()?
            .flatten()
            .map(|entry| entry.path())
            .find(is_ours)?;
        Some(Self(folder.join("power1_input")))
    }

    /// Its latest reading.
    pub fn watts(&self) -> Result<f64> {
        let text = std::fs::read_to_string(&self.0);
        let microwatts = text.and_then(|text| text.trim().parse::<u64>().map_err(std::io::Error::other));
        Ok(microwatts.map_err(failed("read", &self.0))? as f64 / 1e6)
    }
}

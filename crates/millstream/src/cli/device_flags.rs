//! The flags that choose a device and set it up.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use crate::cli::choice::one_of;
use crate::cli::numbers::{real, whole};
use crate::{Device, Kernels, Options};

#[derive(Args, Default)]
pub struct Threads {
    /// Threads to use [default: the cores available]
    #[arg(long, value_name = "N", value_parser = whole::<usize>)]
    threads: Option<usize>,
}

impl Threads {
    pub fn apply(&self, options: Options) -> Options {
        options.with(self.threads, Options::threads)
    }
}

#[derive(Args, Default)]
pub struct DeviceFlags {
    /// What runs the programs: the fast emulator, the core under Verilator, this KV260's FPGA, or the board's driver on a simulated board [default: emulator, but rtl for `verify`]
    #[arg(long, ignore_case = true, value_parser = one_of(Device::ALL, Device::keyword))]
    pub device: Option<Device>,
    #[command(flatten)]
    threads: Threads,
    /// The emulator's kernels; all give the same bits [default: the fastest that this processor has]
    #[arg(long, ignore_case = true, value_parser = one_of(&Kernels::ALL, Kernels::name))]
    kernels: Option<Kernels>,
    /// RTL: stall the memory at random from this seed, and unsettle the board top's clocks; it changes cycles and never bytes
    #[arg(long, value_name = "SEED", value_parser = whole::<u64>)]
    stalls: Option<u64>,
    /// RTL: dump every signal to a VCD file; this needs a slower build of its own
    #[arg(long, value_name = "FILE.vcd")]
    pub waveform: Option<PathBuf>,
    /// RTL: the cycles to dump, counted over all programs [default: 0..10000]
    #[arg(long, value_name = "FIRST..END", requires = "waveform", value_parser = cycles)]
    waveform_cycles: Option<Range<u64>>,
    /// RTL: build the core from this edited copy of the folder `rtl`
    #[arg(long, value_name = "FOLDER")]
    rtl_sources: Option<PathBuf>,
    /// Give up on a program after so many cycles; the emulator counts the fewest that the machine could take
    #[arg(long, value_name = "N", value_parser = whole::<u64>)]
    cycle_limit: Option<u64>,
    /// Board: reset the core if one program takes longer than this; board-rtl counts simulated time [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
}

impl DeviceFlags {
    pub fn apply(&self, options: Options) -> Options {
        self.threads
            .apply(options)
            .with(self.device, Options::device)
            .with(self.kernels, Options::kernels)
            .with(self.stalls, Options::stalls)
            .with(self.waveform.clone(), Options::waveform)
            .with(self.waveform_cycles.clone(), Options::waveform_cycles)
            .with(self.rtl_sources.clone(), Options::rtl_sources)
            .with(self.cycle_limit, Options::cycle_limit)
            .with(self.timeout, Options::timeout)
    }
}

fn cycles(text: &str) -> Result<Range<u64>, &'static str> {
    let range = text.split_once("..").and_then(|(first, end)| Some(whole(first).ok()?..whole(end).ok()?));
    range.filter(|range| !range.is_empty()).ok_or("expected two rising numbers, such as 500..2000")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = real(text).ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("expected a positive number of seconds, such as 120 or 0.5")
}

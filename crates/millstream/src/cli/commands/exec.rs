//! `millstream exec`

use std::path::PathBuf;

use clap::Args;

use crate::cli::device_flags::DeviceFlags;
use crate::cli::flags::MachineFlags;
use crate::cli::launch::LaunchFlags;
use crate::cli::numbers::whole;
use crate::cli::output::Output;
use crate::{Program, Result};

#[derive(Args)]
pub struct Exec {
    /// Assembly, or a file that `asm` wrote. DRAM is writable from address 0x1000000
    program: PathBuf,
    /// Afterwards, print so many f32 from a DRAM address; may be repeated
    #[arg(long, value_name = "ADDRESS:COUNT", value_parser = floats_at)]
    show: Vec<(u64, usize)>,
    /// The same from an address of the scratchpad
    #[arg(long, value_name = "ADDRESS:COUNT", value_parser = floats_at)]
    show_scratchpad: Vec<(u64, usize)>,
    /// Afterwards, write writable DRAM here, as far as the input or the program wrote it
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    machine: MachineFlags,
    #[command(flatten)]
    device: DeviceFlags,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    launch: LaunchFlags,
}

fn floats_at(text: &str) -> std::result::Result<(u64, usize), String> {
    let (address, count) =
        text.split_once(':').ok_or("expected an address and a count, such as 0x1000000:32")?;
    Ok((whole(address)?, whole(count)?))
}

impl Exec {
    pub fn run(&self) -> Result {
        let request = self.launch.request();
        let request =
            self.show.iter().fold(request, |request, &(address, count)| request.show(address, count));
        let shown = self.show_scratchpad.iter();
        let request =
            shown.fold(request, |request, &(address, count)| request.show_scratchpad(address, count));
        let request = self.out.iter().fold(request, crate::Exec::out);
        let options = self.device.apply(self.machine.options()?);
        self.output.show(&crate::exec(&Program::open(&self.program)?, &request, &options)?)
    }
}

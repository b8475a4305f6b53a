//! `millstream exec`

use std::path::PathBuf;

use clap::Args;

use crate::cli::device_flags::DeviceFlags;
use crate::cli::flags::MachineFlags;
use crate::cli::numbers::whole;
use crate::cli::output::Output;
use crate::{Program, Result};

#[derive(Args)]
pub struct Exec {
    /// Assembly, or a file that `asm` wrote. DRAM is writable from address 0x1000000
    program: PathBuf,
    /// The value of the next argument register, from r1; may be repeated
    #[arg(long = "arg", value_name = "N", allow_negative_numbers = true, value_parser = whole::<i64>)]
    arguments: Vec<i64>,
    /// Put this at the start of writable DRAM: a JSON array of numbers as f32, or anything else as it is
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Afterwards, print so many f32 from a DRAM address; may be repeated
    #[arg(long, value_name = "ADDRESS:COUNT", value_parser = floats_at)]
    show: Vec<(u64, usize)>,
    /// Afterwards, write writable DRAM here, as far as the input or the program wrote it
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    machine: MachineFlags,
    #[command(flatten)]
    device: DeviceFlags,
    #[command(flatten)]
    output: Output,
}

fn floats_at(text: &str) -> std::result::Result<(u64, usize), String> {
    let (address, count) =
        text.split_once(':').ok_or("expected an address and a count, such as 0x1000000:32")?;
    Ok((whole(address)?, whole(count)?))
}

impl Exec {
    pub fn run(&self) -> Result {
        let request = self.arguments.iter().copied().fold(crate::Exec::new(), crate::Exec::arg);
        let request = self.input.iter().fold(request, crate::Exec::input);
        let request =
            self.show.iter().fold(request, |request, &(address, count)| request.show(address, count));
        let request = self.out.iter().fold(request, crate::Exec::out);
        let options = self.device.apply(self.machine.options()?);
        self.output.show(&crate::exec(&Program::open(&self.program)?, &request, &options)?)
    }
}

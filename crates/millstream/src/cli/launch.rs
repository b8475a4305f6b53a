//! The flags that start a program which was written by hand.

use std::path::PathBuf;

use clap::Args;

use crate::Exec;
use crate::cli::numbers::whole;

#[derive(Args)]
#[command(next_help_heading = "For a hand-written program")]
pub struct LaunchFlags {
    /// The value of the next argument register, from r1; may be repeated
    #[arg(long = "arg", value_name = "N", allow_negative_numbers = true, value_parser = whole::<i64>)]
    arguments: Vec<i64>,
    /// Put this at the start of writable DRAM: a JSON array of numbers as f32, or anything else as it is
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Pack a flat JSON array, in rows of INPUTS weights, into writable DRAM, such as 0x1100000:w4:64:weights.json; may be repeated
    #[arg(long, value_name = "ADDRESS:FORMAT:INPUTS:FILE", value_parser = matrix_at)]
    matrix: Vec<(u64, String, usize, PathBuf)>,
    /// Add the waits that the program lacks
    #[arg(long)]
    place_waits: bool,
}

fn matrix_at(text: &str) -> Result<(u64, String, usize, PathBuf), String> {
    let [address, format, inputs, file] = Vec::from_iter(text.splitn(4, ':'))[..] else {
        return Err(
            "expected an address, a format, a row's length and a file, such as 0x1100000:w4:64:w.json".into(),
        );
    };
    Ok((whole(address)?, format.to_owned(), whole(inputs)?, file.into()))
}

impl LaunchFlags {
    pub fn request(&self) -> Exec {
        let request =
            self.arguments.iter().copied().fold(Exec::new().place_waits(self.place_waits), Exec::arg);
        let request = self.input.iter().fold(request, Exec::input);
        self.matrix.iter().fold(request, |request, (address, format, inputs, file)| {
            request.matrix(*address, format, *inputs, file)
        })
    }
}

//! `millstream exec`

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use millstream_compiler::verify;
use millstream_io::{files, float, note, whole_number};
use millstream_isa::{ARGUMENTS, Arguments, Entry, encode_program};
use serde_json::json;

use crate::cli::device_flags::DeviceFlags;
use crate::cli::flags::MachineFlags;
use crate::cli::handwritten::{self, WRITABLE_BYTES, WRITABLE_START};
use crate::cli::output::Output;
use crate::{Error, Result};

const MOST_SHOWN: i64 = 1 << 20;

#[derive(Args)]
pub struct Exec {
    /// Assembly, or a file that `asm` wrote. DRAM is writable from address 0x1000000
    program: PathBuf,
    /// The value of the next argument register, from r1; may be repeated
    #[arg(long = "arg", value_name = "N", allow_negative_numbers = true, value_parser = number)]
    arguments: Vec<i64>,
    /// Put this at the start of writable DRAM: a .json array of numbers as f32, or any other file as it is
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Afterwards, print so many f32 from a DRAM address; may be repeated
    #[arg(long, value_name = "ADDRESS:COUNT", value_parser = floats_at)]
    show: Vec<(u64, usize)>,
    /// Afterwards, write writable DRAM here, up to the last word that is not zero
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    machine: MachineFlags,
    #[command(flatten)]
    device: DeviceFlags,
    #[command(flatten)]
    output: Output,
}

fn number(text: &str) -> std::result::Result<i64, &'static str> {
    whole_number(text).ok_or("expected a whole number, such as 64 or 0x40")
}

fn floats_at(text: &str) -> std::result::Result<(u64, usize), String> {
    let (address, count) =
        text.split_once(':').ok_or("expected an address and a count, such as 0x1000000:32")?;
    match (number(address)?, number(count)?) {
        (address @ 0.., count @ 0..=MOST_SHOWN) => Ok((address as u64, count as usize)),
        _ => Err(format!("the address may not be negative, and the count must be from 0 to {MOST_SHOWN}")),
    }
}

impl Exec {
    pub fn run(&self) -> Result {
        let mut arguments = Arguments::default();
        let too_many = || {
            Error::refusal(format!(
                "--arg is given {} times, but there are {ARGUMENTS} argument registers",
                self.arguments.len()
            ))
        };
        arguments.get_mut(..self.arguments.len()).ok_or_else(too_many)?.copy_from_slice(&self.arguments);
        let (program, machine) = (handwritten::read(&self.program)?, self.machine.machine()?);
        let limits = handwritten::limits(&machine);
        verify(&program, &machine, &limits).map_err(|error| Error::file(&self.program, error))?;

        let (mut image, writable_bytes) =
            (encode_program(&program), limits.dram.total_bytes - WRITABLE_START);
        image.resize(WRITABLE_START as usize, 0);
        let mut device = self.device.devices().start(&machine, Arc::new(image), writable_bytes)?;
        if let Some(path) = &self.input {
            device.write(WRITABLE_START, &read_input(path)?).map_err(|error| Error::file(path, error))?;
        }
        device
            .run(Entry { address: 0, instructions: program.len() as u32 }, &arguments)
            .map_err(|error| Error::file(&self.program, error))?;

        let mut read = |address: u64, bytes: usize| {
            let mut buffer = vec![0; bytes];
            device.read(address, &mut buffer).map(|()| buffer)
        };
        let (mut text, mut shown) = (format!("Verified and ran {} instructions", program.len()), Vec::new());
        for &(address, count) in &self.show {
            let values: Vec<f32> = read(address, 4 * count)?
                .as_chunks()
                .0
                .iter()
                .map(|&word| f32::from_le_bytes(word))
                .collect();
            text += &format!("\n{address:#x}: {values:?}");
            // JSON has no infinity and no NaN, so the bits go along.
            shown.push(json!({"address": address, "values": values, "bits": values.iter().map(|x| x.to_bits()).collect::<Vec<_>>()}));
        }
        if let Some(out) = &self.out {
            let dram = read(WRITABLE_START, writable_bytes as usize)?;
            let words =
                dram.as_chunks::<4>().0.iter().rposition(|word| *word != [0; 4]).map_or(0, |last| last + 1);
            files::write(out, &dram[..4 * words])?;
        }
        self.output.report(&json!({"instructions": program.len(), "shown": shown}), text)
    }
}

fn read_input(path: &Path) -> Result<Vec<u8>> {
    if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        let bytes = files::read(path, WRITABLE_BYTES)?;
        if bytes.trim_ascii().starts_with(b"[") && bytes.trim_ascii().ends_with(b"]") {
            note(format_args!(
                "Warning: {} looks like JSON, but only a name that ends in .json is read as that; taking its raw bytes",
                path.display()
            ));
        }
        return Ok(bytes);
    }
    let values = millstream_io::json::read_numbers(path, "an f32", float)?;
    Ok(values.iter().flat_map(|x| x.to_le_bytes()).collect())
}

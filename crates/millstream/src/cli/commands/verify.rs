//! `millstream verify`

use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Mutex;

use clap::Args;
use millstream_drivers::verilated::{Difference, Mismatch};
use millstream_image::{Image, Manifest, ProgramInfo};
use millstream_io::note;
use millstream_isa::operand::Space;
use millstream_runtime::{Sampler, Sampling, Session};
use serde_json::{Value, json};

use crate::cli::checked::{Checked, Cycles, Findings};
use crate::cli::flags::RunFlags;
use crate::cli::ids::{self, Ids};
use crate::cli::output::Output;
use crate::{Device as DeviceKind, Error, Result};

#[derive(Args)]
pub struct Verify {
    /// A hub name, a checkpoint's folder or an image
    model: PathBuf,
    /// Tokens that the emulator alone reads first, to fill the caches and the state
    #[arg(long, value_name = "P", default_value_t = 0)]
    position: usize,
    /// Tokens that the device then reads as a prompt
    #[arg(long, value_name = "N", default_value_t = 2)]
    prefill: usize,
    /// Decode steps that follow, each on the greediest token after the last
    #[arg(long, value_name = "N", default_value_t = 2)]
    tokens: usize,
    /// A JSON array of the ids to begin with [default: 100, 101 and so on]
    #[arg(long, value_name = "FILE.json")]
    ids: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    run: RunFlags,
}

impl Verify {
    pub fn run(&self) -> Result {
        if self.prefill == 0 && self.tokens == 0 {
            return Err(Error::refusal("--prefill and --tokens are both 0, so nothing would run".to_owned()));
        }
        let kind = self.run.device.devices().checked_kind()?;
        let file = self.ids.as_deref().map(Ids::read).transpose()?;
        let read = self.position.saturating_add(self.prefill);
        let positions = read.saturating_add(self.tokens);
        let given = file.as_ref().map(|file| file.between(read, positions)).transpose()?;

        let image = self.run.image(&self.model, positions)?;
        let Manifest { context, .. } = image.manifest();
        // The session would say so too, but only after the core has been built.
        if positions > *context {
            return Err(
                millstream_runtime::Error::ContextFull { needed: positions, context: *context }.into()
            );
        }
        let device = Checked::new(&self.run.device.devices(), image.clone())?;
        let findings = device.findings.clone();
        let mut session = self.run.session_on(image.clone(), Box::new(device))?;
        session.check_room(positions)?;
        file.iter().try_for_each(|file| file.check(&session))?;
        let mut ids = given.map_or_else(|| ids::counted(&image, read.max(1)), <[u32]>::to_vec);

        let outcome = self.feed(&mut session, &mut ids, &findings);
        let findings = findings.lock().unwrap();
        let (mut json, mut text) = report(&findings, kind);
        json["ids"] = json!(ids);
        let Some((info, mismatch)) = &findings.mismatch else {
            outcome?;
            if self.run.device.devices().rtl.stalls() {
                note("The simulator's memory has no stalls, so it predicts fewer cycles");
            }
            return self.output.report(&json, text);
        };
        (json["mismatch"], text) = describe(kind, &image, info, mismatch, session.tokens().len())?;
        if self.output.json {
            self.output.report(&json, "")?;
        }
        Err(Error::check_failed(text))
    }

    /// Adds to `ids` the tokens that it chooses, the one after the last step included.
    fn feed(&self, session: &mut Session, ids: &mut Vec<u32>, findings: &Mutex<Findings>) -> Result {
        let (steps, mut greedy) = (std::iter::repeat_n(1, self.tokens), Sampler::new(Sampling::default())?);
        for (number, length) in [self.position, self.prefill].into_iter().chain(steps).enumerate() {
            findings.lock().unwrap().skipping = number == 0;
            let start = session.tokens().len();
            session.feed(&ids[start..start + length])?;
            if ids.len() == start + length {
                ids.push(greedy.sample(session.logits(0)?)?);
            }
        }
        Ok(())
    }
}

fn report(findings: &Findings, kind: DeviceKind) -> (Value, String) {
    let mut total = Cycles::default();
    findings.calls.iter().for_each(|&(_, cycles)| total += cycles);
    let mut operators: Vec<_> = findings.operators.iter().map(|(name, &cycles)| (&**name, cycles)).collect();
    operators.sort_by_key(|(_, cycles)| std::cmp::Reverse(cycles.device));
    let rate = total.device as f64 / findings.time.as_secs_f64();
    let list = |rows: &[(&str, Cycles)]| -> Vec<Value> {
        let row = |(name, cycles): &(&str, Cycles)| json!({"name": name, "device_cycles": cycles.device, "predicted_cycles": cycles.predicted});
        rows.iter().map(row).collect()
    };
    let json = json!({
        "identical": findings.mismatch.is_none(),
        "device_cycles": total.device,
        "predicted_cycles": total.predicted,
        "cycles_per_s": rate,
        "calls": list(&findings.calls),
        "operators": list(&operators),
    });

    let compared = if kind.is_board() {
        "all of writable DRAM after each of"
    } else {
        "every byte that each instruction wrote, in"
    };
    let mut text = format!("Identical: {compared} {} calls, at {rate:.0} cycles/s", findings.calls.len());
    let calls = [&findings.calls[..], &[("all", total)]].concat();
    for (title, rows) in
        [("call", &calls), ("operator", &operators)].into_iter().filter(|(_, rows)| !rows.is_empty())
    {
        let _ = write!(text, "\n\n{title:<24}{:>14}{:>14}{:>9}", "device cycles", "predicted", "error");
        for &(name, cycles @ Cycles { device, predicted }) in rows {
            let _ = write!(text, "\n{name:<24}{device:>14}{predicted:>14}{:>+8.2}%", 100.0 * cycles.error());
        }
    }
    (json, text)
}

/// `position` is that of the call's first token.
fn describe(
    kind: DeviceKind,
    image: &Image,
    info: &ProgramInfo,
    mismatch: &Mismatch,
    position: usize,
) -> Result<(Value, String)> {
    let Mismatch { index, executed, difference } = mismatch;
    let (program, operator) = (info.kind.name(), info.origin(*index).map(ToString::to_string));
    let instruction = image.instructions(info)?.get(*index).map(ToString::to_string);
    let mut json = json!({
        "program": program,
        "position": position,
        "index": index,
        "executed": executed,
        "instruction": instruction,
        "operator": operator,
        "difference": difference.to_string(),
    });
    if let Difference::Byte { space, address, found, expected } = *difference {
        let space = if space == Space::Dram { "dram" } else { "scratchpad" };
        json["byte"] = json!({"space": space, "address": address, "found": found, "expected": expected});
    }
    let place = instruction.map_or_else(
        || "its end".to_owned(),
        |line| {
            format!(
                "instruction {index} ({}), after {executed} others\n  {line}",
                operator.unwrap_or_default()
            )
        },
    );
    let text = format!(
        "the {} differs from the emulator in {program} at position {position}, at {place}\n{difference}",
        kind.name()
    );
    Ok((json, text))
}

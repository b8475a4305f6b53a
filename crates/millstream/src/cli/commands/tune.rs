//! `millstream tune`

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use millstream_accuracy::{Contract, Goal, Outcome, Tuned, Tuning};
use millstream_compiler::{CompileError, Options};
use millstream_cost_model::Rates;
use millstream_design_space::{DepthCurve, Engine, Profile, Profiler, Programs, Report, Work};
use millstream_io::{files, note};
use millstream_isa::Format;
use millstream_quantize::{CacheBits, Precision, StateBits};
use serde_json::{Value, json};

use crate::cli::choice::one_of;
use crate::cli::device_flags::Threads;
use crate::cli::flags::TargetFlags;
use crate::cli::output::Output;
use crate::cli::scoring::{ScoringFlags, lab};
use crate::cli::timed::{POSITION, refusal};
use crate::source::Source;
use crate::{Error, Result};

#[derive(Args)]
#[command(group = ArgGroup::new("goal").required(true))]
pub struct Tune {
    /// A hub name or a checkpoint's folder
    model: PathBuf,
    /// Find the fastest map that keeps this: strict-v1, balanced-v1, compact-v1 or a file
    #[arg(long, value_name = "NAME|FILE.toml", group = "goal")]
    contract: Option<String>,
    /// Find the best map with at most so many bits per weight
    #[arg(long, value_name = "B", group = "goal", value_parser = |text: &str| within(text, f64::MIN_POSITIVE..1e3))]
    bits: Option<f64>,
    /// Where to write the image. Its map and a report go beside it, with .toml and .html added to the name
    #[arg(short, long, value_name = "IMAGE")]
    out: PathBuf,
    /// UTF-8 text to fit the weights to [default: generated]
    #[arg(long, value_name = "TEXT")]
    calibrate: Option<PathBuf>,
    /// Other text, to choose the map on [default: generated]
    #[arg(long, value_name = "TEXT")]
    selection: Option<PathBuf>,
    /// A third text, which is scored once, at the end [default: generated]
    #[arg(long, value_name = "TEXT", visible_alias = "text")]
    held_out: Option<PathBuf>,
    /// The share of each budget that a map must leave unused on the selection text
    #[arg(long, value_name = "SHARE", default_value_t = 0.1, conflicts_with = "bits", value_parser = |text: &str| within(text, 0.0..1.0))]
    margin: f64,
    /// The width of the KV cache
    #[arg(long, default_value = "16", value_parser = one_of(&CacheBits::NAMED, |(name, _)| name))]
    cache_bits: (&'static str, CacheBits),
    /// The width of recurrent state
    #[arg(long, default_value = "32", value_parser = one_of(&StateBits::NAMED, |(name, _)| name))]
    state_bits: (&'static str, StateBits),
    #[command(flatten)]
    scoring: ScoringFlags,
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    output: Output,
}

fn within(text: &str, range: std::ops::Range<f64>) -> std::result::Result<f64, String> {
    let number = text.trim().parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| format!("expected a number between 0 and {}", range.end))
}

/// The image, its map and the report.
pub fn files_written(image: &Path) -> [PathBuf; 3] {
    ["", ".toml", ".html"]
        .map(|suffix| [image.as_os_str(), suffix.as_ref()].into_iter().collect::<OsString>().into())
}

impl Tune {
    pub fn run(&self) -> Result {
        let goal = match (&self.contract, self.bits) {
            (Some(name), _) => Goal::Contract(Contract::find(name)?),
            (None, bits) => Goal::Bits(bits.unwrap_or_default()),
        };
        let smallest = Precision {
            cache: self.cache_bits.1,
            state: self.state_bits.1,
            ..Precision::uniform(Format::W4)
        };
        let (options, source) =
            (self.target.options(smallest, self.scoring.window.unwrap_or(0))?, Source::find(&self.model)?);
        let [_, map_path, page_path] = &files_written(&self.out);
        files_written(&self.out).iter().try_for_each(|path| files::check_folder(path))?;
        let lab = lab(&source.checkpoint(&options)?)?;
        let tuning = Tuning {
            lab: &lab,
            goal,
            options: options.clone(),
            read_bytes_per_cycle: Rates::of(&options.machine).read,
            calibration: self.calibrate.as_deref(),
            selection: self.selection.as_deref(),
            held_out: self.held_out.as_deref(),
            windows: self.scoring.windows(&lab)?,
            seed: self.scoring.seed,
            margin: self.margin,
        };
        let outcome = self.threads.install(|| Ok(tuning.run()?))?;
        let (mut json, mut text) = (json!(outcome), outcome.to_string());
        let Some(tuned) = &outcome.tuned else {
            json["verdict"] = json!("fail");
            self.output.report(&json, text)?;
            return Err(Error::check_failed(format!(
                "no map passes, so nothing was written: {}",
                outcome.why_none
            )));
        };
        let work = Work::Decode(POSITION.min(tuned.subject.image().manifest().context - 1));
        let (mut page, programs) =
            (self.page(&outcome, tuned), crate::recipe::programs_of(tuned.subject.image(), work.programs())?);
        let ours = page.profile(&programs, work, (Engine::Cycle, 0), &mut |_| ()).map_err(refusal)?;
        text += &speed_up((work, &ours), &source, options, &mut json)?;
        let verdict = tuned.held_out.enforce();
        if verdict.is_ok() {
            let image = tuned.subject.image();
            let (map, page) = (image.manifest().precision.text.clone(), page.finish());
            // The image goes last, so a new one never lies beside an old map.
            files::write_together(&[
                (page_path, page.as_bytes()),
                (map_path, map.as_bytes()),
                (&self.out, image.bytes()),
            ])?;
            let [image, map, page] = [&self.out, map_path, page_path].map(|path| path.to_string_lossy());
            (json["image"], json["map"], json["report"]) = (json!(image), json!(map), json!(page));
            text += &format!("\nWrote {image}, {map} and {page}");
        }
        self.output.report(&json, text)?;
        verdict.map_err(|error| {
            Error::check_failed(format!(
                "{error}. Nothing was written; raise --margin or --positions, and use new held-out text"
            ))
        })
    }

    /// A report that starts with what the search found.
    fn page(&self, outcome: &Outcome, Tuned { held_out, ledger, .. }: &Tuned) -> Report {
        let mut figures = vec![
            (format!("{:.5}", held_out.measures.kl_mean), "mean KL on the held-out text".to_owned()),
            (format!("{:.1}%", 100.0 * held_out.measures.top1_agreement), "top-1 agreement".to_owned()),
        ];
        figures.extend(ledger.iter().map(|account| {
            let bits = 8.0 * account.bytes as f64 / account.weights as f64;
            (
                format!("{:.2} MB", account.bytes as f64 / 1e6),
                format!("{}, at {bits:.2} bits", account.family),
            )
        }));
        let curves = outcome.depth.chunk_by(|a, b| a.family == b.family).map(|points| DepthCurve {
            family: points[0].family.to_owned(),
            points: points.iter().map(|point| (point.layer, point.kl_mean)).collect(),
        });
        let trials = outcome.trials.iter().map(|trial| {
            let result = trial.refused.as_deref().unwrap_or("admitted");
            vec![
                format!("{:.3}", trial.bits_per_weight),
                format!("{:.6}", trial.measures.kl_mean),
                format!("{}: {result}", trial.origin),
            ]
        });
        let (mut page, heading) =
            (Report::new(&self.model.to_string_lossy()), ["bits", "mean KL", "result"].map(str::to_owned));
        page.tuning(
            &figures,
            &Vec::from_iter(curves),
            &Vec::from_iter([heading.into()].into_iter().chain(trials)),
        );
        page
    }
}

/// Adds the gain over `w8` to the JSON, and returns it as text.
fn speed_up(
    (work, ours): (Work, &Profile),
    source: &Source,
    options: Options,
    json: &mut Value,
) -> Result<String> {
    let options = Options { precision: Precision::uniform(Format::W8), ..options };
    let w8 = match Programs::compile(&source.model()?, &options, work.programs()) {
        Err(CompileError::Dram { .. }) => {
            return Ok("\n\nAt w8 the model does not fit this machine.".to_owned());
        }
        programs => Profiler::new(&programs?).run(work).map_err(refusal)?,
    };
    let (predicted, simulated) =
        (w8.floor_bytes as f64 / ours.floor_bytes as f64, w8.cycles as f64 / ours.cycles as f64);
    json["speedup"] = json!({"predicted": predicted, "simulated": simulated, "cycles": ours.cycles, "w8_cycles": w8.cycles});
    if predicted > 1.05 * simulated {
        note(
            "The speed-up falls short of the bytes saved, since the memory port is not all that limits this model here",
        );
    }
    Ok(format!(
        "\n\nDecode against w8: {predicted:.3}× predicted from bytes, {simulated:.3}× simulated ({:.1} tokens/s at {} MHz)",
        ours.tokens_per_s, ours.clock_mhz
    ))
}

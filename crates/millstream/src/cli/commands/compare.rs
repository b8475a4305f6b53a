//! `millstream compare`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use millstream_design_space::{Comparison, Design, Profile, Profiler, Programs};
use rayon::prelude::*;
use serde_json::json;

use crate::cli::arm_outputs;
use crate::cli::device_flags::Threads;
use crate::cli::flags::CompileFlags;
use crate::cli::output::Output;
use crate::cli::timed::{self, WorkFlags, progress, refusal};
use crate::{Error, Result};

const SET_HELP: &str =
    "What B changes: a key of the machine, precision, recurrence or chunk; may be repeated";

#[derive(Args)]
#[command(mut_arg("set", |set| set.required(true).help(SET_HELP)))]
pub struct Compare {
    /// A hub name, a checkpoint's folder, a bare config.json or an image
    model: PathBuf,
    /// Change one key of the machine in both arms; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    both: Vec<String>,
    #[command(flatten)]
    work: WorkFlags,
    /// The most tokens in a prefill chunk [default: as many as fit, up to 256]
    #[arg(long, value_name = "N", requires = "prefill")]
    chunk: Option<NonZeroUsize>,
    #[command(flatten)]
    compile: CompileFlags,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    output: Output,
}

impl Compare {
    pub fn run(mut self) -> Result {
        let (settings, work) =
            (timed::settings(&self.compile.take_settings(), "--set")?, self.work.work(None)?);
        let both = timed::settings(&self.both, "--both")?;
        timed::refuse_overruled((&both, "--both"), &self.compile, self.chunk)?;
        let (source, model, mut options) = self.compile.graph(&self.model)?;
        options.chunk = self.chunk.map(usize::from);
        let base = Design { options, position: work.positions() - 1, prefill: None };
        let a = base.with(&both).map_err(|error| Error::refusal(format!("--both: {error}")))?;
        let b = a.with(&settings).map_err(|error| Error::refusal(format!("--set: {error}")))?;
        let simulate = |task: &str, design: &Design| -> Result<Profile> {
            let (programs, progress) =
                (Programs::compile(&model, &design.options, work.programs())?, &mut progress(task));
            Profiler { seed: self.work.seed, progress: Some(progress), ..Profiler::new(&programs) }
                .run(work)
                .map_err(refusal)
        };
        // A setting that B cannot do without has fired.
        let without = |left_out: usize| {
            let others = settings
                .iter()
                .enumerate()
                .filter(|(place, _)| *place != left_out)
                .map(|(_, setting)| setting);
            simulate(&format!("Simulating B without {}", settings[left_out]), &a.with(others).ok()?).ok()
        };
        let (profiles, withouts, outputs) = self.threads.install(|| {
            let (first, second) =
                rayon::join(|| simulate("Simulating A", &a), || simulate("Simulating B", &b));
            let profiles = [first?, second?];
            let withouts: Vec<Option<Profile>> = match settings.len() {
                1 => vec![Some(profiles[0].clone())],
                count => (0..count).into_par_iter().map(without).collect(),
            };
            Ok((
                profiles,
                withouts,
                arm_outputs::check(&source, [&a.options, &b.options], self.threads.count())?,
            ))
        })?;
        let arms = [(&a.options.machine, &profiles[0]), (&b.options.machine, &profiles[1])];
        let mut comparison =
            Comparison::new(arms, &Vec::from_iter(settings.iter().zip(withouts.iter().map(Option::as_ref))));
        let wrong = outputs.iter().flatten().zip(["A", "B"]).find(|(output, _)| !output.agrees);
        let wrong = wrong.map(|(output, arm)| format!("{arm}'s logits are {output}"));
        comparison.doubts.extend(wrong.clone());

        let mut json = json!(comparison);
        json["outputs"] = json!(outputs);
        let outputs = match &outputs {
            Some([a, b]) => format!("On the emulator, A's logits are {a}, and B's are {b}."),
            None => "There are no weights here, so no output was checked.".to_owned(),
        };
        self.output.report(&json, format_args!("{work}. {comparison}\n{outputs}"))?;
        match wrong {
            Some(wrong) => Err(Error::check_failed(wrong)),
            None if comparison.doubts.is_empty() => Ok(()),
            None => Err(Error::untrusted(comparison.doubts.join("; "))),
        }
    }
}

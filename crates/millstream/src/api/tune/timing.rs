//! Where a search meets the cost model: the tuned image's speed, and the page about both.

use std::fmt;
use std::path::Path;

use millstream_accuracy::{Figure, Outcome, Tuned};
use millstream_compiler::{CompileError, Options};
use millstream_design_space::{DepthCurve, Engine, Inquiry, Programs, Report, Work, model_name};
use millstream_graph::Model;
use millstream_image::Image;
use millstream_io::note;
use millstream_isa::Format;
use millstream_quantize::Precision;
use serde::Serialize;

use crate::Result;
use crate::recipe::programs_of;

/// Only the pages of `tune` have this, in every release.
pub(super) const HELD_OUT_CAPTION: &str = "mean KL on the held-out text";
/// The decode step that is timed, as `profile` does by default.
const POSITION: usize = 16;
/// A prediction that is further above the simulation than this is worth a note.
const SHORTFALL: f64 = 1.05;

/// A decode step against one at `w8`.
#[derive(Debug, Serialize)]
pub(super) struct Speedup {
    predicted: f64,
    pub(super) simulated: f64,
    cycles: u64,
    w8_cycles: u64,
    position: usize,
    tokens_per_s: f64,
    clock_mhz: u64,
}

impl fmt::Display for Speedup {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { predicted, simulated, position, tokens_per_s, clock_mhz, .. } = self;
        write!(
            out,
            "Decode against w8: {predicted:.3}× predicted from bytes, {simulated:.3}× simulated \
             ({tokens_per_s:.1} tokens/s at position {position} and {clock_mhz} MHz)"
        )
    }
}

/// Times the image, and adds its profile to the page. `None` if the machine cannot hold the model at `w8`.
pub(super) fn speedup(
    image: &Image,
    model: &Model,
    options: Options,
    page: &mut Report,
) -> Result<Option<Speedup>> {
    let position = POSITION.min(image.manifest().context - 1);
    let work = Work::Decode(position);
    let programs = programs_of(image, work.programs())?;
    let ours = page.profile(
        &programs.workload(work)?,
        Inquiry { changes: 0, ..Inquiry::new(Engine::Cycle) },
        &mut |_| (),
    )?;
    let options = Options { precision: Precision::uniform(Format::W8), ..options };
    let w8 = match Programs::compile(model, &options, work.programs()) {
        Err(CompileError::Dram { .. }) => return Ok(None),
        programs => programs?.workload(work)?.simulate()?,
    };
    let predicted = w8.ledger.total() as f64 / ours.ledger.total() as f64;
    let simulated = w8.cycles as f64 / ours.cycles as f64;
    if predicted > SHORTFALL * simulated {
        note(
            "The speed-up falls short of the bytes saved, since the memory port is not all that limits this model here",
        );
    }
    Ok(Some(Speedup {
        predicted,
        simulated,
        cycles: ours.cycles,
        w8_cycles: w8.cycles,
        position,
        tokens_per_s: ours.tokens_per_s,
        clock_mhz: ours.clock_mhz,
    }))
}

/// A page that starts with what the search found.
pub(super) fn page(model: &Path, outcome: &Outcome, tuned: &Tuned) -> Report {
    let measures = &tuned.held_out.pooled.measures;
    let mut figures = vec![
        (Figure(measures.kl_mean).to_string(), HELD_OUT_CAPTION.to_owned()),
        (format!("{:.1}%", 100.0 * measures.top1_agreement), "top-1 agreement".to_owned()),
    ];
    for account in &tuned.ledger {
        let bits = 8.0 * account.bytes as f64 / account.weights as f64;
        let size = format!("{:.2} MB", account.bytes as f64 / 1e6);
        figures.push((size, format!("{}, at {bits:.2} bits", account.family)));
    }
    let curves = outcome.depth.chunk_by(|a, b| a.family == b.family).map(|points| DepthCurve {
        family: points[0].family.to_owned(),
        points: points.iter().map(|point| (point.layer, point.kl_mean)).collect(),
    });
    let mut trials = vec![["bits", "mean KL", "result"].map(str::to_owned).to_vec()];
    for trial in &outcome.trials {
        trials.push(vec![
            format!("{:.3}", trial.bits_per_weight),
            Figure(trial.measures.kl_mean).to_string(),
            format!("{}: {}", trial.origin, trial.refused.as_deref().unwrap_or("admitted")),
        ]);
    }
    let mut page = Report::new(model_name(&model.to_string_lossy()));
    page.tuning(&figures, &Vec::from_iter(curves), &trials);
    page
}

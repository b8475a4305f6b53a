//! The page about a search.

use std::path::Path;

use millstream_accuracy::{Figure, Outcome};
use millstream_design_space::{DepthCurve, QualityPoint, Report, model_name};

/// Only the pages of `tune` have one of these, in every release.
pub(super) const HELD_OUT_CAPTION: &str = "mean KL on the held-out text";
pub(super) const FRONT_CAPTION: &str = "maps on the front of quality against size";

fn table<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Vec<Vec<String>> {
    std::iter::once(heading.map(str::to_owned)).chain(rows).map(Vec::from).collect()
}

fn headlines(outcome: &Outcome) -> Vec<(String, String)> {
    let Some(tuned) = &outcome.tuned else {
        return vec![(outcome.front.len().to_string(), FRONT_CAPTION.to_owned())];
    };
    let measures = &tuned.held_out.pooled.measures;
    let mut figures = vec![
        (Figure(measures.kl_mean).to_string(), HELD_OUT_CAPTION.to_owned()),
        (format!("{:.1}%", 100.0 * measures.top1_agreement), "top-1 agreement".to_owned()),
    ];
    for account in &tuned.ledger {
        let bits = 8.0 * account.bytes as f64 / account.weights as f64;
        figures.push((
            format!("{:.2} MB", account.bytes as f64 / 1e6),
            format!("{}, at {bits:.2} bits", account.family),
        ));
    }
    figures
}

/// A page that starts with what the search found.
pub(super) fn page(model: &Path, outcome: &Outcome) -> Report {
    let figure = |value: f64| Figure(value).to_string();
    let mut page = Report::new(model_name(&model.to_string_lossy()));
    page.figures(&headlines(outcome));
    if !outcome.front.is_empty() {
        let points = outcome.front.iter().map(|point| QualityPoint {
            bits_per_weight: point.bits_per_weight,
            cycles: point.cycles,
            kl_mean: point.kl_mean,
        });
        page.quality_front(&Vec::from_iter(points));
    }
    let curves = outcome.depth.chunk_by(|a, b| a.family == b.family).map(|points| DepthCurve {
        family: points[0].family.to_owned(),
        points: points.iter().filter_map(|point| Some((point.layer, point.price.kl_per_megabyte?))).collect(),
    });
    page.depth_curves(&Vec::from_iter(curves));
    if let Some(tuned) = &outcome.tuned {
        let rows = tuned.held_out.sources.iter().map(|row| {
            let agreement = format!("{:.1}%", 100.0 * row.measures.top1_agreement);
            [row.text.clone(), figure(row.measures.kl_mean), agreement, row.verdict.to_string()]
        });
        page.table(
            "Each held-out text",
            &table(["text", "mean KL", "top-1 agreement", "verdict"], rows),
            &[0, 3],
        );
    }
    let moves = outcome.moves.iter().map(|priced| {
        let price = priced.price;
        let saved = format!("{:.3}", price.megabytes_saved);
        [
            priced.name.clone(),
            figure(price.kl_mean),
            saved,
            price.kl_per_megabyte.map(figure).unwrap_or_default(),
        ]
    });
    page.table("What each move costs", &table(["move", "mean KL", "MB saved", "KL per MB"], moves), &[0]);
    let pairs = outcome
        .pairs
        .iter()
        .map(|pair| [pair.moves.join(", and "), figure(pair.kl_apart), figure(pair.kl_together)]);
    page.table("Whether moves add up", &table(["moves", "KL apart", "KL together"], pairs), &[0]);
    let trials = outcome.trials.iter().map(|trial| {
        let result = format!("{}: {}", trial.origin, trial.refused.as_deref().unwrap_or("admitted"));
        [format!("{:.3}", trial.bits_per_weight), figure(trial.measures.kl_mean), result]
    });
    if !outcome.trials.is_empty() {
        page.table("Every map that was run", &table(["bits", "mean KL", "result"], trials), &[2]);
    }
    page
}

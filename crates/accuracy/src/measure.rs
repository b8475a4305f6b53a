//! Runs a baseline and a candidate over the same text, teacher-forced, and compares them.

use millstream_image::{Image, Manifest};
use millstream_io::{check_cancelled, note};

use crate::candidate::{BLOCK, Rows, blocks, each_window, row_parts};
use crate::measures::Comparison;
use crate::{Candidate, Contract, Corpus, Error, Position, Report, Result, Scores, health};

/// Measures a candidate against the baseline, and judges it by `contract` and by every named one.
pub fn evaluate(
    baseline: &Candidate,
    candidate: &Candidate,
    corpus: &Corpus,
    contract: Option<&Contract>,
) -> Result<Report> {
    if contract.is_some() {
        corpus.sources.iter().try_for_each(|source| health::enough_to_judge(source.positions()))?;
        corpus.check_unseen(calibration_passages(candidate.image()))?;
    }
    let report = Report::new(measure(baseline, candidate, corpus)?, candidate.image(), corpus, contract);
    if report.pooled.calibrated_on_text {
        note("The calibration text shares a passage with the scored one, which flatters the figures");
    }
    Ok(report)
}

/// The fingerprints of the text that an image was calibrated on.
pub(crate) fn calibration_passages(image: &Image) -> &[u64] {
    image.provenance().calibration.as_ref().map_or(&[], |calibration| &calibration.fingerprints)
}

/// With every health check that needs no contract.
pub(crate) fn measure(baseline: &Candidate, candidate: &Candidate, corpus: &Corpus) -> Result<Scores> {
    if !candidate.image().provenance().has_checkpoint_of(baseline.image().provenance()) {
        return Err(Error::OtherCheckpoint);
    }
    check_repeats(baseline.live(), baseline, corpus)?;
    summarise(&compare("Scoring", baseline.live(), candidate, corpus)?)
}

pub(crate) fn summarise(comparison: &Comparison) -> Result<Scores> {
    health::candidate_differs(&comparison.positions)?;
    health::not_flat(&comparison.positions)?;
    Ok(comparison.scores())
}

/// Runs the start of the text on `candidate` again, in other chunks, and expects the bits of `rows`.
pub(crate) fn check_repeats(rows: Rows, candidate: &Candidate, corpus: &Corpus) -> Result {
    let threads = rayon::current_num_threads();
    let Some(window) = corpus.windows().next() else { return Ok(()) };
    blocks(window).take(1).try_for_each(|block| {
        let read = |rows: Rows| rows.open(0, window, threads)?(block.clone());
        Ok(health::baseline_repeats(&read(rows)?, &read(Rows::Live(candidate, BLOCK / 3))?)?)
    })
}

pub(crate) fn compare(
    task: &str,
    baseline: Rows,
    candidate: &Candidate,
    corpus: &Corpus,
) -> Result<Comparison> {
    let manifest: &Manifest = candidate.image().manifest();
    let parts = row_parts(manifest);
    let width = parts.iter().sum();
    let windows = Vec::from_iter(corpus.windows());
    let positions = each_window(task, windows.len(), |number, threads| {
        let window = windows[number];
        let mut readers =
            [baseline.open(number, window, threads)?, candidate.live().open(number, window, threads)?];
        let mut positions = Vec::new();
        for block in blocks(window) {
            check_cancelled()?;
            let ours = readers[0](block.clone())?;
            let theirs = readers[1](block.clone())?;
            for (index, (p, q)) in block.zip(ours.chunks(width).zip(theirs.chunks(width))) {
                let mut end = parts[0];
                let mut position = Position::new(&window.ids, index, &p[..end], &q[..end]);
                for experts in &parts[1..] {
                    position.add_route(&p[end..][..*experts], &q[end..][..*experts]);
                    end += experts;
                }
                positions.push(position);
            }
        }
        Ok(positions)
    })?;
    Ok(Comparison::new(corpus, positions.into_iter().flatten().collect()))
}

//! Runs a baseline and a candidate over the same text, teacher-forced, and compares them.

use millstream_image::{Image, Manifest};
use millstream_io::{check_cancelled, note};

use crate::candidate::{BLOCK, Rows, blocks, each_window, row_parts};
use crate::{Candidate, Contract, Corpus, Error, Measures, Position, Report, Result, health};

/// Measures a candidate against the baseline, and judges it by `contract` and by every named one.
pub fn evaluate(
    baseline: &Candidate,
    candidate: &Candidate,
    corpus: &Corpus,
    contract: Option<&Contract>,
) -> Result<Report> {
    if contract.is_some() {
        health::enough_to_judge(corpus.positions())?;
        corpus.check_unseen(calibration_passages(candidate.image()))?;
    }
    let report = Report::new(measure(baseline, candidate, corpus)?, candidate.image(), corpus, contract);
    if report.calibrated_on_text {
        note("The calibration text shares a passage with the scored one, which flatters the figures");
    }
    Ok(report)
}

/// The fingerprints of the text that an image was calibrated on.
pub(crate) fn calibration_passages(image: &Image) -> &[u64] {
    image.provenance().calibration.as_ref().map_or(&[], |calibration| &calibration.fingerprints)
}

/// With every health check that needs no contract.
pub(crate) fn measure(baseline: &Candidate, candidate: &Candidate, corpus: &Corpus) -> Result<Measures> {
    if !candidate.image().provenance().has_checkpoint_of(baseline.image().provenance()) {
        return Err(Error::OtherCheckpoint);
    }
    check_repeats(baseline.live(), baseline, corpus)?;
    summarise(&compare("Scoring", baseline.live(), candidate, corpus)?)
}

pub(crate) fn summarise(positions: &[Position]) -> Result<Measures> {
    health::candidate_differs(positions)?;
    health::not_flat(positions)?;
    Ok(Measures::of(positions))
}

/// Runs the start of the text on `candidate` again, in other chunks, and expects the bits of `rows`.
pub(crate) fn check_repeats(rows: Rows, candidate: &Candidate, corpus: &Corpus) -> Result {
    let threads = rayon::current_num_threads();
    blocks(corpus, 0).take(1).try_for_each(|block| {
        let read = |rows: Rows| rows.open(corpus, 0, threads)?(block.clone());
        Ok(health::baseline_repeats(&read(rows)?, &read(Rows::Live(candidate, BLOCK / 3))?)?)
    })
}

pub(crate) fn compare(
    task: &str,
    baseline: Rows,
    candidate: &Candidate,
    corpus: &Corpus,
) -> Result<Vec<Position>> {
    let manifest: &Manifest = candidate.image().manifest();
    let parts = row_parts(manifest);
    let width = parts.iter().sum();
    let windows = each_window(task, corpus.windows.len(), |window, threads| {
        let mut readers =
            [baseline.open(corpus, window, threads)?, candidate.live().open(corpus, window, threads)?];
        let mut positions = Vec::new();
        for block in blocks(corpus, window) {
            check_cancelled()?;
            let ours = readers[0](block.clone())?;
            let theirs = readers[1](block.clone())?;
            for (index, (p, q)) in block.zip(ours.chunks(width).zip(theirs.chunks(width))) {
                let mut end = parts[0];
                let mut position = Position::new(&corpus.windows[window], index, &p[..end], &q[..end]);
                for experts in &parts[1..] {
                    position.add_route(&p[end..][..*experts], &q[end..][..*experts]);
                    end += experts;
                }
                positions.push(position);
            }
        }
        Ok(positions)
    })?;
    Ok(windows.concat())
}

//! Runs a baseline and a candidate over the same text, teacher-forced, and compares them.

use millstream_image::Image;
use millstream_io::check_cancelled;

use crate::candidate::{BLOCK, Rows, blocks, each_window, row_parts};
use crate::measures::Comparison;
use crate::{Candidate, Corpus, Error, Position, Result, Scores, health};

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
    let parts = row_parts(candidate.image().manifest());
    Ok(compare_all(task, baseline, &[candidate.live()], &parts, corpus)?.remove(0))
}

/// Takes each block of the baseline's rows once, and holds every candidate's against it. The rows have these `parts`.
pub(crate) fn compare_all(
    task: &str,
    baseline: Rows,
    candidates: &[Rows],
    parts: &[usize],
    corpus: &Corpus,
) -> Result<Vec<Comparison>> {
    let width = parts.iter().sum();
    let windows = Vec::from_iter(corpus.windows());
    let mut by_window = each_window(task, windows.len(), |number, threads| {
        let window = windows[number];
        let mut read_baseline = baseline.open(number, window, threads)?;
        let mut readers =
            candidates.iter().map(|rows| rows.open(number, window, threads)).collect::<Result<Vec<_>>>()?;
        let mut positions = vec![Vec::new(); candidates.len()];
        for block in blocks(window) {
            let ours = read_baseline(block.clone())?;
            for (read, positions) in readers.iter_mut().zip(&mut positions) {
                check_cancelled()?;
                let theirs = read(block.clone())?;
                let rows = block.clone().zip(ours.chunks(width).zip(theirs.chunks(width)));
                positions.extend(rows.map(|(index, (p, q))| compare_rows(&window.ids, index, parts, p, q)));
            }
        }
        Ok(positions)
    })?;
    let of_candidate = |candidate: usize| {
        let positions = by_window.iter_mut().flat_map(|window| std::mem::take(&mut window[candidate]));
        Comparison::new(corpus, positions.collect())
    };
    Ok((0..candidates.len()).map(of_candidate).collect())
}

fn compare_rows(ids: &[u32], index: usize, parts: &[usize], p: &[f32], q: &[f32]) -> Position {
    let mut end = parts[0];
    let mut position = Position::new(ids, index, &p[..end], &q[..end]);
    for experts in &parts[1..] {
        position.add_route(&p[end..][..*experts], &q[end..][..*experts]);
        end += experts;
    }
    position
}

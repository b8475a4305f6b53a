//! The usual W8A8 in the float evaluator: int8 weights and int8 activations, with one scale for each row of either.

use std::ops::Range;
use std::path::Path;

use millstream_accuracy::{Corpus, Criterion, Encoder, Measures, Position, Text, Windows};
use millstream_graph::{Error, Model, Param, Pass, Weights};
use millstream_import::Checkpoint;
use millstream_import::hub::Want;
use millstream_quantize::FastProducts;
use millstream_tokenizer::TextFiles;
use rayon::prelude::*;

use crate::shell::{Result, SMOLLM2};

const POSITIONS: usize = 8192;

fn round_rows(rows: &mut [f32], cols: usize) {
    for row in rows.chunks_mut(cols) {
        let step = row.iter().fold(f32::MIN_POSITIVE, |peak, x| peak.max(x.abs())) / 127.0;
        row.iter_mut().for_each(|x| *x = (*x / step).round_ties_even() * step);
    }
}

struct Int8<'a>(&'a Checkpoint);

impl Weights for Int8<'_> {
    fn read_rows(
        &self,
        param: &Param,
        rows: Range<usize>,
        out: &mut [f32],
    ) -> std::result::Result<(), Error> {
        self.0.read_rows(param, rows, out).map(|()| round_rows(out, param.cols))
    }
}

fn compare(
    model: &Model,
    checkpoint: &Checkpoint,
    ids: &[u32],
    first: usize,
) -> std::result::Result<Vec<Position>, Error> {
    let logits = |products: FastProducts| {
        let rows = Pass::new(model, checkpoint, ids)?.finish(&products)?.logits;
        Ok::<Vec<Vec<f32>>, Error>(
            rows[first..].iter().map(|row| row.iter().map(|&x| x as f32).collect()).collect(),
        )
    };
    let exact = logits(FastProducts { model, weights: checkpoint, watch: &|_, _, _| () })?;
    let watch = |bank, _, rows: &mut [f32]| round_rows(rows, model[bank].inputs());
    let rounded = logits(FastProducts { model, weights: &Int8(checkpoint), watch: &watch })?;
    eprint!(".");
    Ok((first..)
        .zip(exact.iter().zip(&rounded))
        .map(|(index, (p, q))| Position::new(ids, index, p, q))
        .collect())
}

pub fn run(text: &Path) -> Result {
    let folder = millstream_import::hub::fetch(SMOLLM2, Want::Checkpoint)?;
    let checkpoint = Checkpoint::open(&folder)?;
    let windows =
        Windows { length: Windows::LENGTH, positions: POSITIONS, from_start: true, assistant_only: false };
    let corpus = Corpus::read(&[Text::read(text)?], &Encoder::new(TextFiles::read(&folder)?)?, windows)?;
    let model = checkpoint.model()?;
    let windows = corpus.sources[0]
        .windows
        .par_iter()
        .map(|window| compare(&model, &checkpoint, &window.ids, window.scored[0].start));
    let measures = Measures::of(&windows.collect::<std::result::Result<Vec<_>, _>>()?.concat());
    eprintln!();
    for criterion in Criterion::ALL {
        criterion.value(&measures).inspect(|value| println!("| `{}` | {value:.4} |", criterion.name()));
    }
    Ok(())
}

//! Calibrated fits, beside plain rounding and the float model.

use std::collections::HashMap;
use std::ops::Range;

use millstream_graph::{BankId, Error, Model, Param, Pass, Role, Rows, Weights};
use millstream_import::Checkpoint;
use millstream_isa::Format;
use millstream_quantize::{
    Band, CalibrationText, CalibrationWindow, FastProducts, Fits, Fitted, Methods, Precision, pack_rows,
    unpack_row,
};
use tempfile::TempDir;

const MODELS: &str = "../../tests/models";

fn open(name: &str) -> (Checkpoint, Model) {
    let checkpoint = Checkpoint::open(format!("{MODELS}/{name}")).unwrap();
    let model = checkpoint.model().unwrap();
    (checkpoint, model)
}

fn ids(model: &Model, seed: u32, tokens: u32) -> Vec<u32> {
    (0..tokens).map(|at| (seed + seed * at * at / 3 + at) % model.vocabulary() as u32).collect()
}

fn calibration(model: &Model, windows: u32, tokens: u32) -> (Fits, TempDir) {
    let window =
        |seed| CalibrationWindow { ids: ids(model, seed, tokens), scored: vec![true; tokens as usize] };
    let text = CalibrationText { windows: (1..=windows).map(window).collect(), ..CalibrationText::default() };
    let folder = tempfile::tempdir().unwrap();
    (Fits::new(model, text, folder.path().to_owned()), folder)
}

/// The tiles of every matrix, with its bank.
fn tiles(model: &Model, fitted: &dyn Fitted, format: Format) -> Vec<(BankId, Band, Vec<u8>)> {
    let mut all = Vec::new();
    for bank in model.main_banks() {
        let (rows, format) = Precision::uniform(format).bands(&model[bank]).remove(0);
        let band = Band { bank, rows, format };
        let tiles = fitted.tiles(&band).unwrap();
        all.extend(
            tiles
                .chunks(tiles.len() / model[bank].matrices.len())
                .map(|tiles| (bank, band.clone(), tiles.to_vec())),
        );
    }
    all
}

/// What a fit stands for, but for the head's centre, which no distribution shows.
struct Decoded<'a> {
    checkpoint: &'a dyn Weights,
    views: HashMap<Param, Vec<f32>>,
    model: Model,
}

impl<'a> Decoded<'a> {
    fn new(model: &Model, checkpoint: &'a dyn Weights, fits: &Fits, format: Format) -> Self {
        let fitting = fits.fit(checkpoint, &Precision::uniform(format)).unwrap();
        let mut untied = model.clone();
        untied.banks[model.main.head().unwrap().weights.0].matrices[0].tensor += " as the head";
        let matrices = untied.main_banks().flat_map(|bank| untied[bank].matrices.clone());
        let decode = |(param, (_, band, tiles)): (Param, (BankId, Band, Vec<u8>))| {
            let rows = band.rows.flat_map(|row| unpack_row(band.format, &tiles, row, param.cols));
            let weights = rows.map(|weight| weight as f32).collect();
            (param, weights)
        };
        let mut views: HashMap<_, _> = matrices.zip(tiles(model, &fitting, format)).map(decode).collect();
        for param in model.main.nodes.iter().flat_map(|node| node.op.params()) {
            views.extend(fitting.elements(param).unwrap().map(|elements| (param.clone(), elements)));
        }
        Self { checkpoint, views, model: untied }
    }

    /// From the float `model`, on text that no calibration has.
    fn kl(&self, model: &Model, tokens: u32) -> f64 {
        let logs = |model: &Model, weights: &dyn Weights| -> Rows {
            let products = FastProducts { model, weights, watch: &|_, _, _| () };
            let logits = Pass::new(model, weights, &ids(model, 101, tokens))
                .unwrap()
                .finish(&products)
                .unwrap()
                .logits;
            let normalised = |row: Vec<f64>| {
                let total = row.iter().map(|logit| logit.exp()).sum::<f64>().ln();
                row.iter().map(|logit| logit - total).collect()
            };
            logits.into_iter().map(normalised).collect()
        };
        let (p, q) = (logs(model, self.checkpoint), logs(&self.model, self));
        p.iter().flatten().zip(q.iter().flatten()).map(|(p, q)| p.exp() * (p - q)).sum::<f64>()
            / f64::from(tokens)
    }
}

impl Weights for Decoded<'_> {
    fn read_rows(&self, param: &Param, rows: Range<usize>, out: &mut [f32]) -> Result<(), Error> {
        let Some(view) = self.views.get(param) else { return self.checkpoint.read_rows(param, rows, out) };
        out.copy_from_slice(&view[rows.start * param.cols..rows.end * param.cols]);
        Ok(())
    }
}

#[test]
fn channel_scales_change_the_numbers_of_every_architecture_and_not_what_it_computes() {
    for entry in std::fs::read_dir(MODELS).unwrap().map(Result::unwrap) {
        if !entry.path().join("config.json").exists() {
            continue;
        }
        let (checkpoint, model) = open(&entry.file_name().to_string_lossy());
        let folded = Decoded::new(&model, &checkpoint, &calibration(&model, 3, 48).0, Format::W16);
        let is_scaled = |(param, elements): (&Param, &Vec<f32>)| {
            let differs = |(old, new): (&f32, &f32)| (old - new).abs() > 0.05 * old.abs() + 1e-3;
            checkpoint.read(param).is_ok_and(|original| original.iter().zip(elements).any(differs))
        };
        assert!(folded.views.iter().any(is_scaled), "{entry:?}");
        assert!(folded.kl(&model, 8) < 1e-4, "{entry:?}: {}", folded.kl(&model, 8));
    }
}

#[test]
fn each_method_lowers_the_kl_and_the_sensitivities_foretell_it() {
    let (checkpoint, model) = open("llama");
    let (fits, _folder) = calibration(&model, 16, 256);
    let kl = |two_sided, sequential| {
        let fits = fits.by(Methods { two_sided, sequential, ..Methods::default() });
        Decoded::new(&model, &checkpoint, &fits, Format::W3).kl(&model, 512)
    };
    let [columns_only, two_sided, sequential] = [kl(false, false), kl(true, false), kl(true, true)];
    assert!(
        two_sided < 0.95 * columns_only && sequential < two_sided,
        "{columns_only} {two_sided} {sequential}"
    );
    let sensitivities = fits.sensitivities(&checkpoint).unwrap();
    let foretold: f64 =
        model.main_banks().map(|bank| sensitivities[&bank].kl(0..model[bank].outputs(), Format::W3)).sum();
    assert!((0.5..2.0).contains(&(foretold / two_sided)), "{foretold} against {two_sided}");
}

#[test]
fn a_rare_expert_is_simply_rounded() {
    let (checkpoint, model) = open("kimi_linear");
    let (fits, _folder) = calibration(&model, 3, 64);
    let fitting = fits.fit(&checkpoint, &Precision::uniform(Format::W5)).unwrap();
    let matrices = model.main_banks().flat_map(|bank| &model[bank].matrices);
    let is_plain = |(matrix, (_, band, tiles)): &(&Param, (BankId, Band, Vec<u8>))| {
        band.format == Format::W5
            && *tiles == pack_rows(Format::W5, &checkpoint.read(matrix).unwrap(), matrix.cols)
    };
    let plain = Vec::from_iter(matrices.zip(tiles(&model, &fitting, Format::W5)).filter(is_plain));
    assert!(!plain.is_empty() && plain.iter().all(|(_, (bank, ..))| model[*bank].role == Role::RoutedExpert));
}

/// A checkpoint whose layers' matrices have only three values.
struct Ternary(Checkpoint);

impl Weights for Ternary {
    fn read_rows(&self, param: &Param, rows: Range<usize>, out: &mut [f32]) -> Result<(), Error> {
        self.0.read_rows(param, rows, out)?;
        if param.tensor.contains("_proj") {
            out.iter_mut().for_each(|weight| *weight = (*weight / 0.06).round().clamp(-1.0, 1.0) * 0.06);
        }
        Ok(())
    }
}

#[test]
fn ternary_weights_stay_exact_and_are_known_to_cost_nothing() {
    let (checkpoint, model) = open("llama");
    let (weights, (fits, _folder)) = (Ternary(checkpoint), calibration(&model, 2, 100));
    let decoded = Decoded::new(&model, &weights, &fits, Format::W2);
    let sensitivities = fits.sensitivities(&weights).unwrap();
    for bank in model.main_banks().filter(|&bank| model[bank].role != Role::Head) {
        let matrix = &model[bank].matrices[0];
        assert!(decoded.read(matrix).unwrap() == weights.read(matrix).unwrap(), "{}", matrix.tensor);
        let cost = |format| sensitivities[&bank].kl(0..matrix.rows, format);
        assert!(cost(Format::W2) == 0.0 && cost(Format::T2) > 0.0, "{}", matrix.tensor);
    }
}

#[test]
fn only_the_scored_positions_count() {
    let (checkpoint, model) = open("llama");
    let fit = |tail_seed: u32, scored: usize| {
        let ids = [ids(&model, 1, 200), ids(&model, tail_seed, 56)].concat();
        let window = CalibrationWindow { ids, scored: (0..256).map(|position| position < scored).collect() };
        let folder = tempfile::tempdir().unwrap();
        let text = CalibrationText { windows: vec![window], ..CalibrationText::default() };
        let sensitivities =
            Fits::new(&model, text, folder.path().to_owned()).sensitivities(&checkpoint).unwrap();
        sensitivities[&model.main.head().unwrap().weights].kl(0..32, Format::W4)
    };
    let change = |scored| (fit(2, scored) / fit(50, scored) - 1.0).abs();
    assert!(change(200) < change(256) / 2.0, "{} against {}", change(200), change(256));
}

#[test]
fn neither_threads_nor_the_order_of_nodes_change_a_fit() {
    for name in ["nemotron_h", "qwen3_5_moe"] {
        let (checkpoint, model) = open(name);
        let fit = |model: &Model, threads| {
            let (fits, _folder) = calibration(model, 7, 50);
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| {
                tiles(model, &fits.fit(&checkpoint, &Precision::uniform(Format::T4)).unwrap(), Format::T4)
            })
        };
        let reordered = Model { main: model.main.canonical(), ..model.clone() };
        assert!(reordered != model && fit(&model, 1) == fit(&reordered, 3), "{name}");
    }
}

//! Calibrated fits, beside plain rounding.

use std::collections::BTreeMap;
use std::sync::Mutex;

use millstream_graph::{BankId, Model, Role, Weights};
use millstream_import::Checkpoint;
use millstream_isa::Format;
use millstream_quantize::{Calibration, CalibrationText, Fit, pack_rows};

fn fit(name: &str, tokens: u32, threads: usize) -> (Checkpoint, Model, BTreeMap<BankId, Fit>) {
    let checkpoint = Checkpoint::open(format!("../../tests/models/{name}")).unwrap();
    let model = checkpoint.model().unwrap();
    let fits = fit_model(&checkpoint, &model, tokens, threads);
    (checkpoint, model, fits)
}

fn fit_model(weights: &Checkpoint, model: &Model, tokens: u32, threads: usize) -> BTreeMap<BankId, Fit> {
    let fits = Mutex::new(BTreeMap::new());
    let window =
        |first: u32| (0..tokens).map(|at| (first + at * at / 3) % model.vocabulary() as u32).collect();
    let text =
        CalibrationText { windows: vec![window(5), window(50), window(9)], ..CalibrationText::default() };
    let calibration = Calibration { model, weights, text: &text };
    let keep = |bank, _, fit| {
        assert!(fits.lock().unwrap().insert(bank, fit).is_none());
        Ok(())
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    pool.install(|| calibration.run(&|_| vec![Format::W5], &keep, &mut |_| ())).unwrap();
    fits.into_inner().unwrap()
}

#[test]
fn a_rare_expert_is_simply_rounded() {
    let (checkpoint, model, fits) = fit("kimi_linear", 64, 1);
    assert_eq!(fits.len(), model.main_banks().count());
    let mut rare = 0;
    for (id, fit) in fits {
        let bank = &model[id];
        let tiles = fit.tiles.chunks(fit.tiles.len() / bank.matrices.len());
        let rounded = bank
            .matrices
            .iter()
            .map(|matrix| pack_rows(Format::W5, &checkpoint.read(matrix).unwrap(), matrix.cols));
        assert_eq!(rounded.zip(tiles).filter(|(rounded, tiles)| rounded == tiles).count(), fit.rounded);
        assert!(fit.rounded == 0 || bank.role == Role::RoutedExpert);
        rare += fit.rounded;
    }
    assert!(rare > 0);
}

#[test]
fn threads_do_not_change_a_fit() {
    let tiles =
        |threads| Vec::from_iter(fit("nemotron_h", 100, threads).2.into_values().map(|fit| fit.tiles));
    assert!(tiles(1) == tiles(3));
}

#[test]
fn the_order_of_nodes_does_not_change_a_fit() {
    let (checkpoint, model, fits) = fit("qwen3_5_moe", 100, 1);
    let reordered = Model { main: model.main.canonical(), ..model.clone() };
    assert!(reordered != model);
    let tiles = |fits: BTreeMap<BankId, Fit>| Vec::from_iter(fits.into_values().map(|fit| fit.tiles));
    assert!(tiles(fits) == tiles(fit_model(&checkpoint, &reordered, 100, 1)));
}

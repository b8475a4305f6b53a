//! The area model against the runs of Yosys that it has not seen.

use millstream_cost_model::AreaModel;
use millstream_isa::Machine;

/// The errors that `docs/exploring.md` states for LUTs, DSPs, RAM blocks and mm², to their last digit.
const STATED_ERRORS: [f64; 4] = [0.0485, 0.0045, 0.0835, 0.0215];

fn kv260(settings: &[&str]) -> Machine {
    Machine::preset("kv260").unwrap().with_settings(settings).unwrap()
}

#[test]
fn unseen_runs_are_within_the_stated_errors() {
    let runs = AreaModel::get().held_out_errors();
    assert_eq!(runs.len(), 2);
    for run in runs {
        println!("LUTs, DSPs, RAM blocks, mm²: {:.1?}", run.map(|(mapped, error)| (mapped, 100.0 * error)));
        assert!(run.iter().zip(STATED_ERRORS).all(|((_, error), stated)| error.abs() < stated), "{run:?}");
    }
}

#[test]
fn width_is_never_free() {
    let (model, base) = (AreaModel::get(), kv260(&[]));
    assert_eq!(model.area(&base).beyond_fit, [""; 0]);
    assert_eq!(model.area(&kv260(&["memory.links=8"])).beyond_fit, ["memory.links"]);
    for (key, value, is_beyond) in [
        ("vector.lanes", 64, false),
        ("vector.lanes", 256, true),
        ("vector.special_lanes", 8, false),
        ("matrix.weights_per_cycle", 512, true),
        ("matrix.rows_per_cycle", 4, false),
        ("matrix.output_lanes", 8, false),
        ("matrix.accumulator_rows", 128, false),
        ("matrix.engines", 2, true),
        ("scratchpad.bytes", 1 << 21, false),
        ("scratchpad.banks", 2, true),
        ("scratchpad.read_ports", 2, false),
        ("stream_buffer.bytes", 1 << 21, true),
        ("stream_buffer.read_bytes_per_cycle", 512, true),
        ("memory.read_bytes_per_cycle", 256, true),
        ("sram.bytes", 1 << 20, true),
    ] {
        let area = model.area(&base.with_settings(&[format!("{key}={value}")]).unwrap());
        assert!(
            area.kv260s > model.area(&base).kv260s && (area.beyond_fit == [key]) == is_beyond,
            "{key}: {area}"
        );
    }
}

#[test]
fn logic_and_memory_both_take_silicon() {
    let mm2 = |settings| AreaModel::get().area(&kv260(settings)).mm2;
    for setting in [&["vector.lanes=64"], &["matrix.rows_per_cycle=4"], &["scratchpad.read_ports=2"]] {
        assert!(mm2(setting) > mm2(&[]), "{setting:?}");
    }
}

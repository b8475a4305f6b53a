//! The area model against the runs of Yosys that it has not seen.

use millstream_cost_model::AreaModel;
use millstream_isa::Machine;

/// The errors that `docs/exploring.md` states for LUTs, DSPs and RAM blocks, to their last digit.
const STATED_ERRORS: [f64; 3] = [0.0245, 0.0255, 0.0435];

fn kv260(settings: &[&str]) -> Machine {
    Machine::preset("kv260").unwrap().with_settings(settings).unwrap()
}

#[test]
fn unseen_runs_are_within_the_stated_errors() {
    let runs = AreaModel::get().held_out_errors();
    assert_eq!(runs.len(), 5);
    for run in runs {
        println!("LUTs, DSPs, RAM blocks: {:.1?}", run.map(|(mapped, error)| (mapped, 100.0 * error)));
        assert!(run.iter().zip(STATED_ERRORS).all(|((_, error), stated)| error.abs() < stated), "{run:?}");
    }
}

#[test]
fn width_is_never_free() {
    let (model, base) = (AreaModel::get(), kv260(&[]));
    assert_eq!(model.area(&base).beyond_fit, [""; 0]);
    assert_eq!(model.area(&kv260(&["memory.links=8"])).beyond_fit, ["memory.links"]);
    for (key, value, is_beyond) in [
        ("vector.lanes", 64, true),
        ("vector.special_lanes", 8, false),
        ("matrix.weights_per_cycle", 512, true),
        ("matrix.rows_per_cycle", 4, false),
        ("matrix.output_lanes", 8, false),
        ("matrix.accumulator_rows", 256, false),
        ("matrix.engines", 2, true),
        ("scratchpad.bytes", 1 << 21, false),
        ("scratchpad.banks", 2, true),
        ("scratchpad.read_ports", 2, true),
        ("stream_buffer.bytes", 1 << 21, false),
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

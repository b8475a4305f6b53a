//! The timeline, read back as Perfetto reads it.

mod common;

use std::collections::BTreeMap;

use common::{Compiled, kv260};
use millstream_design_space::{ProfileError, Profiler, Work};
use serde_json::Value;

#[test]
fn slices_lie_on_named_tracks_and_never_overlap() {
    // At 300 MHz a cycle is no whole number of nanoseconds.
    for mhz in [100, 300, 3000] {
        let compiled = Compiled::tiny("qwen3_5_moe", kv260(&[&format!("clock_mhz={mhz}")]));
        let (work, mut text) = (Work::prefill_in_chunks(5, 2), Vec::new());
        let profile =
            Profiler { trace: Some(&mut text), ..Profiler::default() }.run(&compiled.calls(work)).unwrap();
        assert_eq!(profile.cycles, compiled.profile(work).cycles);

        let trace: Value = serde_json::from_slice(&text).unwrap();
        let events = trace["traceEvents"].as_array().unwrap();
        let track = |event: &Value| event["tid"].as_u64().unwrap();
        let mut ends: BTreeMap<_, _> = events
            .iter()
            .filter(|event| event["name"] == "thread_name")
            .map(|event| (track(event), 0))
            .collect();
        for slice in events.iter().filter(|event| event["ph"] == "X") {
            let [start, length] =
                ["ts", "dur"].map(|key| (slice[key].as_f64().unwrap() * 1e3).round() as u64);
            let last_end = ends.insert(track(slice), start + length).unwrap();
            assert!(last_end <= start && slice["name"].is_string(), "{slice} at {mhz} MHz");
        }
        // Every track reaches into the last of the three calls, and none beyond it.
        let total = 1000 * profile.cycles / mhz;
        assert!(
            ends.len() == 5 && ends.values().all(|end| (total * 3 / 4..=total).contains(end)),
            "{ends:?}"
        );
    }
}

#[test]
fn a_full_disk_is_an_error() {
    let (compiled, mut room) = (Compiled::tiny("llama", kv260(&[])), [0; 2000]);
    let result = Profiler { trace: Some(&mut &mut room[..]), ..Profiler::default() }
        .run(&compiled.calls(Work::Decode(0)));
    assert!(matches!(result, Err(ProfileError::Trace(_))), "{result:?}");
}

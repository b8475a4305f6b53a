//! Assembly: whatever assembles makes both round trips, and the waits that are placed in it satisfy the race checker.
#![no_main]

use millstream_compiler::{check_races, place_waits};
use millstream_fuzz::{check_round_trips, text};
use millstream_isa::access::Limits;
use millstream_isa::assembly::assemble;
use millstream_isa::{DramLayout, Machine};

static MACHINE: std::sync::LazyLock<Machine> = std::sync::LazyLock::new(|| Machine::preset("kv260").unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some(Ok(mut program)) = text(bytes).as_deref().map(assemble) else { return };
    check_round_trips(&program);
    let dram = DramLayout { read_only_bytes: 1 << 16, total_bytes: MACHINE.platform.memory.bytes };
    let limits = Limits { scratchpad_bytes: MACHINE.core.scratchpad.bytes, dram };
    let was_sound = check_races(&program, &MACHINE, &limits).is_ok();
    match place_waits(&mut program, &MACHINE, &limits) {
        Ok(()) => assert_eq!(check_races(&program, &MACHINE, &limits), Ok(())),
        Err(error) => assert!(!was_sound, "{error}"),
    }
});

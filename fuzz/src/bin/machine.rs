//! Machine files, and their lines as `--set`: whatever is accepted is valid, and can be reached by `--set` alone.
#![no_main]

use std::sync::LazyLock;

use millstream_fuzz::text;
use millstream_isa::Machine;
use millstream_isa::machine::KEYS;

static BASE: LazyLock<Machine> = LazyLock::new(|| Machine::preset("tiny").unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some(text) = text(bytes) else { return };
    let lines: Vec<&str> = text.lines().collect();
    for machine in [Machine::from_toml(&text), BASE.with_settings(&lines)].into_iter().flatten() {
        let settings: Vec<_> =
            KEYS.iter().map(|key| format!("{}={}", key.name, (key.get)(&machine))).collect();
        assert_eq!(BASE.with_settings(&settings), Ok(machine));
    }
});

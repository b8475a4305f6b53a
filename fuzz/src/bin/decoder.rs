//! Encoded instructions: whatever decodes has no other encoding, and makes both round trips.
#![no_main]

use millstream_fuzz::check_round_trips;
use millstream_isa::{decode_program, encode_program};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(program) = decode_program(bytes) {
        assert_eq!(encode_program(&program), bytes);
        check_round_trips(&program);
    }
});

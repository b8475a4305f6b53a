//! Program files, as they are and with a checksum that fits: whatever is read is written back the same.
#![no_main]

use millstream_fuzz::as_file;
use millstream_image::{read_program, write_program};
use xxhash_rust::xxh3::xxh3_64;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let body = &bytes[..bytes.len().saturating_sub(size_of::<u64>())];
    for file in [bytes, &[body, &xxh3_64(body).to_le_bytes()].concat()] {
        as_file(file, |path| {
            if let Ok(program) = read_program(path) {
                write_program(path, &program).unwrap();
                assert_eq!(std::fs::read(path).unwrap(), file);
            }
        });
    }
});

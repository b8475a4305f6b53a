//! Image files.

mod common;

use std::fs;

use common::*;
use millstream_image::Image;
use millstream_isa::Format;

#[test]
fn any_damage_to_an_image_is_refused() {
    let (sound, file) = (
        image(&folder("options/mamba2-limits"), &options(Format::W4)).bytes().to_vec(),
        tempfile::NamedTempFile::new().unwrap(),
    );
    let refusal = |bytes: &[u8]| {
        fs::write(file.path(), bytes).unwrap();
        Image::open(file.path()).err().unwrap().to_string()
    };
    for at in (0..64).chain((64..sound.len()).step_by(4099)).chain([sound.len() - 1]) {
        let mut damaged = sound.clone();
        damaged[at] ^= 4;
        let cause = match at {
            0..8 => "not a Millstream image",
            8..16 => "is version",
            16..24 => "truncated or damaged",
            _ => "checksum",
        };
        assert!(refusal(&damaged).contains(cause), "byte {at}");
        assert!(
            refusal(&sound[..at]).contains(if at < 8 { "not a Millstream image" } else { "truncated" }),
            "{at} bytes"
        );
    }
}

#[test]
fn a_description_that_lies_is_refused_despite_its_checksum() {
    let (sound, file) = (
        image(&folder("llama"), &options(Format::W8)).bytes().to_vec(),
        tempfile::NamedTempFile::new().unwrap(),
    );
    for (truth, lie) in [
        ("\"width\":128", "\"width\":129"),
        ("\"width\":512", "\"width\":511"),
        ("\"embedding\":{\"rows\":512", "\"embedding\":{\"rows\":513"),
        ("\"max_rows\":1,", "\"max_rows\":0,"),
        ("\"vector.lanes\":32", "\"vector.lanes\":33"),
    ] {
        let mut bytes = sound[..sound.len() - 16].to_vec();
        let at = bytes.windows(truth.len()).position(|window| window == truth.as_bytes()).unwrap();
        bytes[at..][..lie.len()].copy_from_slice(lie.as_bytes());
        bytes.extend(xxhash_rust::xxh3::xxh3_128(&bytes).to_le_bytes());
        fs::write(file.path(), bytes).unwrap();
        assert!(Image::open(file.path()).err().unwrap().to_string().contains("contradicts itself"), "{lie}");
    }
}

//! Image files, their cache, and atomic writing.

mod common;

use std::fs;
use std::path::{Path, PathBuf};

use common::*;
use millstream_compiler::Options;
use millstream_isa::Format;
use millstream_runtime::{Error, Image, ImageCache, files};

fn names(folder: &Path, extension: &str) -> Vec<PathBuf> {
    folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|found| found == extension))
        .collect()
}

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
        ("\"rows\":512", "\"rows\":513"),
        ("\"max_rows\":1,", "\"max_rows\":0,"),
        ("\"lanes\":32", "\"lanes\":33"),
    ] {
        let mut bytes = sound[..sound.len() - 16].to_vec();
        let at = bytes.windows(truth.len()).position(|window| window == truth.as_bytes()).unwrap();
        bytes[at..][..lie.len()].copy_from_slice(lie.as_bytes());
        bytes.extend(xxhash_rust::xxh3::xxh3_128(&bytes).to_le_bytes());
        fs::write(file.path(), bytes).unwrap();
        assert!(Image::open(file.path()).err().unwrap().to_string().contains("contradicts itself"), "{lie}");
    }
}

#[test]
fn the_cache_compiles_once_for_each_thing_that_shapes_an_image() {
    let (home, checkpoint) = (tempfile::tempdir().unwrap(), copy_of("llama"));
    let (cache, w8) = (ImageCache::new(home.path()), options(Format::W8));
    let entries_after = |options: &Options| {
        cache.image(checkpoint.path(), options).unwrap();
        names(home.path(), "image").len()
    };
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| assert_eq!(entries_after(&w8), 1)))));
    let entry = names(home.path(), "image").remove(0);
    let (written, bytes) = (entry.metadata().unwrap().modified().unwrap(), fs::read(&entry).unwrap());
    assert_eq!(entries_after(&Options { context: Some(8192), ..w8.clone() }), 1);
    assert_eq!(entry.metadata().unwrap().modified().unwrap(), written);

    fs::write(&entry, &bytes[..1000]).unwrap();
    assert_eq!((entries_after(&w8), fs::read(&entry).unwrap() == bytes), (1, true));

    assert_eq!(entries_after(&options(Format::W4)), 2);
    assert_eq!(entries_after(&Options { context: Some(100), ..w8.clone() }), 3);
    assert_eq!(
        entries_after(&Options {
            machine: w8.machine.with_settings(&["vector.lanes=64"]).unwrap(),
            ..w8.clone()
        }),
        4
    );
    for (file, entries) in ["model.safetensors", "config.json", "tokenizer.json"].into_iter().zip(5..) {
        let path = checkpoint.path().join(file);
        files::write(&path, &fs::read(&path).unwrap()).unwrap();
        assert_eq!(entries_after(&w8), entries, "{file}");
    }
}

#[test]
fn a_failed_write_leaves_the_old_file_and_clears_up_after_killed_ones() {
    let home = tempfile::tempdir().unwrap();
    let path = home.path().join("out");
    files::write(&path, b"old").unwrap();
    fs::write(home.path().join(".millstream-killed.partial"), b"half").unwrap();
    fs::write(home.path().join(".millstream-begun.partial"), b"").unwrap();
    let failure = files::write_with(&path, |out| {
        out.write_all(&[0; 5 << 20]).unwrap();
        // A second writer must leave this one's file alone.
        files::write_with(&path, |_| Err(Error::EmptyPrompt)).unwrap_err();
        assert_eq!(names(home.path(), "partial").len(), 1);
        Err(Error::EmptyPrompt)
    });
    assert!(failure.is_err());
    assert_eq!((fs::read(&path).unwrap(), home.path().read_dir().unwrap().count()), (b"old".to_vec(), 1));
}

//! `owner/name:QUANT`.

use std::fs;
use std::path::PathBuf;

use millstream_import::hub::{Error, Want, snapshot_name};
use millstream_import::{Checkpoint, Outline};

use crate::mock::COMMIT;
use crate::{NEWER, Setup, assert_says, listing};

const OFFLINE: &[(&str, &str)] = &[("HF_HUB_OFFLINE", "1")];
const PARTS: [&str; 3] =
    ["chat-Q8_0-00001-of-00003.gguf", "chat-Q8_0-00002-of-00003.gguf", "chat-Q8_0-00003-of-00003.gguf"];

fn fixture(name: &str) -> Vec<u8> {
    fs::read(format!("{}/../../tests/checkpoints/text/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

impl Setup {
    fn with_files(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Self {
        let setup = Self::new();
        setup.mock.state().files = files.into_iter().collect();
        setup
    }

    /// With a model in three parts, in a folder of its own.
    fn split() -> Self {
        Self::with_files(PARTS.map(|part| (format!("Q8_0/{part}"), fixture(part))))
    }

    fn quant(&self, quant: &str, want: Want) -> Result<PathBuf, Error> {
        self.fetch_with(&format!("owner/model:{quant}"), want, &[])
    }

    fn requests(&self) -> usize {
        self.mock.state().seen.len()
    }
}

#[test]
fn a_quantization_is_a_word_of_one_models_name() {
    let names = [
        "m-BF16.gguf",
        "m.f16.gguf",
        "m-Q4_K_M.gguf",
        "m-Q4_K_M-00001-of-00002.gguf",
        "m-Q4_K_M-00002-of-00002.gguf",
        "m-UD-Q4_K_M.gguf",
        "m-UD-Q4_K_XL.gguf",
        "m_q4_0-it.gguf",
        "mmproj-m-F16.gguf",
        "mtp-m-Q4_K_M.gguf",
        "m-1B-Q8_0.gguf",
        "m-70B-Q8_0.gguf",
        "m-Q6_K-00001-of-00002.gguf",
        "../m-Q2_K.gguf",
    ];
    let setup = Setup::with_files(names.map(|name| (name.to_owned(), name.into())));
    for (quant, expected) in [
        ("F16", "m.f16.gguf"),
        ("bf16", "m-BF16.gguf"),
        ("Q4_K_M", "m-Q4_K_M.gguf"),
        ("UD-Q4_K_M", "m-UD-Q4_K_M.gguf"),
        ("Q4_K_XL", "m-UD-Q4_K_XL.gguf"),
        ("Q4_0", "m_q4_0-it.gguf"),
        ("m-70B-Q8_0.gguf", "m-70B-Q8_0.gguf"),
    ] {
        assert_eq!(fs::read(setup.quant(quant, Want::Checkpoint).unwrap()).unwrap(), expected.as_bytes());
    }
    for (quant, words) in [
        ("Q8_0", "several GGUF files for :Q8_0; name one of m-1B-Q8_0.gguf, m-70B-Q8_0.gguf"),
        ("Q4_K", "no GGUF file for :Q4_K; name one of m-1B-Q8_0.gguf"),
        ("Q2_K", "no GGUF file for :Q2_K"),
        ("Q6_K", "no m-Q6_K-00002-of-00002.gguf"),
    ] {
        assert_says(setup.quant(quant, Want::Checkpoint), words);
    }
    assert_says(setup.fetch(), "owner/model:Q4_K_M");
    assert_says(Setup::new().quant("Q8_0", Want::Checkpoint), "choose a repository with GGUF files");
    assert_says(setup.fetch_with("owner/other:Q8_0", Want::Checkpoint, &[]), "does not offer");
}

#[test]
fn all_parts_land_in_the_standard_layout_and_then_need_no_request() {
    let setup = Setup::split();
    assert_says(setup.fetch_with("owner/model:Q8_0", Want::Checkpoint, OFFLINE), "HF_HUB_OFFLINE");
    let first = setup.quant("Q8_0", Want::Checkpoint).unwrap();
    assert_eq!(first, setup.path(&format!("snapshots/{COMMIT}/Q8_0/{}", PARTS[0])));
    assert_eq!(Checkpoint::open(&first).unwrap().files().len(), 3);

    let (requests, pinned) = (setup.requests(), snapshot_name(&first).unwrap());
    assert_eq!(pinned, format!("owner/model:Q8_0/{}@{COMMIT}", PARTS[0]));
    for name in ["owner/model:q8_0", &pinned] {
        for want in [Want::Checkpoint, Want::ConfigOnly] {
            assert_eq!(setup.fetch_with(name, want, &[]).unwrap(), first);
        }
    }
    assert_eq!(setup.requests(), requests);

    // Other programs leave no list of the files.
    fs::remove_dir_all(setup.home.path().join("hub/.locks")).unwrap();
    assert_eq!(setup.fetch_with("owner/model:Q8_0", Want::Checkpoint, OFFLINE).unwrap(), first);
}

#[test]
fn a_part_that_is_cut_short_in_the_cache_is_fetched_again() {
    let setup = Setup::split();
    let last = setup.quant("Q8_0", Want::Checkpoint).unwrap().with_file_name(PARTS[2]);
    fs::write(&last, &fixture(PARTS[2])[..2000]).unwrap();
    setup.quant("Q8_0", Want::Checkpoint).unwrap();
    assert!(fs::read(&last).unwrap() == fixture(PARTS[2]));
}

#[test]
fn shapes_take_only_the_header_of_each_part() {
    let setup = Setup::split();
    let headers = setup.quant("Q8_0", Want::ConfigOnly).unwrap();
    assert!(!setup.path("blobs").exists());
    assert_eq!(listing(headers.parent().unwrap().into()), PARTS);
    assert_eq!(setup.fetch_with("owner/model:Q8_0", Want::ConfigOnly, OFFLINE).unwrap(), headers);
    assert_says(setup.fetch_with("owner/model:Q8_0", Want::Checkpoint, OFFLINE), "HF_HUB_OFFLINE");

    // The weights come from the commit that was vetted.
    setup.mock.state().commits.push(NEWER.into());
    let whole = setup.quant("Q8_0", Want::Checkpoint).unwrap();
    assert!(whole.starts_with(setup.path(&format!("snapshots/{COMMIT}"))));
    assert!(
        Outline::open(headers).unwrap().model().unwrap() == Checkpoint::open(whole).unwrap().model().unwrap()
    );
    assert!(
        setup
            .quant("Q8_0@main", Want::Checkpoint)
            .unwrap()
            .starts_with(setup.path(&format!("snapshots/{NEWER}")))
    );
}

#[test]
fn a_long_header_is_asked_for_in_growing_ranges() {
    let text = [
        &b"GGUF\x03\0\0\0"[..],
        &0u64.to_le_bytes(),
        &1u64.to_le_bytes(),
        &0u64.to_le_bytes(),
        &8u32.to_le_bytes(),
    ];
    let header = [&text.concat()[..], &600_000u64.to_le_bytes(), &[b'a'; 600_000]].concat();
    for ignores_ranges in [false, true] {
        let setup = Setup::with_files([("m-F16.gguf".to_owned(), [&header[..], &[0; 2 << 20]].concat())]);
        setup.mock.state().ignores_ranges = ignores_ranges;
        assert!(fs::read(setup.quant("F16", Want::ConfigOnly).unwrap()).unwrap() == header);
        let ends = Vec::from_iter(
            setup.mock.state().seen.iter().filter(|seen| seen.at_storage).map(|seen| seen.end),
        );
        assert_eq!(ends, [256 << 10, 512 << 10, 1 << 20].map(Some));
    }
    for (bytes, words) in [(&header[..300_000], "ends within its header"), (b"<html>", "not a GGUF file")] {
        assert_says(
            Setup::with_files([("m-F16.gguf".to_owned(), bytes.into())]).quant("F16", Want::ConfigOnly),
            words,
        );
    }
}

//! The text layer through its public API.

mod config;
mod conversation;
mod files;
mod generation;
mod messages;
mod template;
mod tiktoken;
mod tokenizer;

use std::path::{Path, PathBuf};

use millstream_tokenizer::{Error, TextFiles};

fn fixture(model: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/models").join(model)
}

fn blobs(files: &[(&str, &str)]) -> TextFiles {
    TextFiles::from_blobs(files.iter().copied()).unwrap()
}

#[track_caller]
fn assert_says<T>(result: Result<T, Error>, words: &str) {
    let Err(error) = result else { panic!("expected an error that says {words:?}") };
    assert!(error.to_string().contains(words), "{error} lacks {words:?}");
}

/// `text` with CRLF, in each encoding that an editor may choose.
fn saved_forms(text: &str) -> Vec<Vec<u8>> {
    let plain = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{plain}");
    let wide = |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect();
    vec![wide(u16::to_le_bytes), wide(u16::to_be_bytes), marked.into_bytes(), plain.into_bytes()]
}

use std::fs;

use millstream_tokenizer::{ChatTemplate, Message, TextFiles, Tokenizer, stop_tokens};
use tempfile::TempDir;

use crate::{assert_says, fixture, saved_forms};

fn prompt_and_stops(files: &TextFiles) -> (Vec<u32>, Vec<u32>) {
    let tokenizer = Tokenizer::new(files).unwrap();
    let prompt = ChatTemplate::new(files).unwrap().render(&[Message::new("user", "Hi")], true).unwrap();
    assert_eq!(prompt, "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n");
    (tokenizer.encode(&prompt, false).unwrap(), stop_tokens(files, &tokenizer).unwrap())
}

#[test]
fn every_fixture_is_rebuilt_from_its_blobs() {
    for model in ["llama", "qwen3", "gemma3", "qwen3_5", "qwen3_5_moe", "kimi_linear", "nemotron_h", "mamba2"]
    {
        let files = TextFiles::read(&fixture(model)).unwrap();
        let paths: Vec<_> = files.iter().map(|(name, _)| fixture(model).join(name)).collect();
        assert_eq!((paths.len(), &paths), (4, &TextFiles::paths(&fixture(model))));
        let rebuilt = TextFiles::from_blobs(files.iter()).unwrap();
        assert_eq!(rebuilt, files);
        let (ids, stops) = prompt_and_stops(&rebuilt);
        assert_eq!((ids[0], stops), (1, vec![0, 2]));
    }
}

#[test]
fn marks_line_ends_and_utf16_change_nothing() {
    let files = TextFiles::read(&fixture("llama")).unwrap();
    for form in 0..saved_forms("").len() {
        let saved = files
            .iter()
            .map(|(name, bytes)| (name, saved_forms(str::from_utf8(bytes).unwrap()).remove(form)));
        assert_eq!(prompt_and_stops(&TextFiles::from_blobs(saved).unwrap()), prompt_and_stops(&files));
    }
}

#[test]
fn a_folder_without_text_files_fails_only_when_they_are_needed() {
    let files = TextFiles::read(TempDir::new().unwrap().path()).unwrap();
    assert_says(Tokenizer::new(&files), "neither tokenizer.json nor tiktoken.model");
    assert_says(ChatTemplate::new(&files), "the `raw` option");
}

#[test]
fn unusable_files_are_refused_by_name() {
    let folder = TempDir::new().unwrap();
    let (read, path) = (|| TextFiles::read(folder.path()), folder.path().join("config.json"));
    assert_says(TextFiles::read(&path), "is not a folder");
    fs::write(&path, "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n").unwrap();
    assert_says(read(), "config.json: is a Git LFS pointer");
    fs::File::create(&path).unwrap().set_len(17 << 20).unwrap();
    assert_says(read(), "config.json: is over the limit of 16 MiB");
    fs::remove_file(&path).unwrap();
    fs::create_dir(&path).unwrap();
    assert_says(read(), "config.json: is not a regular file");

    assert_says(TextFiles::from_blobs([("notes.txt", "")]), "notes.txt: is not one of");
    assert_says(TextFiles::from_blobs([("config.json", ""); 2]), "twice");
}

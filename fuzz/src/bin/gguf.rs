//! GGUF files: whatever opens has every weight that its model needs, and the same shapes as its header alone. Its text
//! files are sound as files.
#![no_main]

use millstream_fuzz::{as_file, read_every_weight};
use millstream_import::{Checkpoint, Outline};
use millstream_tokenizer::{TextFiles, Tokenizer};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    as_file(bytes, |path| {
        let shapes = Outline::open(path).and_then(|outline| outline.model());
        let Ok(checkpoint) = Checkpoint::open(path) else { return };
        if let Ok(model) = checkpoint.model() {
            assert!(shapes.unwrap().banks == model.banks);
            read_every_weight(&checkpoint, &model);
        }
        if let Ok(Some(files)) = checkpoint.text_files()
            && let Ok(tokenizer) = Tokenizer::new(&TextFiles::from_blobs(files).unwrap())
            && let Ok(ids) = tokenizer.encode("<|im_start|>The wheel's 12 turns\n", true)
        {
            tokenizer.decode(&ids, false);
        }
    });
});

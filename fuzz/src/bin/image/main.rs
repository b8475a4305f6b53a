//! Images, with a length and a checksum that fit: whatever opens can be listed and run, or fails with an error.
#![no_main]

mod mutate;

use std::error::Error;
use std::ops::ControlFlow;
use std::sync::Arc;

use millstream_emulator::{Emulator, EmulatorOptions};
use millstream_fuzz::as_file;
use millstream_image::Image;
use millstream_runtime::{Generation, Session, generate};
use xxhash_rust::xxh3::xxh3_128;

const HEADER_BYTES: usize = 32;
const CHECKSUM_BYTES: usize = 16;

libfuzzer_sys::fuzz_mutator!(|bytes: &mut [u8], size: usize, most: usize, seed: u32| {
    mutate::image(bytes, size, most, seed)
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(image) = as_file(&sealed(bytes), Image::open) {
        let _ = run(Arc::new(image));
    }
});

fn sealed(bytes: &[u8]) -> Vec<u8> {
    let mut file = bytes.to_vec();
    if let Some((body, checksum)) = file.split_last_chunk_mut::<CHECKSUM_BYTES>()
        && let Some(length) = body.get_mut(16..24)
    {
        length.copy_from_slice(&(bytes.len() as u64).to_le_bytes());
        *checksum = xxh3_128(body).to_le_bytes();
    }
    file
}

fn run(image: Arc<Image>) -> Result<(), Box<dyn Error>> {
    let manifest = image.manifest();
    image.text_files().for_each(drop);
    for program in &manifest.programs {
        for index in 0..image.instructions(program)?.len() {
            program.origin(index);
        }
    }
    let (writable_bytes, options) =
        (manifest.dram.writable_bytes(), EmulatorOptions { threads: 1, ..EmulatorOptions::default() });
    let device = Emulator::new(&manifest.machine, image.dram(), writable_bytes, options)?;
    let (mut session, last) =
        (Session::new(Arc::clone(&image), Box::new(device)), image.vocabulary() as u32 - 1);
    session.enable_drafting();
    session.resume(&[0, last, 0], Some(2), &mut |_| ControlFlow::Continue(()))?;
    assert_eq!(session.logits(0)?.len(), image.vocabulary());
    for layer in &manifest.routes {
        session.experts(layer, 0)?;
    }
    let settings = Generation { max_tokens: 3, speculate: true, ..Generation::default() };
    generate(&mut session, &settings, &mut |_| ControlFlow::Continue(()))?;
    session.resume(&[0, last, last], None, &mut |_| ControlFlow::Continue(()))?;
    Ok(())
}

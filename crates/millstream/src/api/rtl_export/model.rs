//! A model's vectors: a short prompt, and a decode step.

use std::path::Path;
use std::sync::Arc;

use millstream_drivers::verilated::check_machine;
use millstream_drivers::verilated::export::Recorder;
use millstream_image::{Image, ProgramKind};
use millstream_io::limits::in_units;
use millstream_isa::DramLayout;

use super::Recording;
use crate::{Error, Options, Result, TokenIds};

const PROMPT_TOKENS: usize = 3;
const POSITIONS: usize = PROMPT_TOKENS + 1;
/// The default. More would only add zeros to compare.
const CONTEXT: usize = 16;
/// The files take over twice as much, and the simulator holds it all.
const MOST_DRAM_BYTES: u64 = 256 << 20;

fn check_size(model: &Path, dram: DramLayout) -> Result {
    if dram.total_bytes <= MOST_DRAM_BYTES {
        return Ok(());
    }
    let problem = format!(
        "this takes {} MiB of DRAM, and a testbench holds at most {}; lower the `precision` option or the `context` \
         option, or give a smaller model or none",
        dram.total_bytes.div_ceil(1 << 20),
        in_units(MOST_DRAM_BYTES)
    );
    Err(Error::file(model, problem))
}

pub(super) fn record(model: &Path, options: &Options) -> Result<Recording> {
    let (mut recipe, devices) = (options.recipe.clone(), &options.devices);
    if !Image::is_image(model) {
        recipe.context.get_or_insert(CONTEXT);
        // Both refusals come before any weight is read or downloaded.
        check_machine(&recipe.machine()?)?;
        check_size(model, recipe.programs(model, &[ProgramKind::Decode], POSITIONS)?.0.manifest.dram)?;
    }
    let image = Arc::new(recipe.image(model, POSITIONS, &devices.threads)?);
    let manifest = image.manifest();
    check_machine(&manifest.machine)?;
    check_size(model, manifest.dram)?;
    recipe.room(model, &image, devices).check(POSITIONS)?;

    let (recorder, vectors) = Recorder::new(devices.load(manifest, image.dram())?, manifest.dram);
    let mut session = recipe.session_on(model, image.clone(), Box::new(recorder), devices);
    let ids = TokenIds::counted(POSITIONS, image.vocabulary());
    let (mut prompt, step) = ids.split_at(PROMPT_TOKENS);
    while !prompt.is_empty() {
        let (chunk, rest) = prompt.split_at(session.next_chunk(prompt.len()).1);
        session.feed(chunk)?;
        prompt = rest;
    }
    session.feed(step)?;
    image.check_unchanged()?;
    Ok(Recording { machine: manifest.machine.clone(), read_only: image.dram(), vectors })
}

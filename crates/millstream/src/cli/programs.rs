//! A model without its weights: its programs, or its graph, from whatever the user named.

use std::path::Path;

use millstream_compiler::{Options, ProgramKind};
use millstream_explore::Programs;
use millstream_model::Model;
use millstream_runtime::{Image, Source};

use crate::cli::flags::CompileFlags;
use crate::cli::output::Result;

/// Without `--context`, there is room for `positions` if the model allows it.
pub fn load(
    model: &Path,
    flags: &CompileFlags,
    wanted: &[ProgramKind],
    positions: usize,
) -> Result<Programs> {
    let source = Source::find(model)?;
    if let Source::Image(path) = &source {
        return of_image(&flags.open(path)?, wanted);
    }
    Ok(Programs::compile(&source.model()?, &flags.options(positions)?, wanted)?)
}

pub fn of_image(image: &Image, wanted: &[ProgramKind]) -> Result<Programs> {
    let present = wanted.iter().filter_map(|&kind| image.manifest().program(kind));
    let instructions =
        present.map(|info| Ok((info.kind, image.instructions(info)?))).collect::<Result<_>>()?;
    Ok(Programs { manifest: image.manifest().clone(), instructions })
}

/// For commands that compile many times. An image stands for its checkpoint, with its own machine and precision.
pub fn graph(model: &Path, flags: &CompileFlags) -> Result<(Source, Model, Options)> {
    let (source, options) = match Source::find(model)? {
        Source::Image(path) => {
            let image = flags.open(&path)?;
            let manifest = image.manifest();
            let options = Options::new(manifest.machine.clone(), manifest.precision.clone());
            let options =
                Options { context: Some(manifest.context), recurrence: manifest.recurrence, ..options };
            (Source::find(Path::new(image.checkpoint()))?, options)
        }
        source => (source, flags.options(0)?),
    };
    let model = source.model()?;
    Ok((source, model, options))
}

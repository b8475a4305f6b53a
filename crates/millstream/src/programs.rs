//! A model's programs without its weights, from an image or compiled from shapes.

use std::path::Path;

use millstream_compiler::{Manifest, Options, ProgramKind, compile_programs};
use millstream_isa::Instruction;
use millstream_model::Model;
use millstream_runtime::{Image, Source};

use crate::flags::CompileFlags;
use crate::output::Result;

pub struct Programs {
    pub manifest: Manifest,
    /// Those of the wanted kinds that the model has.
    pub instructions: Vec<(ProgramKind, Vec<Instruction>)>,
}

impl Programs {
    /// Without `--context`, there is room for `positions` if the model allows it.
    pub fn load(
        model: &Path,
        flags: &CompileFlags,
        wanted: &[ProgramKind],
        positions: usize,
    ) -> Result<Self> {
        let source = Source::find(model)?;
        if let Source::Image(path) = &source {
            return Self::of_image(&flags.open(path)?, wanted);
        }
        Self::compile(&source.model()?, &flags.options(positions)?, wanted)
    }

    pub fn compile(model: &Model, options: &Options, wanted: &[ProgramKind]) -> Result<Self> {
        let plan = compile_programs(model, options, wanted)?;
        let instructions =
            wanted.iter().filter_map(|&kind| Some((kind, plan.instructions(kind)?.to_vec()))).collect();
        Ok(Self { manifest: plan.manifest, instructions })
    }

    pub fn of_image(image: &Image, wanted: &[ProgramKind]) -> Result<Self> {
        let present = wanted.iter().filter_map(|&kind| image.manifest().program(kind));
        let instructions =
            present.map(|info| Ok((info.kind, image.instructions(info)?))).collect::<Result<_>>()?;
        Ok(Self { manifest: image.manifest().clone(), instructions })
    }
}

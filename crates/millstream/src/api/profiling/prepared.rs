//! A model's programs for some work, with what they were compiled from.

use std::path::Path;

use millstream_compiler::Options as Compiling;
use millstream_design_space::{self as design_space, Inquiry, ProfileError, Programs};
use millstream_graph::Model;
use millstream_io::note;

use super::{Engine, Work};
use crate::source::Source;
use crate::{Error, Options, Result};

pub(in crate::api) struct Prepared {
    pub(in crate::api) programs: Programs,
    /// In the options' chunks.
    pub(in crate::api) work: design_space::Work,
    /// An image has none.
    source: Option<(Model, Compiling)>,
}

impl Prepared {
    pub(in crate::api) fn new(model: &Path, work: Work, options: &Options) -> Result<Self> {
        let work = work.in_chunks(options.recipe.chunk)?;
        let (programs, source) = options.recipe.programs(model, work.programs(), work.positions())?;
        programs.check_room(work).map_err(|error| blame_image(error.into(), model))?;
        options.recipe.chunk.and_then(|asked| programs.lowered_chunk(asked, work)).into_iter().for_each(note);
        if let Some(limit) = programs.manifest.max_context.filter(|&limit| work.positions() > limit) {
            note(format_args!("This model allows {limit} positions; timing goes on as if it allowed more"));
        }
        Ok(Self { programs, work, source })
    }

    pub(in crate::api) fn inquiry(&self, engine: Engine) -> Inquiry<'_> {
        let source = self.source.as_ref().map(|(model, options)| (model, options));
        Inquiry { source, ..Inquiry::new(engine.inner()) }
    }
}

/// No option raises an image's context, so it needs another remedy.
pub(in crate::api) fn blame_image(error: Error, model: &Path) -> Error {
    match error.downcast_ref() {
        Some(ProfileError::Context { needed, context })
            if matches!(Source::find(model), Ok(Source::Image(_))) =>
        {
            let problem = format!(
                "{}: {needed} positions are needed, but the context is {context} in this image; ask for fewer, or give the checkpoint",
                model.display()
            );
            Error::new(error.kind(), problem)
        }
        _ => error,
    }
}

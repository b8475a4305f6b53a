//! A model's programs without its weights.

use millstream_compiler::{CompileError, Options, compile_programs};
use millstream_graph::Model;
use millstream_image::{Call, MAX_CONTEXT, Manifest, ProgramKind};
use millstream_isa::Instruction;

use crate::workload::{Subject, Submission};
use crate::{ProfileError, Work, Workload};

/// All that timing needs of a compiled model.
pub struct Programs {
    /// The model, and the machine that it is compiled for.
    pub manifest: Manifest,
    /// Those of the wanted kinds that the model has.
    pub instructions: Vec<(ProgramKind, Vec<Instruction>)>,
}

impl Programs {
    /// Compiles from shapes alone. Timing does not depend on what a model was trained for, so the positions that the
    /// options need may pass its own limit.
    pub fn compile(model: &Model, options: &Options, wanted: &[ProgramKind]) -> Result<Self, CompileError> {
        // Work that reaches past a model's original context names a longer one.
        let named = model.original_context().filter(|&original| options.least_context > original);
        let options =
            &Options { context: options.context.or(named.map(|_| options.least_context)), ..options.clone() };
        let mut plan = match model.max_context.filter(|&limit| options.least_context > limit) {
            Some(_) => compile_programs(&Model { max_context: None, ..model.clone() }, options, wanted)?,
            None => compile_programs(model, options, wanted)?,
        };
        plan.manifest.max_context = Some(model.max_context.unwrap_or(MAX_CONTEXT).min(MAX_CONTEXT));
        let instructions =
            wanted.iter().filter_map(|&kind| Some((kind, plan.instructions(kind)?.to_vec()))).collect();
        Ok(Self { manifest: plan.manifest, instructions })
    }

    /// What to tell someone who asked for chunks that are larger than some work gets.
    pub fn lowered_chunk(&self, asked: usize, work: Work) -> Option<String> {
        self.manifest
            .lowered_chunk(asked, work.chunk(&self.manifest).unwrap_or(self.manifest.longest_chunk()))
    }

    /// Refuses work that reaches past the context.
    pub fn check_room(&self, work: Work) -> Result<(), ProfileError> {
        let (needed, context) = (work.positions(), self.manifest.context);
        if needed > MAX_CONTEXT {
            return Err(ProfileError::PositionLimit { needed });
        }
        if needed > context {
            return Err(ProfileError::Context { needed, context });
        }
        Ok(())
    }

    /// The calls of some work, on the machine that the programs are compiled for.
    pub fn workload(&self, work: Work) -> Result<Workload<'_>, ProfileError> {
        self.check_room(work)?;
        let submission = |(kind, call): (ProgramKind, Call)| {
            let info = self.manifest.program(kind).filter(|info| call.rows <= info.max_rows);
            let program = self.instructions.iter().find(|(found, _)| *found == kind);
            let (info, (_, program)) =
                info.zip(program).ok_or(ProfileError::NoProgram { kind, rows: call.rows })?;
            Ok::<_, ProfileError>(Submission {
                program,
                sections: &info.sections,
                entry: info.entry,
                arguments: info.registers(&call),
                position: call.position,
            })
        };
        let submissions = work.calls(&self.manifest).into_iter().map(submission).collect::<Result<_, _>>()?;
        Ok(Workload::new(Subject::Model(&self.manifest, work), submissions))
    }
}

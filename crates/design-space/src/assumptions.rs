//! What a figure assumes: the work, the precision and the machine. Every headline states them.

use std::fmt::{self, Display};

use millstream_image::{Manifest, Tiling};
use serde::Serialize;

use crate::label::Preset;
use crate::numbers::Grouped;
use crate::workload::Subject;
use crate::{MachineLabel, Work, Workload};

/// What a profile is of.
#[derive(Clone, Debug, Serialize)]
pub struct Assumptions {
    /// `None` for a program that was written by hand.
    #[serde(flatten)]
    pub model: Option<ModelWork>,
    /// The machine.
    #[serde(flatten)]
    pub label: MachineLabel,
}

/// Some work on a model, and how that is compiled.
#[derive(Clone, Debug, Serialize)]
pub struct ModelWork {
    #[serde(skip)]
    pub(crate) work: Work,
    /// Of the first token that is timed.
    pub position: usize,
    /// The positions that there is room for.
    pub context: usize,
    /// The most tokens in each of a prompt's calls.
    pub chunk: Option<usize>,
    /// The calls that it takes.
    #[serde(skip)]
    calls: usize,
    /// The tokens of the first.
    #[serde(skip)]
    first_rows: usize,
    /// The numbers of tokens that the stages of the first call's program take at a time, ascending.
    pub tiles: Vec<usize>,
    /// Runs of operators that each take all of a call's tokens before the next takes any.
    pub stages: usize,
    /// The DRAM that holds activations between stages.
    pub spilled_bytes: u64,
    /// The most positions that the model allows, if the work passes them.
    pub passed_limit: Option<usize>,
    /// The format of the weights, or `mixed`.
    pub precision: String,
    /// How prefill computes recurrences.
    pub recurrence: &'static str,
}

impl ModelWork {
    fn new(manifest: &Manifest, work: Work) -> Self {
        let calls = work.calls(manifest);
        let program =
            calls.first().and_then(|&(kind, _)| manifest.program(kind)).unwrap_or(&manifest.programs[0]);
        let Tiling { stages, tiles, spilled_bytes } = program.tiling.clone();
        Self {
            work,
            calls: calls.len(),
            first_rows: calls.first().map_or(0, |(_, call)| call.rows),
            tiles,
            stages,
            spilled_bytes,
            passed_limit: manifest.max_context.filter(|&limit| work.positions() > limit),
            position: work.first_position(),
            context: manifest.context,
            chunk: work.chunk(manifest),
            precision: manifest.precision.name.clone(),
            recurrence: manifest.recurrence.name(),
        }
    }

    fn headline(&self) -> String {
        let detail = match self.chunk {
            None => format!(" in a context of {}", Grouped(self.context as u64)),
            Some(_) if self.calls == 1 => ", in one chunk".to_owned(),
            Some(chunk) => format!(", in {} chunks of {chunk}", self.calls),
        };
        format!("{}{detail}, at {} precision", self.work, self.precision)
    }

    /// What follows the headline's full stop.
    fn remarks(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if let Some(limit) = self.passed_limit {
            write!(out, " That passes the model's own limit of {} positions.", Grouped(limit as u64))?;
        }
        let tiles = Vec::from_iter(self.tiles.iter().map(usize::to_string)).join(", ");
        if self.stages > 1 {
            let (stages, bytes) = (self.stages, Grouped(self.spilled_bytes));
            write!(
                out,
                "\nIt goes through {stages} stages in tiles of {tiles}, with {bytes} bytes of activations in DRAM."
            )?;
        } else if self.tiles.iter().any(|&tile| tile < self.first_rows) {
            write!(out, "\nEach chunk is two tiles of {tiles}, which take turns.")?;
        }
        Ok(())
    }
}

impl Assumptions {
    pub(crate) fn new(workload: &Workload) -> Self {
        Self {
            model: match workload.subject {
                Subject::Model(manifest, work) => Some(ModelWork::new(manifest, work)),
                Subject::Kernel(_) => None,
            },
            label: MachineLabel::new(workload.machine, Preset::nearest(workload.machine)),
        }
    }

    pub(crate) fn work(&self) -> Option<Work> {
        self.model.as_ref().map(|model| model.work)
    }

    pub(crate) fn is_of_prompt(&self) -> bool {
        matches!(self.work(), Some(Work::Prefill { .. }))
    }

    /// The work and the precision, without a full stop.
    pub(crate) fn headline(&self) -> String {
        self.model.as_ref().map_or_else(|| "One run of the program".to_owned(), ModelWork::headline)
    }
}

impl Display for Assumptions {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.", self.headline())?;
        self.model.iter().try_for_each(|model| model.remarks(out))?;
        write!(out, "\nOn {}", self.label)
    }
}

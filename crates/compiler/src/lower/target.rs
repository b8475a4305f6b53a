//! What all of a model's programs share: the model, the options and the DRAM layout.

use millstream_graph::{BankId, Model, Param};
use millstream_image::{Buffer, Routes, Span};
use millstream_isa::operand::Space;
use millstream_isa::{Format, MAX_INPUTS};

use crate::Options;
use crate::build::{Block, Builder, Matrix, Result, row_bytes};
use crate::contents::Constant;
use crate::dram::{Dram, Variable};

pub(crate) struct Target<'a> {
    pub(super) model: &'a Model,
    pub(super) options: &'a Options,
    pub(super) context: usize,
    chunk: usize,
    pub(crate) dram: Dram,
    pub(crate) routes: Vec<Routes>,
    pub(crate) rings: Vec<Span>,
    pub(crate) ring_slack: Option<usize>,
}

impl<'a> Target<'a> {
    pub(crate) fn new(
        model: &'a Model,
        options: &'a Options,
        context: usize,
        chunk: usize,
        dram: Dram,
    ) -> Self {
        Self { model, options, context, chunk, dram, routes: Vec::new(), rings: Vec::new(), ring_slack: None }
    }

    /// Room for a row of f32 for each token of a chunk.
    pub(super) fn buffer(&mut self, variable: Variable, width: usize) -> Buffer {
        let stride = row_bytes(width);
        Buffer { address: self.dram.variable(variable, self.chunk as u64 * u64::from(stride)), stride, width }
    }

    pub(crate) fn embeddings(&mut self) -> Buffer {
        self.buffer(Variable::Embeddings, self.model.embedding.cols)
    }

    pub(crate) fn logits(&mut self) -> Buffer {
        self.buffer(Variable::Logits, self.model.outputs(&self.model.main))
    }

    /// The first matrix of a bank that is no head.
    pub(super) fn matrix(&mut self, b: &Builder, id: BankId) -> Result<Matrix> {
        Ok(self.bands(b, id)?[0])
    }

    /// The first matrix of a bank, in bands of rows that each have one format.
    pub(super) fn bands(&mut self, b: &Builder, id: BankId) -> Result<Vec<Matrix>> {
        let bank = &self.model.banks[id.0];
        b.limit("inputs", bank.inputs(), MAX_INPUTS)?;
        let bands = self.options.precision.bands(bank).into_iter().map(|(rows, format)| {
            let address = self.dram.constant(Constant::Matrices(id, rows.clone(), format), self.model).into();
            Matrix { format, space: Space::Dram, address, rows: rows.len(), cols: bank.inputs() }
        });
        Ok(bands.collect())
    }

    /// The row that calibration has subtracted from each of a head's, if it has. The draft's head is never calibrated.
    pub(super) fn head_centre(&mut self, head: BankId) -> Option<Matrix> {
        let is_centred = Some(head) == self.model.main.head.weights && self.options.centres_head(self.model);
        is_centred.then(|| Matrix {
            format: Format::W16,
            space: Space::Dram,
            address: self.dram.constant(Constant::HeadCentre(head), self.model).into(),
            rows: 1,
            cols: self.model[head].inputs(),
        })
    }

    /// Loads a parameter into a temporary, as rows of `width`.
    pub(super) fn load(&mut self, b: &mut Builder, param: &Param, width: usize) -> Result<Block> {
        let rows = b.floats(param.elements() / width, width)?;
        b.load(rows, self.dram.constant(Constant::Rows(param.clone(), width), self.model), rows.stride);
        Ok(rows)
    }
}

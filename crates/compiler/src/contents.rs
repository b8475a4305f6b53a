//! The constants in the read-only part of DRAM: their sizes and their bytes.

use std::collections::HashSet;
use std::io::Write;
use std::ops::Range;

use millstream_graph::{Bank, Model, Param, Rope, Weights};
use millstream_image::Placement;
use millstream_isa::Format;
use millstream_isa::format::TILE_ROWS;
use millstream_quantize::{Fitted, pack_rows, rounded_rows};

use crate::PackError;
use crate::build::row_bytes;
use crate::ir::Constant;
use crate::kernels::HADAMARD_FORMAT;

/// Weights that are read and packed at once.
const BATCH_WEIGHTS: usize = 1 << 20;

impl Constant {
    pub(crate) fn bytes(&self, model: &Model, context: usize) -> u64 {
        match self {
            Self::Matrices(bank, rows, format) => {
                let bank = &model.banks[bank.0];
                bank.matrices.len() as u64 * format.matrix_bytes(rows.len(), bank.inputs())
            }
            Self::HeadCentre(head) => Format::W16.matrix_bytes(1, model[*head].inputs()),
            Self::Hadamard(width) => HADAMARD_FORMAT.matrix_bytes(*width, *width),
            Self::Rows(param, width) => (param.elements() / width) as u64 * u64::from(row_bytes(*width)),
            Self::Rope(rope) => context as u64 * 2 * u64::from(row_bytes(2 * rope.frequencies.len())),
            Self::Positions(table) => context as u64 * u64::from(row_bytes(table.cols)),
        }
    }

    /// Matrices are simply rounded.
    pub(crate) fn write(
        &self,
        model: &Model,
        context: usize,
        weights: &dyn Weights,
        fitted: Option<&dyn Fitted>,
        out: &mut dyn Write,
    ) -> Result<(), PackError> {
        match self {
            Self::Matrices(bank, rows, format) => model[*bank]
                .matrices
                .iter()
                .try_for_each(|matrix| write_matrix(matrix, rows, *format, weights, out)),
            Self::HeadCentre(_) => match fitted {
                Some(fitted) => Ok(out.write_all(&fitted.head_centre()?)?),
                None => Ok(out.write_all(&vec![0; self.bytes(model, context) as usize])?),
            },
            Self::Hadamard(width) => {
                Ok(out.write_all(&pack_rows(HADAMARD_FORMAT, &hadamard(*width), *width))?)
            }
            Self::Rows(param, width) => {
                let folded = fitted.map(|fitted| fitted.elements(param)).transpose()?.flatten();
                folded
                    .map_or_else(|| weights.read(param), Ok)?
                    .chunks(*width)
                    .try_for_each(|row| write_row(row, out))
            }
            Self::Rope(rope) => {
                (0..context).try_for_each(|position| write_rope(rope, context, position, out))
            }
            Self::Positions(table) => {
                let rows = weights.read(&table.slice_rows(0..context))?;
                rows.chunks(table.cols).try_for_each(|row| write_row(row, out))
            }
        }
    }
}

/// What an image says of the constants that come from parameters.
pub(crate) fn placements(model: &Model, context: usize, constants: &[(u64, Constant)]) -> Vec<Placement> {
    let main_banks: HashSet<_> = model.main_banks().collect();
    let placement = |(address, constant): &(u64, Constant)| {
        let (param, is_draft, rows, cols, format) = match constant {
            Constant::Matrices(bank, rows, format) => {
                let first = &model[*bank].matrices[0];
                (first, !main_banks.contains(bank), rows.clone(), first.cols, Some(*format))
            }
            Constant::Rows(param, width) => (param, false, 0..param.elements() / width, *width, None),
            Constant::Positions(table) => (table, false, 0..context, table.cols, None),
            Constant::HeadCentre(_) | Constant::Hadamard(_) | Constant::Rope(_) => return None,
        };
        let (tensor, first_element) = (param.tensor.clone(), param.strides.offset);
        Some(Placement { tensor, first_element, is_draft, rows, cols, format, address: *address })
    };
    constants.iter().filter_map(placement).collect()
}

fn write_matrix(
    matrix: &Param,
    rows: &Range<usize>,
    format: Format,
    weights: &dyn Weights,
    out: &mut dyn Write,
) -> Result<(), PackError> {
    in_batches(matrix, rows, weights, |batch| Ok(out.write_all(&pack_rows(format, batch, matrix.cols))?))
}

/// How many of these rows of a bank's matrices their `tiles` do not hold exactly.
pub(crate) fn count_rounded(
    bank: &Bank,
    rows: &Range<usize>,
    format: Format,
    weights: &dyn Weights,
    mut tiles: &[u8],
) -> Result<usize, PackError> {
    let mut count = 0;
    for matrix in &bank.matrices {
        in_batches(matrix, rows, weights, |batch| {
            count += rounded_rows(format, batch, matrix.cols, tiles);
            tiles = &tiles[format.matrix_bytes(batch.len() / matrix.cols, matrix.cols) as usize..];
            Ok(())
        })?;
    }
    Ok(count)
}

/// Reads some rows of a matrix, a whole number of tiles at a time.
fn in_batches(
    matrix: &Param,
    rows: &Range<usize>,
    weights: &dyn Weights,
    mut take: impl FnMut(&[f32]) -> Result<(), PackError>,
) -> Result<(), PackError> {
    let batch_rows = BATCH_WEIGHTS.div_ceil(matrix.cols).next_multiple_of(TILE_ROWS);
    let mut batch = Vec::new();
    for first in rows.clone().step_by(batch_rows) {
        let rows = first..rows.end.min(first + batch_rows);
        batch.resize(rows.len() * matrix.cols, 0.0);
        weights.read_rows(matrix, rows, &mut batch)?;
        take(&batch)?;
    }
    Ok(())
}

/// An orthogonal matrix with a Hadamard matrix along its diagonal, of the greatest size that divides `width`.
fn hadamard(width: usize) -> Vec<f32> {
    let size = 1 << width.trailing_zeros();
    let magnitude = (size as f32).sqrt().recip();
    let element = |row: usize, col: usize| match ((row & col) % size).count_ones() % 2 {
        _ if row / size != col / size => 0.0,
        0 => magnitude,
        _ => -magnitude,
    };
    (0..width * width).map(|at| element(at / width, at % width)).collect()
}

fn write_row(row: &[f32], out: &mut dyn Write) -> Result<(), PackError> {
    let mut bytes: Vec<u8> = row.iter().flat_map(|x| x.to_le_bytes()).collect();
    bytes.resize(row_bytes(row.len()) as usize, 0);
    Ok(out.write_all(&bytes)?)
}

fn write_rope(rope: &Rope, context: usize, position: usize, out: &mut dyn Write) -> Result<(), PackError> {
    let turn = |&frequency: &f32| {
        let (sine, cosine) = libm::sincos((position as f32 * frequency).into());
        (sine as f32 * rope.amplitude, cosine as f32 * rope.amplitude)
    };
    let (sines, cosines): (Vec<f32>, Vec<f32>) = rope.frequencies_for(context).iter().map(turn).unzip();
    write_row(&cosines.repeat(2), out)?;
    write_row(&sines.iter().map(|sine| -sine).chain(sines.iter().copied()).collect::<Vec<_>>(), out)
}

//! The forms in which an image holds a parameter, and their decoding.

use std::ops::Range;

use millstream_graph::Param;
use millstream_image::Image;
use millstream_isa::Format;
use millstream_quantize::unpack_row;

use crate::build::row_bytes;

pub(super) enum Held {
    /// The bands ascend and leave no gap. The centre, unless it is empty, belongs to every row.
    Tiles {
        bands: Vec<Band>,
        centre: Vec<f32>,
    },
    /// The first so many elements, as rows of f32 of this width.
    Floats {
        address: u64,
        width: usize,
        elements: usize,
    },
    /// Columns of the table that the host looks tokens up in.
    TokenRows {
        first_column: usize,
    },
    Nothing,
}

/// Some rows of a matrix, as tiles that lie within DRAM.
#[derive(Clone)]
pub(super) struct Band {
    pub(super) rows: Range<usize>,
    pub(super) format: Format,
    pub(super) address: u64,
}

impl Held {
    /// How many of a view's first rows are held.
    pub(super) fn rows(&self, view: &Param) -> usize {
        match self {
            Self::Tiles { .. } | Self::TokenRows { .. } => view.rows,
            Self::Floats { elements, .. } => elements / view.cols,
            Self::Nothing => 0,
        }
    }

    /// Fills `out` with some of the held rows.
    pub(super) fn decode(&self, image: &Image, rows: Range<usize>, cols: usize, out: &mut [f32]) {
        let dram = image.dram();
        let dram = (*dram).as_ref();
        match self {
            Self::Tiles { bands, centre } => {
                for (row, out) in rows.zip(out.chunks_mut(cols)) {
                    bands[bands.partition_point(|band| band.rows.end <= row)].decode_row(dram, row, out);
                    out.iter_mut().zip(centre).for_each(|(weight, centre)| *weight += centre);
                }
            }
            Self::Floats { address, width, .. } => {
                let (floats, stride) =
                    (dram[*address as usize..].as_chunks().0, row_bytes(*width) as usize / 4);
                for (element, out) in (rows.start * cols..).zip(out) {
                    *out = f32::from_le_bytes(floats[element / width * stride + element % width]);
                }
            }
            Self::TokenRows { first_column } => {
                let mut token_row = vec![0; 4 * image.manifest().widths().embedding];
                for (id, out) in rows.zip(out.chunks_mut(cols)) {
                    image.embed(id as u32, &mut token_row);
                    let floats = &token_row.as_chunks().0[*first_column..];
                    out.iter_mut().zip(floats).for_each(|(out, &bytes)| *out = f32::from_le_bytes(bytes));
                }
            }
            Self::Nothing => {}
        }
    }
}

impl Band {
    pub(super) fn decoded(&self, image: &Image, rows: Range<usize>, cols: usize) -> Vec<f32> {
        let (dram, mut weights) = (image.dram(), vec![0.0; rows.len() * cols]);
        rows.zip(weights.chunks_mut(cols)).for_each(|(row, out)| self.decode_row((*dram).as_ref(), row, out));
        weights
    }

    fn decode_row(&self, dram: &[u8], row: usize, out: &mut [f32]) {
        let weights =
            unpack_row(self.format, &dram[self.address as usize..], row - self.rows.start, out.len());
        weights.enumerate().for_each(|(col, weight)| out[col] = weight as f32);
    }
}

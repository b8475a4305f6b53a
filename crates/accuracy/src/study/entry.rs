//! A candidate under its name, and the weights that it stands for.

use std::collections::HashMap;
use std::ops::Range;

use millstream_compiler::{Bundle, ImageWeights};
use millstream_graph::{Model, Param, Weights};
use millstream_quantize::{AnyFormat, Extremes, OwnFormat, Precision};

use super::tensors::Formats;
use crate::float::FloatModel;
use crate::{Candidate, Result};

/// One of the models that a study measures.
pub struct Entry {
    /// What reports call it.
    pub name: String,
    /// Its image.
    pub candidate: Candidate,
    /// A map with formats that the device lacks. The float model then runs, with the checkpoint's weights rounded to
    /// those, and with the image's wherever the map has a format of the device.
    pub own_formats: Option<Precision<AnyFormat>>,
}

/// The numbers that an entry computes with.
pub(super) struct EntryWeights<'a> {
    image: ImageWeights<'a>,
    checkpoint: &'a dyn Weights,
    own: HashMap<Param, Vec<OwnBand<'a>>>,
}

/// Some rows of a matrix, which are rounded whenever they are read, so that no copy of the model is kept.
struct OwnBand<'a> {
    original: &'a Param,
    rows: Range<usize>,
    format: OwnFormat,
    /// Those of all the rows, if the format needs them.
    extremes: Extremes,
}

impl Entry {
    pub(super) fn formats(&self, model: &Model) -> Result<Formats> {
        let of_image =
            || Precision::<AnyFormat>::read_toml(&self.candidate.image().manifest().precision.text);
        Ok(Formats::new(model, &self.own_formats.clone().map_or_else(of_image, Ok)?))
    }

    pub(super) fn weights<'a>(&'a self, bundle: &'a Bundle) -> Result<EntryWeights<'a>> {
        let (image, checkpoint) = (ImageWeights::new(self.candidate.image(), bundle)?, &*bundle.weights);
        let mut own: HashMap<Param, Vec<OwnBand>> = HashMap::new();
        for id in bundle.model.main_banks() {
            let bank = &bundle.model[id];
            for (rows, format) in self.own_formats.iter().flat_map(|map| map.bands(bank)) {
                let AnyFormat::Own(format) = format else { continue };
                for (original, view) in bank.matrices.iter().zip(&image.model()[id].matrices) {
                    let band = OwnBand::new(original, rows.clone(), format.clone(), checkpoint)?;
                    own.entry(view.clone()).or_default().push(band);
                }
            }
        }
        Ok(EntryWeights { image, checkpoint, own })
    }
}

impl<'a> OwnBand<'a> {
    fn new(
        original: &'a Param,
        rows: Range<usize>,
        format: OwnFormat,
        checkpoint: &dyn Weights,
    ) -> Result<Self> {
        let (mut extremes, mut weights) = (Extremes::default(), vec![0.0; original.cols]);
        for row in rows.clone().filter(|_| format.has_tensor_scale()) {
            checkpoint.read_rows(original, row..row + 1, &mut weights)?;
            extremes = extremes.with(&weights);
        }
        Ok(Self { original, rows, format, extremes })
    }
}

impl EntryWeights<'_> {
    pub(super) fn float_model(&self) -> FloatModel<'_> {
        FloatModel { model: self.image.model(), weights: self }
    }
}

impl Weights for EntryWeights<'_> {
    fn read_rows(
        &self,
        param: &Param,
        rows: Range<usize>,
        out: &mut [f32],
    ) -> Result<(), millstream_graph::Error> {
        let bands = self.own.get(param).map_or(&[][..], Vec::as_slice);
        if bands.iter().map(|band| band.rows.len()).sum::<usize>() < param.rows {
            self.image.read_rows(param, rows.clone(), out)?;
        }
        for band in bands {
            let shared = rows.start.max(band.rows.start)..rows.end.min(band.rows.end);
            if !shared.is_empty() {
                let out = &mut out[(shared.start - rows.start) * param.cols..][..shared.len() * param.cols];
                self.checkpoint.read_rows(band.original, shared, out)?;
                out.chunks_mut(param.cols).for_each(|row| band.format.round(row, band.extremes));
            }
        }
        Ok(())
    }
}

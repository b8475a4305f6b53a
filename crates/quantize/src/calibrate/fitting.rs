//! Rounds each matrix to the format that a map gives it, by what calibration has learnt.

use std::collections::HashMap;
use std::ops::Range;

use millstream_graph::{BankId, Model, Param, ValueId, Weights};
use millstream_io::Progress;
use millstream_isa::Format;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::Methods;
use super::curvature::Curvature;
use super::drift::{Correction, Drift};
use super::folder::Folder;
use super::folding::{Folded, is_centred};
use super::moments::{Inputs, blocks};
use super::rows::{batches, is_exact, is_exact_in_any, mean_row, read_rows};
use super::siblings::Siblings;
use super::text::Window;
use crate::factor::Factor;
use crate::pack::unpack_rows;
use crate::{Error, Precision, feedback, pack_rows};

/// Some rows of a bank's matrices, in one format.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Band {
    /// The bank.
    pub bank: BankId,
    /// All its rows, unless it is a head.
    pub rows: Range<usize>,
    /// Their format.
    pub format: Format,
}

/// Supplies fitted numbers in place of a checkpoint's.
pub trait Fitted {
    /// The tiles of each of a band's matrices in turn.
    fn tiles(&self, band: &Band) -> std::io::Result<Vec<u8>>;

    /// What was subtracted from every row of the head, as a `w16` matrix of one row.
    fn head_centre(&self) -> std::io::Result<Vec<u8>>;

    /// The elements of a parameter that is no matrix, with the channel scales that were folded into it. `None` leaves them
    /// as the checkpoint has them.
    fn elements(&self, param: &Param) -> std::io::Result<Option<Vec<f32>>>;
}

/// The matrices of one precision map, fitted.
pub struct Fitting<'a> {
    model: &'a Model,
    folder: &'a Folder,
    methods: Methods,
    folded: Folded<'a>,
    /// What is subtracted from the head's rows.
    centre: Vec<f32>,
    /// The name of each band in the cache, from all that shapes it. Those at `w16` are not kept.
    names: HashMap<Band, String>,
}

fn bands(model: &Model, precision: &Precision, bank: BankId) -> impl Iterator<Item = Band> {
    precision.bands(&model[bank]).into_iter().map(move |(rows, format)| Band { bank, rows, format })
}

impl<'a> Fitting<'a> {
    /// Fits nothing yet. `all` the model's siblings are in the order that they are needed.
    pub(super) fn new(
        model: &'a Model,
        weights: &'a dyn Weights,
        folder: &'a Folder,
        methods: Methods,
        all: &[Siblings],
        precision: &Precision,
    ) -> Result<Self, Error> {
        let folded =
            Folded::new(model, weights, if methods.channel_scales { all } else { &[] }, Curvature(folder))?;
        let mut centre = Vec::new();
        if let Some(head) = all.last().filter(|_| precision.centres_head(model)) {
            let param = &model[head.eldest()].matrices[0];
            // A head that the text does not reach, or that a format holds exactly, keeps the very bits of plain rounding.
            let is_fitted = Curvature(folder).scales(head)?.iter().any(Option::is_some)
                && !is_exact_in_any(weights, param)?;
            centre = if is_fitted { mean_row(&folded, param)? } else { vec![0.0; param.cols] };
        }
        let (mut names, mut before) = (HashMap::new(), 0);
        for siblings in all {
            let bands = Vec::from_iter(siblings.banks().flat_map(|bank| bands(model, precision, bank)));
            let name = |band: &Band| {
                format!("{:032x}.fit", xxh3_128(format!("{methods:?} {before} {band:?}").as_bytes()))
            };
            names.extend(
                bands
                    .iter()
                    .filter(|band| band.format.has_group_scales())
                    .map(|band| (band.clone(), name(band))),
            );
            if methods.sequential {
                before = xxh3_128(format!("{before} {bands:?}").as_bytes());
            }
        }
        Ok(Self { model, folder, methods, folded, centre, names })
    }

    /// Fits whatever the cache lacks. `nodes` are the main graph's, in order.
    pub(super) fn complete(
        &self,
        nodes: &[ValueId],
        all: &[Siblings],
        precision: &Precision,
        windows: &[Window],
    ) -> Result<(), Error> {
        let lacking = |siblings: &Siblings| {
            let is_lacking = |band: &Band| {
                self.names.get(band).is_some_and(|name| self.folder.find::<Vec<u8>>(name).is_none())
            };
            Vec::from_iter(
                siblings.banks().flat_map(|bank| bands(self.model, precision, bank)).filter(is_lacking),
            )
        };
        let mut work: Vec<(&Siblings, Vec<Band>)> =
            all.iter().map(|siblings| (siblings, lacking(siblings))).collect();
        work.truncate(work.iter().rposition(|(_, bands)| !bands.is_empty()).map_or(0, |last| last + 1));
        if work.is_empty() {
            return Ok(());
        }
        let weights =
            |siblings: &Siblings| siblings.banks().map(|bank| self.model[bank].weights()).sum::<u64>();
        let mut progress = Progress::new("Fitting", work.iter().map(|(siblings, _)| weights(siblings)).sum());
        let mut drift = self.methods.sequential.then(|| Drift::start(self.model, &self.folded, windows));
        let mut done = 0;
        for (siblings, bands) in work {
            let needed_at = nodes.iter().position(|&node| node == siblings.needed_by).unwrap_or(done);
            if let Some(drift) = drift.as_mut().filter(|_| needed_at > done) {
                drift.advance(&nodes[done..needed_at], self.decoded(&nodes[done..needed_at], precision)?)?;
                done = needed_at;
            }
            if !bands.is_empty() {
                self.fit(siblings, &bands, drift.as_ref())?;
            }
            progress.advance(weights(siblings));
        }
        Ok(())
    }

    /// What stands for each matrix that some nodes read.
    fn decoded(
        &self,
        nodes: &[ValueId],
        precision: &Precision,
    ) -> Result<HashMap<&'a Param, Vec<f32>>, Error> {
        let mut matrices = HashMap::new();
        let banks = nodes.iter().flat_map(|&node| self.model.main[node].op.banks());
        for band in banks.flat_map(|bank| bands(self.model, precision, bank)) {
            let (tiles, params) = (self.read(&band)?, &self.model[band.bank].matrices);
            for (param, tiles) in params.iter().zip(tiles.chunks(tiles.len() / params.len())) {
                matrices.insert(param, unpack_rows(band.format, tiles, param.rows, param.cols));
            }
        }
        Ok(matrices)
    }

    fn fit(&self, siblings: &Siblings, bands: &[Band], drift: Option<&Drift>) -> Result<(), Error> {
        let fit_matrix = |matrix: usize| {
            let inputs = self.inputs(siblings, matrix)?;
            let correction =
                drift.zip(inputs.as_ref()).map(|(drift, inputs)| drift.correction(siblings, inputs));
            let correction = correction.transpose()?.flatten();
            let pack = |band: &Band| match &inputs {
                Some(inputs) => self.pack(band, matrix, inputs, correction.as_ref()),
                None => self.round_plainly(band, matrix),
            };
            bands.par_iter().map(pack).collect::<Result<Vec<_>, _>>()
        };
        let matrices = self.model[siblings.eldest()].matrices.len();
        let tiles: Vec<Vec<Vec<u8>>> =
            (0..matrices).into_par_iter().map(fit_matrix).collect::<Result<_, _>>()?;
        for (number, band) in bands.iter().enumerate() {
            let of_band = Vec::from_iter(tiles.iter().map(|of_matrix| of_matrix[number].as_slice()));
            self.folder.keep(&self.names[band], &of_band.concat())?;
            self.model[band.bank].matrices.iter().for_each(|param| self.folded.release(param));
        }
        Ok(())
    }

    /// What was learnt of some inputs, as they are with the channel scales.
    pub(super) fn inputs(&self, siblings: &Siblings, matrix: usize) -> Result<Option<Inputs>, Error> {
        let mut inputs = Curvature(self.folder).inputs(siblings, matrix)?;
        let scaling = self.folded.scaling(&self.model[siblings.eldest()].matrices[matrix]);
        inputs.iter_mut().for_each(|inputs| inputs.factor.rescale(|col| scaling.col(col).recip()));
        Ok(inputs)
    }

    /// What a unit of each row's error costs, as it is with the channel scales.
    pub(super) fn row_costs(&self, bank: BankId, matrix: usize) -> Result<Vec<f32>, Error> {
        let scaling = self.folded.scaling(&self.model[bank].matrices[matrix]);
        let costs = Curvature(self.folder).outputs(bank, matrix)?.row_costs;
        Ok(costs.iter().enumerate().map(|(row, cost)| cost / scaling.row(row).powi(2)).collect())
    }

    /// Some rows with the channel scales, less the centre.
    pub(super) fn rows(&self, bank: BankId, matrix: usize, rows: Range<usize>) -> Result<Vec<f32>, Error> {
        let param = &self.model[bank].matrices[matrix];
        let mut weights = read_rows(&self.folded, param, rows)?;
        for row in weights.chunks_mut(param.cols).filter(|_| is_centred(self.model, bank)) {
            row.iter_mut().zip(&self.centre).for_each(|(weight, centre)| *weight -= centre);
        }
        Ok(weights)
    }

    fn pack(
        &self,
        band: &Band,
        matrix: usize,
        inputs: &Inputs,
        correction: Option<&Correction>,
    ) -> Result<Vec<u8>, Error> {
        let param = &self.model[band.bank].matrices[matrix];
        let (scaling, mut factors) =
            (self.folded.scaling(param), Curvature(self.folder).outputs(band.bank, matrix)?.factors);
        let runs = match self.methods.two_sided && !factors.is_empty() {
            true => Vec::from_iter(blocks(param.rows).zip(factors.iter_mut().map(Option::as_mut))),
            false => Vec::from_iter(batches(band.rows.clone()).map(|rows| (rows, None))),
        };
        let pack = |(rows, mut outputs): (Range<usize>, Option<&mut Factor>)| {
            let mut weights = self.rows(band.bank, matrix, rows.clone())?;
            if is_exact(band.format, &weights, param.cols) {
                return Ok(pack_rows(band.format, &weights, param.cols));
            }
            outputs
                .iter_mut()
                .for_each(|outputs| outputs.rescale(|row| scaling.row(rows.start + row).recip()));
            if let Some(correction) = correction {
                weights = correction.apply(rows, weights);
            }
            Ok(feedback::pack(band.format, &inputs.factor, outputs.as_deref(), &weights)?)
        };
        Ok(runs.into_par_iter().map(pack).collect::<Result<Vec<_>, Error>>()?.concat())
    }

    fn round_plainly(&self, band: &Band, matrix: usize) -> Result<Vec<u8>, Error> {
        let mut tiles = Vec::new();
        for rows in batches(band.rows.clone()) {
            tiles.extend(pack_rows(
                band.format,
                &self.rows(band.bank, matrix, rows)?,
                self.model[band.bank].inputs(),
            ));
        }
        Ok(tiles)
    }

    fn read(&self, band: &Band) -> Result<Vec<u8>, Error> {
        if let Some(name) = self.names.get(band) {
            return self.folder.get(name);
        }
        let mut tiles = Vec::new();
        for (matrix, param) in self.model[band.bank].matrices.iter().enumerate() {
            tiles.extend(self.round_plainly(band, matrix)?);
            self.folded.release(param);
        }
        Ok(tiles)
    }
}

impl Fitted for Fitting<'_> {
    fn tiles(&self, band: &Band) -> std::io::Result<Vec<u8>> {
        self.read(band).map_err(std::io::Error::other)
    }

    fn head_centre(&self) -> std::io::Result<Vec<u8>> {
        Ok(pack_rows(Format::W16, &self.centre, self.centre.len().max(1)))
    }

    fn elements(&self, param: &Param) -> std::io::Result<Option<Vec<f32>>> {
        self.folded.read(param).map(Some).map_err(std::io::Error::other)
    }
}

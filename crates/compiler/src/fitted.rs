//! Which constants calibration supplies, and how they are taken again from the image that a map was tuned with.

use std::collections::HashSet;
use std::ops::Range;
use std::path::PathBuf;

use millstream_graph::{BankId, Param};
use millstream_image::{Calibration, Image, Placement};
use millstream_isa::Format;
use millstream_quantize::{Band, Fitted, TunedImage};

use crate::ir::Constant;
use crate::{Bundle, Plan};

const OTHERWISE: &str = "or delete `image` and `image_checksum` from the map to keep only its formats";

/// Why a tuned map's weights cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum TunedError {
    #[error(
        "{map}: the image with this map's fitted weights is gone from {image}; put it back, correct `image`, \
         run `tune` again, {OTHERWISE}"
    )]
    Gone { map: PathBuf, image: PathBuf },
    #[error(
        "{map}: {image} is no longer the image with this map's fitted weights; put that one back, \
         run `tune` again, {OTHERWISE}"
    )]
    Replaced { map: PathBuf, image: PathBuf, source: Option<Box<millstream_image::Error>> },
    #[error(
        "{map}: this map's weights were fitted to another checkpoint; run `tune` on this one, {OTHERWISE}"
    )]
    OtherCheckpoint { map: PathBuf },
    #[error(
        "{map}: this map's image has no fitted {tensor} at {format}; undo the edit of the map, fit the weights anew \
         with the `calibrate` option, {OTHERWISE}"
    )]
    Edited { map: PathBuf, tensor: String, format: Format },
}

impl Plan {
    fn head_centre(&self) -> Option<u64> {
        let is_centre = |(_, constant): &&(u64, Constant)| matches!(constant, Constant::HeadCentre(_));
        self.constants.iter().find(is_centre).map(|(address, _)| *address)
    }

    /// The matrices that calibration supplies, by their addresses.
    pub(crate) fn fitted_bands(&self) -> Vec<(u64, Band)> {
        let main_banks: HashSet<BankId> = self.model.main_banks().collect();
        let band = |(address, constant): &(u64, Constant)| match *constant {
            Constant::Matrices(bank, ref rows, format) if main_banks.contains(&bank) => {
                Some((*address, Band { bank, rows: rows.clone(), format }))
            }
            _ => None,
        };
        self.constants.iter().filter_map(band).collect()
    }

    /// What an image says of its calibration.
    pub(crate) fn calibration(&self, fingerprints: &[u64], tuned: Option<&TunedImage>) -> Calibration {
        Calibration {
            fingerprints: fingerprints.to_vec(),
            head_centre: self.head_centre(),
            copied_from: tuned.map(|tuned| tuned.checksum.clone()),
        }
    }
}

/// An image's checksum, as a map gives it.
pub fn checksum_digits(image: &Image) -> String {
    image.checksum().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Whether an image has the weights that a map was tuned with.
pub fn has_tuned_weights(image: &Image, tuned: &TunedImage) -> bool {
    let copied_from = image.provenance().calibration.as_ref().and_then(|fit| fit.copied_from.as_ref());
    checksum_digits(image) == tuned.checksum || copied_from == Some(&tuned.checksum)
}

/// The image that a map was tuned with.
pub fn open_tuned(tuned: &TunedImage) -> Result<Image, TunedError> {
    let open = |place: &PathBuf| {
        let (map, image) = (tuned.map.clone(), place.clone());
        if !place.is_file() {
            return Err(TunedError::Gone { map, image });
        }
        match Image::open(place) {
            Ok(found) if has_tuned_weights(&found, tuned) => Ok(found),
            other => Err(TunedError::Replaced { map, image, source: other.err().map(Box::new) }),
        }
    };
    let [named, beside] = tuned.places();
    open(&named).or_else(|error| open(&beside).map_err(|_| error))
}

/// The fitted numbers of a tuned image, for another machine or context.
pub(crate) struct TunedWeights<'a> {
    image: Image,
    bundle: &'a Bundle,
}

impl<'a> TunedWeights<'a> {
    /// Refuses an image that is not of this checkpoint, or that lacks something of the plan.
    pub(crate) fn open(tuned: &TunedImage, bundle: &'a Bundle, plan: &Plan) -> Result<Self, TunedError> {
        let weights = Self { image: open_tuned(tuned)?, bundle };
        if !weights.image.provenance().has_checkpoint_of(&bundle.provenance) {
            return Err(TunedError::OtherCheckpoint { map: tuned.map.clone() });
        }
        match plan.fitted_bands().into_iter().find(|(_, band)| weights.find(band).is_none()) {
            Some((_, Band { bank, format, .. })) => {
                let tensor = bundle.model[bank].matrices[0].tensor.clone();
                Err(TunedError::Edited { map: tuned.map.clone(), tensor, format })
            }
            None => Ok(weights),
        }
    }

    fn calibration(&self) -> Option<&Calibration> {
        self.image.provenance().calibration.as_ref()
    }

    /// Those of the text that the weights were fitted to.
    pub(crate) fn fingerprints(&self) -> &[u64] {
        self.calibration().map_or(&[], |calibration| &calibration.fingerprints)
    }

    /// A placement is named by where it starts in the checkpoint, which no change to the compiler moves.
    fn placements<'b>(&'b self, param: &'b Param) -> impl Iterator<Item = &'b Placement> {
        self.image.manifest().placements.iter().filter(|placement| {
            (placement.first_element, placement.is_draft) == (param.strides.offset, false)
                && placement.tensor == param.tensor
        })
    }

    /// The bytes of DRAM that hold a band.
    fn find(&self, band: &Band) -> Option<Range<u64>> {
        let bank = &self.bundle.model[band.bank];
        let is_its =
            |placement: &&Placement| (&placement.rows, placement.format) == (&band.rows, Some(band.format));
        let address = self.placements(&bank.matrices[0]).find(is_its)?.address;
        Some(
            address
                ..address.checked_add(
                    bank.matrices.len() as u64 * band.format.matrix_bytes(band.rows.len(), bank.inputs()),
                )?,
        )
    }

    fn read(&self, bytes: Option<Range<u64>>) -> std::io::Result<Vec<u8>> {
        let dram = self.image.dram();
        let bytes = bytes.and_then(|bytes| (*dram).as_ref().get(bytes.start as usize..bytes.end as usize));
        let bytes = bytes.ok_or(std::io::ErrorKind::NotFound)?.to_vec();
        self.image.check_unchanged().map_err(std::io::Error::other)?;
        Ok(bytes)
    }
}

impl Fitted for TunedWeights<'_> {
    fn tiles(&self, band: &Band) -> std::io::Result<Vec<u8>> {
        self.read(self.find(band))
    }

    fn head_centre(&self) -> std::io::Result<Vec<u8>> {
        let bytes = Format::W16.matrix_bytes(
            1,
            self.bundle.model.main.head().map_or(0, |head| self.bundle.model[head.weights].inputs()),
        );
        let address = self.calibration().and_then(|calibration| calibration.head_centre);
        self.read(address.map(|address| address..address.saturating_add(bytes)))
    }

    /// Scales are folded only into a norm's gain, which is one row that nothing else reads.
    fn elements(&self, param: &Param) -> std::io::Result<Option<Vec<f32>>> {
        let [Placement { rows, cols, format: None, address, .. }] =
            Vec::from_iter(self.placements(param))[..]
        else {
            return Ok(None);
        };
        if (rows, *cols) != (&(0..1), param.elements()) {
            return Ok(None);
        }
        let bytes = self.read(Some(*address..address.saturating_add(4 * *cols as u64)))?;
        Ok(Some(bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)).collect()))
    }
}

//! Which constants calibration supplies, and how they are taken again from the image that a map was tuned with.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;

use millstream_graph::{Bank, BankId, Model};
use millstream_image::{Calibration, FittedMatrix, Image, Provenance};
use millstream_isa::Format;
use millstream_quantize::{Fitted, Precision, TunedImage};

use crate::Plan;
use crate::ir::Constant;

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

/// Some rows of a bank, in one format.
pub(crate) struct Part {
    pub(crate) bank: BankId,
    pub(crate) rows: Range<usize>,
    pub(crate) format: Format,
}

impl Part {
    /// Where it lies among the tiles of its whole bank.
    pub(crate) fn bytes(&self, model: &Model) -> Range<usize> {
        let bank = &model[self.bank];
        let before = |row| bank.matrices.len() * self.format.matrix_bytes(row, bank.inputs()) as usize;
        before(self.rows.start)..before(self.rows.end)
    }
}

impl Plan {
    fn head_centre(&self) -> Option<u64> {
        let is_centre = |(_, constant): &&(u64, Constant)| matches!(constant, Constant::HeadCentre(_));
        self.constants.iter().find(is_centre).map(|(address, _)| *address)
    }

    /// The matrices that calibration would supply, by their addresses.
    pub(crate) fn fitted_parts(&self) -> Vec<(u64, Part)> {
        let main_banks = Vec::from_iter(self.model.main_banks());
        let centred = self.head_centre().and(head_bank(&self.model));
        let part = |(address, constant): &(u64, Constant)| match *constant {
            Constant::Matrices(bank, ref rows, format)
                if main_banks.contains(&bank) && (format.has_group_scales() || Some(bank) == centred) =>
            {
                Some((*address, Part { bank, rows: rows.clone(), format }))
            }
            _ => None,
        };
        self.constants.iter().filter_map(part).collect()
    }

    /// What an image says of its calibration: the text's fingerprints, and where each fitted matrix is.
    pub(crate) fn calibration(&self, fingerprints: &[u64], tuned: Option<&TunedImage>) -> Calibration {
        let matrix = |(address, Part { bank, rows, format }): (u64, Part)| {
            let (tensor, first_element) = name_of(&self.model[bank]);
            let format = format.name().to_owned();
            FittedMatrix { tensor: tensor.to_owned(), first_element, rows, format, address }
        };
        Calibration {
            fingerprints: fingerprints.to_vec(),
            matrices: self.fitted_parts().into_iter().map(matrix).collect(),
            head_centre: self.head_centre(),
            copied_from: tuned.map(|tuned| tuned.checksum.clone()),
        }
    }
}

fn head_bank(model: &Model) -> Option<BankId> {
    model.main.head().map(|head| head.weights)
}

/// Names a bank by where it starts in the checkpoint, which no change to the compiler moves.
fn name_of(bank: &Bank) -> (&str, usize) {
    (&bank.matrices[0].tensor, bank.matrices[0].strides.offset)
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

/// Runs of a bank's bytes in one format, ascending, and where each begins in the image's DRAM.
type Runs = Vec<(Range<usize>, usize)>;

/// The fitted matrices of a tuned image, for another machine or context.
pub(crate) struct TunedWeights {
    image: Image,
    runs: HashMap<(BankId, Format), Runs>,
    head_centre: Option<Range<usize>>,
}

impl TunedWeights {
    /// Refuses an image that is not of this checkpoint, or that lacks something of the plan.
    pub(crate) fn open(
        tuned: &TunedImage,
        model: &Model,
        provenance: &Provenance,
        plan: &Plan,
    ) -> Result<Self, TunedError> {
        let image = open_tuned(tuned)?;
        if !image.provenance().has_checkpoint_of(provenance) {
            return Err(TunedError::OtherCheckpoint { map: tuned.map.clone() });
        }
        let weights = Self::new(image, model);
        let is_missing = |part: &Part| {
            let lacks_centre = Some(part.bank) == head_bank(model)
                && plan.head_centre().is_some() != weights.head_centre.is_some();
            lacks_centre || weights.find(part.bank, part.format, part.bytes(model)).is_none()
        };
        match plan.fitted_parts().into_iter().map(|(_, part)| part).find(is_missing) {
            Some(Part { bank, format, .. }) => {
                let tensor = name_of(&model[bank]).0.to_owned();
                Err(TunedError::Edited { map: tuned.map.clone(), tensor, format })
            }
            None => Ok(weights),
        }
    }

    fn new(image: Image, model: &Model) -> Self {
        let calibration = image.provenance().calibration.clone().unwrap_or_default();
        let within_dram = |address: u64, bytes: usize| {
            let end = address.checked_add(bytes as u64)?;
            (end <= image.manifest().dram.read_only_bytes).then_some(address as usize..end as usize)
        };
        let banks: HashMap<_, BankId> =
            model.main_banks().map(|bank| (name_of(&model[bank]), bank)).collect();
        let locate = |matrix: &FittedMatrix| {
            let bank = *banks.get(&(matrix.tensor.as_str(), matrix.first_element))?;
            let format =
                Precision::WEIGHT_FORMATS.into_iter().find(|format| format.name() == matrix.format)?;
            let rows = Some(matrix.rows.clone())
                .filter(|rows| !rows.is_empty() && rows.end <= model[bank].outputs())?;
            let bytes = Part { bank, rows, format }.bytes(model);
            let address = within_dram(matrix.address, bytes.len())?.start;
            Some(((bank, format), (bytes, address)))
        };
        let mut runs: HashMap<_, Vec<_>> = HashMap::new();
        for (key, run) in calibration.matrices.iter().filter_map(locate) {
            runs.entry(key).or_default().push(run);
        }
        runs.values_mut().for_each(|runs| runs.sort_by_key(|(bytes, _)| bytes.start));
        let centre = head_bank(model).map(|head| Constant::HeadCentre(head).bytes(model, 0) as usize);
        let head_centre = calibration.head_centre.and_then(|address| within_dram(address, centre?));
        Self { image, runs, head_centre }
    }

    /// Those of the text that the weights were fitted to.
    pub(crate) fn fingerprints(&self) -> &[u64] {
        self.image.provenance().calibration.as_ref().map_or(&[], |calibration| &calibration.fingerprints)
    }

    /// The pieces of DRAM that hold some `bytes` of a bank's tiles, if all are there.
    fn find(&self, bank: BankId, format: Format, mut bytes: Range<usize>) -> Option<Vec<Range<usize>>> {
        let mut pieces = Vec::new();
        for (run, address) in self.runs.get(&(bank, format))? {
            if run.contains(&bytes.start) {
                let end = run.end.min(bytes.end);
                pieces.push(address + bytes.start - run.start..address + end - run.start);
                bytes.start = end;
            }
        }
        bytes.is_empty().then_some(pieces)
    }

    fn read(&self, pieces: Option<Vec<Range<usize>>>) -> std::io::Result<Vec<u8>> {
        let dram = self.image.dram();
        let pieces = pieces.ok_or(std::io::ErrorKind::NotFound)?;
        let bytes = Vec::from_iter(pieces.into_iter().map(|piece| &(*dram).as_ref()[piece])).concat();
        self.image.check_unchanged().map_err(std::io::Error::other)?;
        Ok(bytes)
    }
}

impl Fitted for TunedWeights {
    fn tiles(&self, bank: BankId, format: Format, bytes: Range<usize>) -> std::io::Result<Vec<u8>> {
        self.read(self.find(bank, format, bytes))
    }

    fn head_centre(&self) -> std::io::Result<Vec<u8>> {
        self.read(self.head_centre.clone().map(|piece| vec![piece]))
    }
}

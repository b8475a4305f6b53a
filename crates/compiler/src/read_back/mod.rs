//! Reads a model's parameters back from its image.

mod held;
mod unlisted;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use millstream_graph::{BankId, Model, Param, Weights};
use millstream_image::{Image, Placement};
use millstream_io::{ErrorKind, Failure};
use millstream_isa::Format;

use self::held::{Band, Held};
use crate::Bundle;
use crate::token_row::TokenRow;

/// Why an image's weights cannot be read back.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum ReadBackError {
    #[error("the image was compiled from another checkpoint, or this one has changed since")]
    OtherCheckpoint,
    #[error("the image does not hold {tensor} where and as it should; compile it again")]
    Missing { tensor: String },
    #[error("the image holds {tensor}, but the model reads no such view of it")]
    OtherView { tensor: String },
    #[error(transparent)]
    Weights(#[from] millstream_graph::Error),
    #[error(transparent)]
    Image(#[from] millstream_image::Error),
}

impl ReadBackError {
    fn missing(param: &Param) -> Self {
        Self::Missing { tensor: param.tensor.split('#').next().unwrap_or_default().to_owned() }
    }
}

impl Failure for ReadBackError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::OtherCheckpoint | Self::Missing { .. } => ErrorKind::Input,
            Self::OtherView { .. } => ErrorKind::Internal,
            Self::Weights(error) => error.kind(),
            Self::Image(error) => error.kind(),
        }
    }
}

/// The numbers that a device computes with, decoded from an image's own bytes.
pub struct ImageWeights<'a> {
    image: &'a Image,
    checkpoint: &'a dyn Weights,
    model: Model,
    /// The model's views of each tensor.
    views: HashMap<String, Vec<(Param, Held)>>,
}

impl<'a> ImageWeights<'a> {
    /// `bundle` is what the image was compiled from. It gives the graph, and the parameters that the image lacks.
    pub fn new(image: &'a Image, bundle: &'a Bundle) -> Result<Self, ReadBackError> {
        if !image.provenance().has_checkpoint_of(&bundle.provenance) {
            return Err(ReadBackError::OtherCheckpoint);
        }
        let placements = match image.manifest().placements.as_slice() {
            [] => unlisted::placements(image, &bundle.model, &*bundle.weights)?,
            listed => listed.to_vec(),
        };
        let directory = Directory::new(image, &placements);
        let original = crate::driver::canonical(&bundle.model);
        let model = with_distinct_banks(&bundle.model);

        let mut views: HashMap<String, Vec<(Param, Held)>> = HashMap::new();
        let mut add = |param: &Param, held: Held| {
            let known = views.entry(param.tensor.clone()).or_default();
            if known.iter().all(|(other, _)| other != param) {
                known.push((param.clone(), held));
            }
        };
        let token_row = TokenRow::of(&original);
        if (image.vocabulary(), image.manifest().widths().embedding) != (model.vocabulary(), token_row.width)
        {
            return Err(ReadBackError::missing(&model.embedding));
        }
        for table in std::iter::once(&original.embedding).chain(original.lookups()) {
            add(table, Held::TokenRows { first_column: token_row.first_column(table) });
        }
        for (id, is_draft) in used_banks(&original) {
            for (param, held) in model[id].matrices.iter().zip(directory.bank(&original, id, is_draft)?) {
                add(param, held);
            }
        }
        for param in model.params() {
            add(param, directory.floats(param)?);
        }
        Ok(Self { image, checkpoint: &*bundle.weights, model, views })
    }

    /// The model to evaluate with these weights. A head that is tied to the embedding has other values than that in an
    /// image, and so has the draft's head, so here each reads a tensor of its own: the same name, and `#` and a number.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The image's view of which `param` is some rows, and the first of them. `None` if the model reads no such tensor.
    fn find(&self, param: &Param) -> Result<Option<(&Param, &Held, usize)>, ReadBackError> {
        let Some(views) = self.views.get(&param.tensor) else { return Ok(None) };
        let whole = views.iter().find(|(view, _)| view == param).map(|(view, held)| (view, held, 0));
        let part = || views.iter().find_map(|(view, held)| Some((view, held, first_row_in(view, param)?)));
        whole.or_else(part).map(Some).ok_or_else(|| ReadBackError::OtherView { tensor: param.tensor.clone() })
    }
}

impl Weights for ImageWeights<'_> {
    fn read_rows(
        &self,
        param: &Param,
        rows: Range<usize>,
        out: &mut [f32],
    ) -> Result<(), millstream_graph::Error> {
        let failed = |error| millstream_graph::Error::Weights(Box::new(error));
        let Some((view, held, first)) = self.find(param).map_err(failed)? else {
            return self.checkpoint.read_rows(param, rows, out);
        };
        let rows = first + rows.start..first + rows.end;
        let end = held.rows(view).clamp(rows.start, rows.end);
        let (in_image, beyond) = out.split_at_mut((end - rows.start) * view.cols);
        held.decode(self.image, rows.start..end, view.cols, in_image);
        if !in_image.iter().all(|value| value.is_finite()) {
            return Err(failed(ReadBackError::missing(param)));
        }
        if beyond.is_empty() { Ok(()) } else { self.checkpoint.read_rows(view, end..rows.end, beyond) }
    }
}

/// Where `part` starts in `view`, if it is a slice of that's rows.
fn first_row_in(view: &Param, part: &Param) -> Option<usize> {
    let first = part.strides.offset.checked_sub(view.strides.offset)?.checked_div(view.strides.row_stride)?;
    let rows = first..first + part.rows;
    (view.strides.run >= view.rows && rows.end <= view.rows && view.slice_rows(rows) == *part)
        .then_some(first)
}

/// The banks that a canonical model multiplies by, and whether only its draft does.
fn used_banks(model: &Model) -> Vec<(BankId, bool)> {
    let main = Vec::from_iter(model.main_banks());
    let draft = model.draft.iter().flat_map(|draft| &draft.nodes).flat_map(|node| node.op.banks());
    let draft = Vec::from_iter(draft.filter(|bank| !main.contains(bank)).map(|bank| (bank, true)));
    main.into_iter().map(|bank| (bank, false)).chain(draft).collect()
}

fn with_distinct_banks(original: &Model) -> Model {
    let mut model = original.clone();
    let mut seen: HashSet<&Param> = std::iter::once(&original.embedding).chain(original.lookups()).collect();
    for (id, _) in used_banks(original) {
        if !seen.insert(&original[id].matrices[0]) {
            model.banks[id.0].matrices.iter_mut().for_each(|matrix| matrix.tensor += &format!("#{}", id.0));
        }
    }
    model
}

/// An image's placements, by the tensor and the element that each starts at.
struct Directory<'a> {
    image: &'a Image,
    placements: HashMap<(&'a str, usize), Vec<&'a Placement>>,
}

impl<'a> Directory<'a> {
    fn new(image: &'a Image, listed: &'a [Placement]) -> Self {
        let mut placements: HashMap<_, Vec<_>> = HashMap::new();
        for placement in listed {
            placements
                .entry((placement.tensor.as_str(), placement.first_element))
                .or_default()
                .push(placement);
        }
        Self { image, placements }
    }

    fn starting_at<'b>(&'b self, param: &'b Param) -> impl Iterator<Item = &'b Placement> {
        self.placements.get(&(param.tensor.as_str(), param.strides.offset)).into_iter().flatten().copied()
    }

    fn holds(&self, address: u64, bytes: u64) -> bool {
        address.saturating_add(bytes) <= self.image.manifest().dram.read_only_bytes
    }

    /// Each of a bank's matrices, all of whose rows must be there.
    fn bank(&self, model: &Model, id: BankId, is_draft: bool) -> Result<Vec<Held>, ReadBackError> {
        let (bank, first) = (&model[id], &model[id].matrices[0]);
        let bytes = |band: &Band| band.format.matrix_bytes(band.rows.len(), first.cols);
        let band = |placement: &Placement| {
            let band =
                Band { rows: placement.rows.clone(), format: placement.format?, address: placement.address };
            let is_its =
                (placement.is_draft, placement.cols) == (is_draft, first.cols) && band.rows.end <= first.rows;
            (is_its && self.holds(band.address, bank.matrices.len() as u64 * bytes(&band))).then_some(band)
        };
        let mut bands = Vec::from_iter(self.starting_at(first).filter_map(band));
        bands.sort_by_key(|band| band.rows.start);
        let covered = bands.iter().try_fold(0, |end, band| (band.rows.start == end).then_some(band.rows.end));

        let is_head = model.main.head().is_some_and(|head| head.weights == id);
        let calibration = self.image.provenance().calibration.as_ref();
        let centre = calibration.and_then(|calibration| calibration.head_centre).filter(|_| is_head);
        let centre_bytes = Format::W16.matrix_bytes(1, first.cols);
        if covered != Some(first.rows) || centre.is_some_and(|address| !self.holds(address, centre_bytes)) {
            return Err(ReadBackError::missing(first));
        }
        let centre = centre.map(|address| Band { rows: 0..1, format: Format::W16, address });
        let centre = centre.map_or_else(Vec::new, |band| band.decoded(self.image, 0..1, first.cols));
        let matrix = |number: u64| {
            let moved = |band: &Band| Band { address: band.address + number * bytes(band), ..band.clone() };
            Held::Tiles { bands: bands.iter().map(moved).collect(), centre: centre.clone() }
        };
        Ok((0..bank.matrices.len() as u64).map(matrix).collect())
    }

    /// A parameter that is no matrix. Of a table of positions, the image has only the rows of its context.
    fn floats(&self, param: &Param) -> Result<Held, ReadBackError> {
        let elements = |placement: &Placement| placement.rows.end.saturating_mul(placement.cols);
        let is_its = |placement: &&Placement| {
            let is_whole = elements(placement) == param.elements();
            let is_start = placement.cols == param.cols && placement.rows.end < param.rows;
            placement.format.is_none() && placement.rows.start == 0 && (is_whole || is_start)
        };
        let Some(placement) = self.starting_at(param).filter(is_its).max_by_key(|found| elements(found))
        else {
            return Ok(Held::Nothing);
        };
        let bytes = placement.rows.end as u64 * u64::from(crate::build::row_bytes(placement.cols));
        let held =
            Held::Floats { address: placement.address, width: placement.cols, elements: elements(placement) };
        self.holds(placement.address, bytes).then_some(held).ok_or_else(|| ReadBackError::missing(param))
    }
}

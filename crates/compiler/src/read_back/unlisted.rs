//! Finds the matrices of an image that does not list its placements, as none of version 1 does.
//!
//! Its programs say where each layer's matrices are, but not which is which, and one may be cut into pieces of rows.
//! Such an image holds nothing but roundings of its checkpoint, so each piece is the one that lies nearest to that.

use std::ops::Range;

use millstream_graph::{Bank, Model, Param, Weights};
use millstream_image::{HEAD_LABEL, Image, Origin, Placement, ProgramKind};
use millstream_isa::op::MatMul;
use millstream_isa::operand::Space;
use millstream_isa::{Format, Op};
use millstream_quantize::Precision;

use super::held::Band;
use super::{ReadBackError, used_banks};
use crate::build::GRANULE;

/// The rows of a piece that are compared.
const COMPARED_ROWS: usize = 128;
/// A rounding's squared error is a few hundredths of a matrix's own square, and another matrix's is about twice that square.
const MOST_RELATIVE_ERROR: f64 = 0.5;

/// A program's products with weights, and their operators.
type Products = Vec<(Origin, MatMul)>;

pub(super) fn placements(
    image: &Image,
    model: &Model,
    checkpoint: &dyn Weights,
) -> Result<Vec<Placement>, ReadBackError> {
    let model = crate::driver::canonical(model);
    let precision = Precision::from_toml(&image.manifest().precision.text);
    let precision = precision.map_err(|_| ReadBackError::missing(&model.embedding))?;
    let (main, draft) = (products(image, ProgramKind::Decode)?, products(image, ProgramKind::Draft)?);
    let mut placements = Vec::new();
    for (id, is_draft) in used_banks(&model) {
        let (bank, first) = (&model[id], &model[id].matrices[0]);
        let products = if is_draft { &draft } else { &main };
        let bands = match model.graphs().any(|graph| graph.head().is_some_and(|head| head.weights == id)) {
            true => head_bands(bank, &precision, products),
            false => pieces(image, bank, products, checkpoint)?,
        };
        placements.extend(bands.into_iter().map(|Band { rows, format, address }| Placement {
            tensor: first.tensor.clone(),
            first_element: first.strides.offset,
            is_draft,
            rows,
            cols: first.cols,
            format: Some(format),
            address,
        }));
    }
    Ok(placements)
}

fn products(image: &Image, kind: ProgramKind) -> Result<Products, ReadBackError> {
    let Some(program) = image.manifest().program(kind) else { return Ok(Products::new()) };
    let centre = image.provenance().calibration.as_ref().and_then(|calibration| calibration.head_centre);
    let mut products = Products::new();
    for (index, instruction) in image.instructions(program)?.into_iter().enumerate() {
        if let (Op::MatMul(product), Some(origin)) = (instruction.op, program.origin(index))
            && product.weights.space == Space::Dram
            && Some(product.weights.address.get()) != centre
            && product.weights.address.get() < image.manifest().dram.read_only_bytes
        {
            products.push((origin.clone(), product));
        }
    }
    Ok(products)
}

/// A head's bands follow each other. Calibration took their mean row away, so they are not found by nearness.
fn head_bands(bank: &Bank, precision: &Precision, products: &Products) -> Vec<Band> {
    let of_head = products.iter().filter(|(origin, _)| origin.label == HEAD_LABEL);
    let Some(mut end) = of_head.map(|(_, product)| product.weights.address.get()).min() else {
        return Vec::new();
    };
    let band = |(rows, format): (Range<usize>, Format)| {
        let address = end;
        end += format.matrix_bytes(rows.len(), bank.inputs()).next_multiple_of(GRANULE);
        Band { rows, format, address }
    };
    precision.bands(bank).into_iter().map(band).collect()
}

fn pieces(
    image: &Image,
    bank: &Bank,
    products: &Products,
    checkpoint: &dyn Weights,
) -> Result<Vec<Band>, ReadBackError> {
    let matrix = &bank.matrices[0];
    let mut pieces = Vec::new();
    let mut first = 0;
    while first < matrix.rows {
        let mut original = vec![0.0; COMPARED_ROWS.min(matrix.rows - first) * matrix.cols];
        checkpoint.read_rows(matrix, first..first + original.len() / matrix.cols, &mut original)?;
        let candidates = products.iter().filter(|(origin, _)| origin.layer == bank.layer);
        let scored =
            candidates.filter_map(|(_, product)| as_piece(image, product, matrix, first)).map(|piece| {
                let compared = first..piece.rows.end.min(first + COMPARED_ROWS);
                (relative_error(&piece.decoded(image, compared, matrix.cols), &original), piece)
            });
        let nearest =
            scored.filter(|(error, _)| *error < MOST_RELATIVE_ERROR).min_by(|a, b| a.0.total_cmp(&b.0));
        let (_, piece) = nearest.ok_or_else(|| ReadBackError::missing(matrix))?;
        first = piece.rows.end;
        pieces.push(piece);
    }
    Ok(pieces)
}

/// A product's weights, if their shape lets them be a matrix's rows from `first` on.
fn as_piece(image: &Image, product: &MatMul, matrix: &Param, first: usize) -> Option<Band> {
    let (rows, format, address) = (product.outputs.index(), product.format, product.weights.address.get());
    let fits = product.inputs.index() == matrix.cols && (1..=matrix.rows - first).contains(&rows);
    let is_within =
        || address + format.matrix_bytes(rows, matrix.cols) <= image.manifest().dram.read_only_bytes;
    (fits && is_within()).then(|| Band { rows: first..first + rows, format, address })
}

/// Over as many weights as are `found`.
fn relative_error(found: &[f32], original: &[f32]) -> f64 {
    let pairs =
        || found.iter().zip(original).map(|(&found, &original)| (f64::from(found), f64::from(original)));
    let error: f64 = pairs().map(|(found, original)| (found - original).powi(2)).sum();
    error / pairs().map(|(_, original)| original.powi(2)).sum::<f64>().max(f64::MIN_POSITIVE)
}

//! The embedding table, which stays with the host in the checkpoint's own element type.

use half::{bf16, f16};
/// The shape of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Embedding {
    /// One for each token id.
    pub rows: usize,
    /// Elements in a row.
    pub cols: usize,
    /// How each is stored.
    pub element: Element,
}

/// A floating-point type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are the field's own")]
pub enum Element {
    Bf16,
    F16,
    F32,
}

impl Embedding {
    fn element_bytes(&self) -> usize {
        if matches!(self.element, Element::F32) { 4 } else { 2 }
    }

    pub(super) fn bytes(&self) -> u64 {
        (self.rows as u64).saturating_mul(self.cols as u64).saturating_mul(self.element_bytes() as u64)
    }

    /// Values that came from this element type go back to it exactly.
    pub fn encode(&self, values: &[f32]) -> Vec<u8> {
        match self.element {
            Element::Bf16 => values.iter().flat_map(|&x| bf16::from_f32(x).to_le_bytes()).collect(),
            Element::F16 => values.iter().flat_map(|&x| f16::from_f32(x).to_le_bytes()).collect(),
            Element::F32 => values.iter().flat_map(|x| x.to_le_bytes()).collect(),
        }
    }

    pub(super) fn look_up(&self, table: &[u8], row: usize, out: &mut [u8]) {
        let row_bytes = self.cols * self.element_bytes();
        let stored = &table[row * row_bytes..][..row_bytes];
        let halves = out.as_chunks_mut().0.iter_mut().zip(stored.as_chunks().0);
        match self.element {
            Element::Bf16 => {
                halves.for_each(|(out, &x)| *out = bf16::from_le_bytes(x).to_f32().to_le_bytes())
            }
            Element::F16 => halves.for_each(|(out, &x)| *out = f16::from_le_bytes(x).to_f32().to_le_bytes()),
            Element::F32 => out[..row_bytes].copy_from_slice(stored),
        }
    }
}

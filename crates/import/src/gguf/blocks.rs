//! ggml's types. A row is a run of blocks, each with its own scales. Every product is done in ggml's order, so the bits are the same.

use std::ops::Range;
use std::sync::Arc;

use half::f16;

use crate::tensor::{E2M1, ElementType, Elements, Extent, Scalar, Scalars, power_of_two};

/// Elements in a K-quant's block, which is the largest.
const SUPER_BLOCK: usize = 256;
const IQ4_LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/// From one block's bytes to its elements.
type Decode = fn(&[u8], &mut [f32]);

#[derive(Debug)]
pub(super) struct BlockType {
    id: u32,
    pub name: &'static str,
    pub elements: usize,
    pub bytes: usize,
    reading: Reading,
}

#[derive(Debug)]
enum Reading {
    Floats(ElementType),
    Blocks(Decode),
    /// Only its size is known, which is enough for a model's shapes.
    Refused,
}

const fn row(id: u32, name: &'static str, elements: usize, bytes: usize, reading: Reading) -> BlockType {
    BlockType { id, name, elements, bytes, reading }
}

static TYPES: [BlockType; 35] = [
    row(0, "F32", 1, 4, Reading::Floats(ElementType::F32)),
    row(1, "F16", 1, 2, Reading::Floats(ElementType::F16)),
    row(30, "BF16", 1, 2, Reading::Floats(ElementType::Bf16)),
    row(2, "Q4_0", 32, 18, Reading::Blocks(q4_0)),
    row(3, "Q4_1", 32, 20, Reading::Blocks(q4_1)),
    row(6, "Q5_0", 32, 22, Reading::Blocks(q5_0)),
    row(7, "Q5_1", 32, 24, Reading::Blocks(q5_1)),
    row(8, "Q8_0", 32, 34, Reading::Blocks(q8_0)),
    row(10, "Q2_K", 256, 84, Reading::Blocks(q2_k)),
    row(11, "Q3_K", 256, 110, Reading::Blocks(q3_k)),
    row(12, "Q4_K", 256, 144, Reading::Blocks(q4_k)),
    row(13, "Q5_K", 256, 176, Reading::Blocks(q5_k)),
    row(14, "Q6_K", 256, 210, Reading::Blocks(q6_k)),
    row(20, "IQ4_NL", 32, 18, Reading::Blocks(iq4_nl)),
    row(23, "IQ4_XS", 256, 136, Reading::Blocks(iq4_xs)),
    row(39, "MXFP4", 32, 17, Reading::Blocks(mxfp4)),
    row(9, "Q8_1", 32, 36, Reading::Refused),
    row(15, "Q8_K", 256, 292, Reading::Refused),
    row(16, "IQ2_XXS", 256, 66, Reading::Refused),
    row(17, "IQ2_XS", 256, 74, Reading::Refused),
    row(18, "IQ3_XXS", 256, 98, Reading::Refused),
    row(19, "IQ1_S", 256, 50, Reading::Refused),
    row(21, "IQ3_S", 256, 110, Reading::Refused),
    row(22, "IQ2_S", 256, 82, Reading::Refused),
    row(24, "I8", 1, 1, Reading::Refused),
    row(25, "I16", 1, 2, Reading::Refused),
    row(26, "I32", 1, 4, Reading::Refused),
    row(27, "I64", 1, 8, Reading::Refused),
    row(28, "F64", 1, 8, Reading::Refused),
    row(29, "IQ1_M", 256, 56, Reading::Refused),
    row(34, "TQ1_0", 256, 54, Reading::Refused),
    row(35, "TQ2_0", 256, 66, Reading::Refused),
    row(40, "NVFP4", 64, 36, Reading::Refused),
    row(41, "Q1_0", 128, 18, Reading::Refused),
    row(42, "Q2_0", 64, 18, Reading::Refused),
];

impl BlockType {
    pub fn with_id(id: u32) -> Option<&'static Self> {
        TYPES.iter().find(|kind| kind.id == id)
    }

    /// The names of the types that are read.
    pub fn readable() -> Vec<&'static str> {
        TYPES.iter().filter(|kind| !matches!(kind.reading, Reading::Refused)).map(|kind| kind.name).collect()
    }

    /// The elements that whole blocks stand for, if this type is read.
    pub fn elements_of(&self, extent: Extent) -> Option<Arc<dyn Elements>> {
        match self.reading {
            Reading::Floats(element) => Some(Arc::new(Scalars { extent, scalar: Scalar::Float(element) })),
            Reading::Blocks(decode) => {
                Some(Arc::new(Blocks { extent, elements: self.elements, bytes: self.bytes, decode }))
            }
            Reading::Refused => None,
        }
    }
}

#[derive(Debug)]
struct Blocks {
    extent: Extent,
    /// In each block.
    elements: usize,
    bytes: usize,
    decode: Decode,
}

impl Elements for Blocks {
    fn read(&self, mut start: usize, stride: usize, mut out: &mut [f32]) {
        let Self { elements, bytes, decode, .. } = *self;
        let stored = self.extent.bytes();
        let mut whole = [0.0; SUPER_BLOCK];
        let whole = &mut whole[..elements];
        while !out.is_empty() {
            let (block, within) = (&stored[start / elements * bytes..][..bytes], start % elements);
            let count =
                if stride == 0 { out.len() } else { (elements - within).div_ceil(stride).min(out.len()) };
            let (now, later) = out.split_at_mut(count);
            if stride == 1 && count == elements {
                decode(block, now);
            } else {
                decode(block, whole);
                fill(now, |index| whole[within + index * stride]);
            }
            start += count * stride;
            out = later;
        }
    }

    fn extents(&self, Range { start, end }: Range<usize>) -> Vec<Extent> {
        vec![self.extent.part(start / self.elements * self.bytes..end.div_ceil(self.elements) * self.bytes)]
    }
}

#[inline(always)]
fn fill(out: &mut [f32], value: impl Fn(usize) -> f32) {
    out.iter_mut().enumerate().for_each(|(index, out)| *out = value(index));
}

fn half_at(block: &[u8], at: usize) -> f32 {
    f16::from_le_bytes([block[at], block[at + 1]]).to_f32()
}

/// The `N` codes of `bits` bits from number `first` on. Each run of `span` bytes has its first codes in the lowest bits
/// of each byte, its next in the bits above, and so on. `N` must divide `span`.
#[inline(always)]
fn codes<const N: usize>(bytes: &[u8], bits: usize, span: usize, first: usize) -> [u8; N] {
    let (plane, planes) = (first / span, 8 / bits);
    let bytes = &bytes[plane / planes * span + first % span..][..N];
    std::array::from_fn(|index| bytes[index] >> (plane % planes * bits) & ((1 << bits) - 1))
}

/// Fills a block of 32 from its 16 bytes of 4-bit codes. `value` also gets each one's number.
#[inline(always)]
fn from_nibbles(bytes: &[u8], out: &mut [f32], value: impl Fn(u8, usize) -> f32) {
    for (half, out) in out.as_chunks_mut::<16>().0.iter_mut().enumerate() {
        let codes: [u8; 16] = codes(bytes, 4, 16, 16 * half);
        fill(out, |index| value(codes[index], 16 * half + index));
    }
}

/// A 4-bit code with the fifth bit that a word has for it.
#[inline(always)]
fn with_fifth_bit(word: &[u8], code: u8, number: usize) -> f32 {
    f32::from(code | (word[number / 8] >> (number % 8) & 1) << 4)
}

fn q4_0(block: &[u8], out: &mut [f32]) {
    let scale = half_at(block, 0);
    from_nibbles(&block[2..], out, |code, _| scale * (f32::from(code) - 8.0));
}

fn q4_1(block: &[u8], out: &mut [f32]) {
    let (scale, least) = (half_at(block, 0), half_at(block, 2));
    from_nibbles(&block[4..], out, |code, _| scale * f32::from(code) + least);
}

fn q5_0(block: &[u8], out: &mut [f32]) {
    let scale = half_at(block, 0);
    from_nibbles(&block[6..], out, |code, number| {
        scale * (with_fifth_bit(&block[2..6], code, number) - 16.0)
    });
}

fn q5_1(block: &[u8], out: &mut [f32]) {
    let (scale, least) = (half_at(block, 0), half_at(block, 2));
    from_nibbles(&block[8..], out, |code, number| scale * with_fifth_bit(&block[4..8], code, number) + least);
}

fn q8_0(block: &[u8], out: &mut [f32]) {
    let scale = half_at(block, 0);
    out.iter_mut().zip(&block[2..]).for_each(|(out, &code)| *out = scale * f32::from(code as i8));
}

fn iq4_nl(block: &[u8], out: &mut [f32]) {
    iq4(half_at(block, 0), &block[2..], out);
}

fn iq4(scale: f32, bytes: &[u8], out: &mut [f32]) {
    from_nibbles(bytes, out, |code, _| scale * f32::from(IQ4_LEVELS[usize::from(code)]));
}

fn mxfp4(block: &[u8], out: &mut [f32]) {
    let scale = power_of_two(block[0]);
    from_nibbles(&block[1..], out, |code, _| scale * E2M1[usize::from(code)]);
}

/// Each of a block's groups of `N`, with its number.
fn groups<const N: usize>(out: &mut [f32]) -> impl Iterator<Item = (usize, &mut [f32; N])> {
    out.as_chunks_mut().0.iter_mut().enumerate()
}

fn q2_k(block: &[u8], out: &mut [f32]) {
    let (scale, offset) = (half_at(block, 80), half_at(block, 82));
    for (group, out) in groups::<16>(out) {
        let (scale, offset) = (scale * f32::from(block[group] & 15), offset * f32::from(block[group] >> 4));
        let codes: [u8; 16] = codes(&block[16..], 2, 32, 16 * group);
        fill(out, |index| scale * f32::from(codes[index]) - offset);
    }
}

fn q3_k(block: &[u8], out: &mut [f32]) {
    let scale = half_at(block, 108);
    for (group, out) in groups::<16>(out) {
        let ([low], [high]) = (codes(&block[96..], 4, 8, group), codes(&block[104..], 2, 4, group));
        let scale = scale * (f32::from(low | high << 4) - 32.0);
        let [low, high]: [[u8; 16]; 2] =
            [codes(&block[32..], 2, 32, 16 * group), codes(block, 1, 32, 16 * group)];
        fill(out, |index| scale * (f32::from(low[index] | high[index] << 2) - 4.0));
    }
}

/// A group's scale and offset in Q4_K and Q5_K. Each has six bits, and those of the last four groups are in two places.
fn scale_and_offset(block: &[u8], group: usize) -> (f32, f32) {
    let packed = &block[4..16];
    let (scale, offset) = match group {
        0..4 => (packed[group] & 63, packed[group + 4] & 63),
        _ => (
            packed[group + 4] & 15 | packed[group - 4] >> 6 << 4,
            packed[group + 4] >> 4 | packed[group] >> 6 << 4,
        ),
    };
    (half_at(block, 0) * f32::from(scale), half_at(block, 2) * f32::from(offset))
}

fn q4_k(block: &[u8], out: &mut [f32]) {
    for (group, out) in groups::<32>(out) {
        let (scale, offset) = scale_and_offset(block, group);
        let codes: [u8; 32] = codes(&block[16..], 4, 32, 32 * group);
        fill(out, |index| scale * f32::from(codes[index]) - offset);
    }
}

fn q5_k(block: &[u8], out: &mut [f32]) {
    for (group, out) in groups::<32>(out) {
        let (scale, offset) = scale_and_offset(block, group);
        let [low, high]: [[u8; 32]; 2] =
            [codes(&block[48..], 4, 32, 32 * group), codes(&block[16..], 1, 32, 32 * group)];
        fill(out, |index| scale * f32::from(low[index] | high[index] << 4) - offset);
    }
}

fn q6_k(block: &[u8], out: &mut [f32]) {
    let scale = half_at(block, 208);
    for (group, out) in groups::<16>(out) {
        let scale = scale * f32::from(block[192 + group] as i8);
        let [low, high]: [[u8; 16]; 2] =
            [codes(block, 4, 64, 16 * group), codes(&block[128..], 2, 32, 16 * group)];
        fill(out, |index| scale * (f32::from(low[index] | high[index] << 4) - 32.0));
    }
}

fn iq4_xs(block: &[u8], out: &mut [f32]) {
    let scale = half_at(block, 0);
    for (group, out) in groups::<32>(out) {
        let ([low], [high]) = (codes(&block[4..], 4, 1, group), codes(&block[2..], 2, 1, group));
        iq4(scale * (f32::from(low | high << 4) - 32.0), &block[8 + 16 * group..], out);
    }
}

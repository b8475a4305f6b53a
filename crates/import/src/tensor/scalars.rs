//! Numbers that are stored one by one.

use std::ops::Range;

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::{Elements, Extent};

/// How a tensor's elements are stored. Each converts to f32 exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ElementType {
    /// bfloat16
    Bf16,
    /// IEEE half precision
    F16,
    /// IEEE single precision
    F32,
}

impl ElementType {
    /// The size of an element.
    pub const fn bytes(self) -> usize {
        match self {
            Self::Bf16 | Self::F16 => 2,
            Self::F32 => 4,
        }
    }

    /// Fills `out` with every `stride`th element of `stored`, which need not be aligned.
    fn decode(self, stored: &[u8], stride: usize, out: &mut [f32]) {
        match self {
            Self::Bf16 => gather(stored, stride, out, |bytes| {
                f32::from_bits(u32::from(u16::from_le_bytes(bytes)) << 16)
            }),
            Self::F32 => gather(stored, stride, out, f32::from_le_bytes),
            Self::F16 => {
                // Whole slices convert with the CPU's own instructions.
                const BLOCK: usize = 256;
                let mut halves = [f16::ZERO; BLOCK];
                for (block, out) in out.chunks_mut(BLOCK).enumerate() {
                    let halves = &mut halves[..out.len()];
                    gather(&stored[block * BLOCK * stride * 2..], stride, halves, f16::from_le_bytes);
                    halves.convert_to_f32_slice(out);
                }
            }
        }
    }
}

/// The type of a weight, or of a quantizer's code, scale or index.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Scalar {
    Float(ElementType),
    E4m3,
    E5m2,
    /// A power of two.
    E8m0,
    I8,
    I32,
    I64,
}

impl Scalar {
    fn bytes(self) -> usize {
        match self {
            Self::Float(element) => element.bytes(),
            Self::E4m3 | Self::E5m2 | Self::E8m0 | Self::I8 => 1,
            Self::I32 => 4,
            Self::I64 => 8,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Scalars {
    pub extent: Extent,
    pub scalar: Scalar,
}

impl Elements for Scalars {
    fn read(&self, start: usize, stride: usize, out: &mut [f32]) {
        let stored = &self.extent.bytes()[start * self.scalar.bytes()..];
        match self.scalar {
            Scalar::Float(element) => element.decode(stored, stride, out),
            Scalar::E4m3 => gather(stored, stride, out, |[byte]| E4M3[usize::from(byte)]),
            // It is the upper half of an f16.
            Scalar::E5m2 => gather(stored, stride, out, |[byte]| f16::from_le_bytes([0, byte]).to_f32()),
            Scalar::E8m0 => gather(stored, stride, out, |[byte]| power_of_two(byte)),
            Scalar::I8 => gather(stored, stride, out, |bytes| i8::from_le_bytes(bytes).into()),
            Scalar::I32 => gather(stored, stride, out, |bytes| i32::from_le_bytes(bytes) as f32),
            Scalar::I64 => gather(stored, stride, out, |bytes| i64::from_le_bytes(bytes) as f32),
        }
    }

    fn extents(&self, Range { start, end }: Range<usize>) -> Vec<Extent> {
        vec![self.extent.part(start * self.scalar.bytes()..end * self.scalar.bytes())]
    }

    fn plain_type(&self) -> Option<ElementType> {
        if let Scalar::Float(element) = self.scalar { Some(element) } else { None }
    }
}

/// The value of each byte. The format has no infinities, and one NaN of each sign.
static E4M3: [f32; 256] = {
    let mut values = [f32::NAN; 256];
    let mut byte = 0;
    while byte < 0x7f {
        let (exponent, mantissa) = (byte >> 3, byte & 7);
        let steps = if exponent == 0 { mantissa } else { (8 + mantissa) << (exponent - 1) };
        values[byte] = steps as f32 / 512.0;
        values[byte | 0x80] = -values[byte];
        byte += 1;
    }
    values
};

/// `2^(exponent - 127)`, as the MX formats store a scale.
pub(crate) fn power_of_two(exponent: u8) -> f32 {
    match exponent {
        0 => f32::MIN_POSITIVE / 2.0,
        255 => f32::NAN,
        _ => f32::from_bits(u32::from(exponent) << 23),
    }
}

fn gather<T, const BYTES: usize>(
    stored: &[u8],
    stride: usize,
    out: &mut [T],
    convert: impl Fn([u8; BYTES]) -> T,
) {
    let (elements, _) = stored.as_chunks();
    if stride == 1 {
        out.iter_mut().zip(elements).for_each(|(out, &bytes)| *out = convert(bytes));
    } else {
        out.iter_mut().enumerate().for_each(|(index, out)| *out = convert(elements[index * stride]));
    }
}

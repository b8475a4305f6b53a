//! The stored number formats.

use half::f16;
use half::slice::HalfFloatSliceExt;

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
    pub(super) fn decode(self, stored: &[u8], stride: usize, out: &mut [f32]) {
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

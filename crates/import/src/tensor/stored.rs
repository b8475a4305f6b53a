//! A tensor as a safetensors file has it, and the ways to take its bytes.

use std::ops::Range;
use std::sync::Arc;

use safetensors::Dtype;

use super::packed::{Packed, WORD_BITS};
use super::{Coding, ElementType, Elements, Extent, Scalar, Scalars, Tensor, wrong_shape};
use crate::error::{Error, Result};

/// Its bytes match its type and shape.
#[derive(Clone, Debug)]
pub(crate) struct Stored {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub extent: Extent,
}

impl Stored {
    /// As weights that no quantizer has touched. Another type is a fault only if a model asks for the tensor.
    pub fn weights(self) -> Tensor {
        match (self.float(), self.dtype) {
            (Some(scalar), _) => self.scalars(scalar),
            (None, dtype) => self.clone().tensor(Unexplained(dtype, self.extent)),
        }
    }

    /// As a quantizer's scales. A byte is an exponent.
    pub fn scales(self) -> Result<Tensor> {
        let is_exponent = matches!(self.dtype, Dtype::U8 | Dtype::F8_E8M0);
        let scalar = self.float().or(is_exponent.then_some(Scalar::E8m0));
        self.numbers(scalar, "a float or an exponent")
    }

    /// As codes or zero points of a byte each.
    pub fn codes(self) -> Result<Tensor> {
        let scalar = match self.dtype {
            Dtype::F8_E4M3 => Some(Scalar::E4m3),
            Dtype::F8_E5M2 => Some(Scalar::E5m2),
            Dtype::I8 => Some(Scalar::I8),
            _ => None,
        };
        self.numbers(scalar, "F8_E4M3, F8_E5M2 or I8")
    }

    /// As indices or sizes.
    pub fn integers(self) -> Result<Tensor> {
        let scalar = match self.dtype {
            Dtype::I32 => Some(Scalar::I32),
            Dtype::I64 => Some(Scalar::I64),
            _ => None,
        };
        self.numbers(scalar, "I32 or I64")
    }

    /// As words along `axis` that hold `codes` codes of `bits` bits. 4-bit floats are in bytes, along the last axis.
    pub fn unpacked(self, axis: usize, bits: usize, codes: usize, coding: Coding) -> Result<Tensor> {
        let (dtype, units_in_a_word) = if coding == Coding::E2m1 { (Dtype::U8, 4) } else { (Dtype::I32, 1) };
        if self.dtype != dtype {
            return Err(self.mistyped(&format!("{dtype:?}")));
        }
        self.require_elements()?;
        let words = codes.saturating_mul(bits).div_ceil(WORD_BITS);
        if self.shape.get(axis) != Some(&(words * units_in_a_word)) {
            return Err(self.misshapen(format_args!("{codes} codes of {bits} bits along axis {axis}")));
        }
        let (extent, inner) = (self.extent.clone(), self.shape[axis + 1..].iter().product());
        let mut tensor = self.tensor(Packed { extent, bits, coding, codes, words, inner });
        tensor.shape[axis] = codes;
        Ok(tensor)
    }

    /// The sizes of a tensor of `N` axes, none of them empty.
    pub fn axes<const N: usize>(&self) -> Result<[usize; N]> {
        let sizes = self.shape[..].try_into().ok().filter(|_| !self.shape.contains(&0));
        sizes.ok_or_else(|| self.misshapen(format_args!("{N} axes that are not empty")))
    }

    pub fn error(&self, problem: impl Into<String>) -> Error {
        Error::Tensor {
            path: self.extent.file.path.clone(),
            tensor: self.name.clone(),
            problem: problem.into(),
        }
    }

    pub fn misshapen(&self, expected: impl std::fmt::Display) -> Error {
        self.error(wrong_shape(&self.shape, expected))
    }

    fn float(&self) -> Option<Scalar> {
        match self.dtype {
            Dtype::BF16 => Some(Scalar::Float(ElementType::Bf16)),
            Dtype::F16 => Some(Scalar::Float(ElementType::F16)),
            Dtype::F32 => Some(Scalar::Float(ElementType::F32)),
            _ => None,
        }
    }

    fn numbers(self, scalar: Option<Scalar>, expected: &str) -> Result<Tensor> {
        let scalar = scalar.ok_or_else(|| self.mistyped(expected))?;
        self.require_elements()?;
        Ok(self.scalars(scalar))
    }

    fn mistyped(&self, expected: &str) -> Error {
        self.error(format!(
            "has type {:?}, but `quantization_config` implies {expected}; use the original in bf16, f16 or f32",
            self.dtype
        ))
    }

    fn require_elements(&self) -> Result<()> {
        if self.shape.contains(&0) { Err(self.misshapen("one that is not empty")) } else { Ok(()) }
    }

    fn scalars(self, scalar: Scalar) -> Tensor {
        let extent = self.extent.clone();
        self.tensor(Scalars { extent, scalar })
    }

    fn tensor(self, elements: impl Elements + 'static) -> Tensor {
        Tensor { name: self.name, file: self.extent.file, shape: self.shape, elements: Arc::new(elements) }
    }
}

/// Elements of a type that means nothing by itself.
#[derive(Debug)]
struct Unexplained(Dtype, Extent);

impl Elements for Unexplained {
    fn read(&self, _: usize, _: usize, out: &mut [f32]) {
        out.fill(f32::NAN);
    }

    fn extents(&self, _: Range<usize>) -> Vec<Extent> {
        Vec::new()
    }

    fn unexplained(&self) -> Option<(Dtype, Extent)> {
        Some((self.0, self.1.clone()))
    }

    fn problem(&self) -> Option<String> {
        Some(match self.0 {
            wide @ (Dtype::F64 | Dtype::C64) => format!("has type {wide:?}; convert it to bf16, f16 or f32"),
            narrow => format!(
                "has type {narrow:?}, so it is pre-quantized, but no `quantization_config` in config.json accounts for it; \
                 restore that, or use the original in bf16, f16 or f32"
            ),
        })
    }
}

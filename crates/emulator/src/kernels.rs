//! The families of kernels, and which of them this processor can run.

use crate::backend::{Backend, Units};
use crate::error::StartError;
#[cfg(target_arch = "aarch64")]
use crate::simd::Neon;
#[cfg(target_arch = "x86_64")]
use crate::simd::{Avx2, Avx512};
use crate::simd::{Portable, Simd};

/// A way to compute. All give the same bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernels {
    /// AVX-512 with VNNI.
    Avx512,
    /// AVX-512 without VNNI.
    Avx512Bw,
    /// AVX2.
    Avx2,
    /// NEON, which every 64-bit Arm processor has.
    Neon,
    /// Plain Rust in the shape of the SIMD kernels, for any processor.
    Portable,
    /// The ISA's own definition, on one thread. Very slow.
    Scalar,
}

impl Kernels {
    /// Fastest first.
    pub const ALL: [Self; 6] =
        [Self::Avx512, Self::Avx512Bw, Self::Avx2, Self::Neon, Self::Portable, Self::Scalar];

    /// The fastest that this processor can run.
    pub fn best() -> Self {
        Self::available().next().unwrap_or(Self::Portable)
    }

    /// Those that this processor can run, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|kernels| kernels.backend().is_ok())
    }

    /// `None` for the scalar definition.
    pub(crate) fn backend(self) -> Result<Option<Box<dyn Backend>>, StartError> {
        fn boxed((matrix, vector): (impl Simd, impl Simd)) -> Box<dyn Backend> {
            Box::new(Units { matrix, vector })
        }
        let backend = match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => Avx512::<true>::detect().zip(Avx512::<false>::detect()).map(boxed),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Bw => Avx512::<false>::detect().map(|simd| boxed((simd, simd))),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => Avx2::detect().map(|simd| boxed((simd, simd))),
            #[cfg(not(target_arch = "x86_64"))]
            Self::Avx512 | Self::Avx512Bw | Self::Avx2 => None,
            #[cfg(target_arch = "aarch64")]
            Self::Neon => Some(boxed((Neon, Neon))),
            #[cfg(not(target_arch = "aarch64"))]
            Self::Neon => None,
            Self::Portable => Some(boxed((Portable, Portable))),
            Self::Scalar => return Ok(None),
        };
        backend.map(Some).ok_or(StartError::Kernels(self))
    }

    /// Its name on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Avx512 => "avx512",
            Self::Avx512Bw => "avx512bw",
            Self::Avx2 => "avx2",
            Self::Neon => "neon",
            Self::Portable => "portable",
            Self::Scalar => "scalar",
        }
    }
}

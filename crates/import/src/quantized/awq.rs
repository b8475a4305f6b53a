//! AWQ: 4-bit integers with a scale and a zero point for each group of inputs, in the order of one of two kernels.

use super::Store;
use super::gptq::group_size;
use crate::config::Fields;
use crate::error::Result;
use crate::tensor::{Coding, Scaling, Stored, Tensor};

const BITS: usize = 4;
const PER_WORD: usize = 32 / BITS;

/// From the codes, the zero points and the scales, to the same with a row for each output.
type Kernel = fn([Stored; 3], usize) -> Result<[Tensor; 3]>;

const KERNELS: &[(&str, Kernel)] = &[("gemm", gemm), ("gemv", gemv)];

pub(super) fn unpack(settings: &Fields, store: &mut Store) -> Result<()> {
    settings.only(settings.either("bits", "w_bit"), BITS)?;
    if settings.text("backend")?.is_some_and(|backend| millstream_io::same_word(backend, "llm-awq")) {
        settings.only("backend", "autoawq")?;
    }
    let key = settings.either("version", settings.either("checkpoint_format", "format"));
    let kernel = settings.choice(key, KERNELS)?.unwrap_or(gemm);
    let group = group_size(settings, settings.either("group_size", "q_group_size"))?.unwrap_or(128);
    for (stem, codes) in store.take_all(".qweight") {
        let (zeros, scales) =
            (store.require(&codes, &stem, ".qzeros")?, store.require(&codes, &stem, ".scales")?);
        let [codes, zeros, scales] = kernel([codes, zeros, scales], group)?;
        let scaling = Scaling { block: [1, group], scales, zeros: Some(zeros), order: None };
        store.put(&stem, ".weight", codes.scaled(scaling)?)?;
    }
    Ok(())
}

/// Each tensor has a row for each input or group, and words along the outputs.
fn gemm([codes, zeros, scales]: [Stored; 3], _: usize) -> Result<[Tensor; 3]> {
    let [_, words] = codes.axes()?;
    let unpacked = |stored: Stored| stored.unpacked(1, BITS, words * PER_WORD, Coding::EvenFirst);
    Ok([unpacked(codes)?, unpacked(zeros)?, scales.scales()?].map(Tensor::transposed))
}

/// Each tensor has a row for each output. Those of the groups are padded.
fn gemv([codes, zeros, scales]: [Stored; 3], group: usize) -> Result<[Tensor; 3]> {
    let ([_, words], [_, padded]) = (codes.axes()?, scales.axes()?);
    let groups = (words * PER_WORD).div_ceil(group);
    // Groups of 32 have the most padding: up to a multiple of 32.
    if !(groups..groups + 32).contains(&padded) {
        return Err(scales.misshapen(format_args!("{groups} groups along axis 1")));
    }
    let [zeros, scales] = [zeros.unpacked(1, BITS, padded, Coding::Unsigned)?, scales.scales()?];
    let codes = codes.unpacked(1, BITS, words * PER_WORD, Coding::Unsigned)?;
    Ok([codes, zeros.sliced(1, 0..groups), scales.sliced(1, 0..groups)])
}

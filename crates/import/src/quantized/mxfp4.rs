//! 4-bit floats, two to a byte, with a power of two for each 32.

use super::Store;
use crate::config::Fields;
use crate::error::Result;
use crate::tensor::{Coding, Scaling, Stored, Tensor};

pub(super) const BLOCK: usize = 32;

/// gpt-oss's experts. They are packed by output, where its plain ones have a row for each input.
pub(super) fn unpack(_: &Fields, store: &mut Store) -> Result<()> {
    for (stem, blocks) in store.take_all("_blocks") {
        let scales = store.require(&blocks, &stem, "_scales")?;
        let [experts, outputs, groups, bytes] = blocks.axes()?;
        if 2 * bytes != BLOCK {
            return Err(blocks.misshapen(format_args!("{} bytes along the last axis", BLOCK / 2)));
        }
        let codes = Stored { shape: vec![experts, outputs, groups * bytes], ..blocks };
        // Some releases of transformers save the ending twice.
        store.put(stem.trim_end_matches("_blocks"), "", weights(codes, scales)?.transposed())?;
    }
    Ok(())
}

/// From bytes along the last axis.
pub(super) fn weights(codes: Stored, scales: Stored) -> Result<Tensor> {
    let (axis, bytes) = (codes.shape.len().saturating_sub(1), codes.shape.last().copied().unwrap_or(0));
    let codes = codes.unpacked(axis, 4, bytes.saturating_mul(2), Coding::E2m1)?;
    codes.scaled(Scaling { block: [1, BLOCK], scales: scales.scales()?, zeros: None, order: None })
}

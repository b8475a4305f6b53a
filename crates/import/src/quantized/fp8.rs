//! 8-bit floats, with a scale for each block, each row or the whole matrix.

use safetensors::Dtype;

use super::Store;
use crate::config::Fields;
use crate::error::Result;
use crate::limits;
use crate::tensor::{Scaling, WHOLE};

pub(super) fn unpack(settings: &Fields, store: &mut Store) -> Result<()> {
    // ModelOpt's one `quant_method` covers other layouts too.
    settings.only("quant_algo", "FP8")?;
    let stated = block(settings, "weight_block_size")?;
    for (key, codes) in store.take_each("", |stored| matches!(stored.dtype, Dtype::F8_E4M3 | Dtype::F8_E5M2))
    {
        // Either one multiplies the codes, whatever its name suggests.
        let scales = match store.take(&key, "_scale") {
            Some(scales) => scales,
            None => store.require(&codes, &key, "_scale_inv")?,
        };
        let (codes, scales) = (codes.codes()?, scales.scales()?);
        let is_by_row = scales.has_shape(&codes.grid([1, WHOLE]));
        let block = stated.unwrap_or(if is_by_row { [1, WHOLE] } else { [WHOLE; 2] });
        store.put(&key, "", codes.scaled(Scaling { block, scales, zeros: None, order: None })?)?;
    }
    Ok(())
}

/// The rows and columns of a block. The scales' shape does not show them, since the last block may be shorter.
pub(super) fn block(settings: &Fields, key: &str) -> Result<Option<[usize; 2]>> {
    let sizes = settings.integers(key, 1..=limits::VOCABULARY)?;
    sizes
        .map(|sizes| sizes.try_into().map_err(|_| settings.must_be(key, "a pair of rows and columns")))
        .transpose()
}

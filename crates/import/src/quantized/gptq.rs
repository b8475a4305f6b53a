//! GPTQ: integers that are packed along the inputs, with a scale and a zero point for each group of inputs.

use millstream_io::whole_number;

use super::Store;
use crate::config::Fields;
use crate::error::Result;
use crate::limits;
use crate::tensor::{Coding, Scaling, Stored, Tensor, WHOLE};

/// Other widths are stored in planes of bits.
const WIDTHS: [usize; 4] = [2, 3, 4, 8];

/// How each format stores its zero points.
const FORMATS: &[(&str, Coding)] = &[("gptq", Coding::LessOne), ("gptq_v2", Coding::Unsigned)];

struct Layout<'a> {
    settings: &'a Fields<'a>,
    bits: usize,
    group: usize,
    zeros: Coding,
    /// Whether inputs were grouped in the order of their activations.
    is_reordered: bool,
    /// Whether some modules have bits and groups of their own, which their shapes then show.
    varies: bool,
}

pub(super) fn unpack(settings: &Fields, store: &mut Store) -> Result<()> {
    settings.only("is_marlin_format", false)?;
    // Both change what the layers compute.
    settings.only("adapter", ())?;
    settings.only("rotation", ())?;
    let bits = settings.integer("bits", 1..=32)?.filter(|bits| WIDTHS.contains(bits));
    let layout = Layout {
        settings,
        bits: bits.ok_or_else(|| settings.must_be("bits", "2, 3, 4 or 8"))?,
        group: group_size(settings, "group_size")?.unwrap_or(128),
        zeros: settings
            .choice(settings.either("checkpoint_format", "format"), FORMATS)?
            .unwrap_or(Coding::LessOne),
        is_reordered: settings.flag("desc_act", false)? && !settings.flag("static_groups", false)?,
        varies: !settings.section("dynamic")?.is_empty(),
    };
    for (stem, codes) in store.take_all(".qweight") {
        let (zeros, scales) =
            (store.require(&codes, &stem, ".qzeros")?, store.require(&codes, &stem, ".scales")?);
        let order = store.take(&stem, ".g_idx").map(Stored::integers).transpose()?;
        store.put(&stem, ".weight", layout.weights(codes, zeros, scales, order)?)?;
    }
    Ok(())
}

/// Inputs in a group, where -1 means all.
pub(super) fn group_size(settings: &Fields, key: &str) -> Result<Option<usize>> {
    match settings.get(key).and_then(whole_number) {
        Some(-1) => Ok(Some(WHOLE)),
        _ => settings.integer(key, 1..=limits::WIDTH),
    }
}

impl Layout<'_> {
    fn weights(&self, codes: Stored, zeros: Stored, scales: Stored, order: Option<Tensor>) -> Result<Tensor> {
        let ([words, outputs], [groups, zero_words]) = (codes.axes()?, zeros.axes()?);
        let shown = WIDTHS.into_iter().find(|bits| (outputs * bits).div_ceil(32) == zero_words);
        let bits = shown.filter(|_| self.varies).unwrap_or(self.bits);
        let inputs = order.as_ref().map_or(words * 32 / bits, Tensor::len);
        let has_its_own = self.varies && inputs.div_ceil(self.group) != groups && order.is_some();
        let group = if has_its_own { inputs.div_ceil(groups) } else { self.group };

        // Some writers leave the index as zeros, where the groups are in order.
        let order = order.map(|order| (order.values(), order));
        let order = order.filter(|(groups, _)| groups.iter().any(|&group| group != 0.0));
        if self.is_reordered && order.is_none() && groups > 1 {
            return Err(codes.error(format!(
                "has no `g_idx`, or one of zeros, though `{}` says that its inputs are grouped out of order; \
                 download the model again, or set that to false if they are in order",
                self.settings.full_name("desc_act")
            )));
        }
        let is_in_order =
            |groups: &[f32]| groups.iter().enumerate().all(|(input, &of)| of == (input / group) as f32);
        let scaling = Scaling {
            block: [1, group],
            scales: scales.scales()?.transposed(),
            zeros: Some(zeros.unpacked(1, bits, outputs, self.zeros)?.transposed()),
            order: order.filter(|(groups, _)| !is_in_order(groups)).map(|(_, order)| order),
        };
        codes.unpacked(0, bits, inputs, Coding::Unsigned)?.transposed().scaled(scaling)
    }
}

//! compressed-tensors: integers of 1 to 8 bits, packed or a byte each, and its FP8 and MXFP4.
//!
//! A config may give modules different schemes, by class or by Python's regular expressions. A module's scheme is here
//! the one that its tensors fit.

use millstream_io::same_word;
use safetensors::Dtype;
use serde_json::Value;

use super::gptq::group_size;
use super::{Store, fp8, mxfp4};
use crate::config::Fields;
use crate::error::Result;
use crate::limits;
use crate::tensor::{Coding, Scaling, Stored, Tensor, WHOLE};

const FORMATS: &[(&str, ())] = &[
    ("pack-quantized", ()),
    ("int-quantized", ()),
    ("float-quantized", ()),
    ("naive-quantized", ()),
    ("mxfp4-pack-quantized", ()),
    ("mxfp8-quantized", ()),
    ("mixed-precision", ()),
];

#[derive(Clone, Copy, PartialEq)]
struct Scheme {
    is_float: bool,
    bits: usize,
    block: [usize; 2],
    is_symmetric: bool,
    /// Whether inputs were grouped in the order of their activations.
    is_reordered: bool,
}

/// The tensors of one module.
#[derive(Clone)]
struct Module {
    codes: Stored,
    scales: Stored,
    zeros: Option<Stored>,
    order: Option<Tensor>,
    /// Of packed integers, before they were packed.
    shape: Option<Tensor>,
}

pub(super) fn unpack(settings: &Fields, store: &mut Store) -> Result<()> {
    let schemes = schemes(settings)?;
    let is_narrow = |stored: &Stored| matches!(stored.dtype, Dtype::I8 | Dtype::F8_E4M3 | Dtype::F8_E5M2);
    for (stem, codes) in [store.take_all(".weight_packed"), store.take_each(".weight", is_narrow)].concat() {
        let order = store.take(&stem, ".weight_g_idx").map(Stored::integers).transpose()?;
        let module = Module {
            scales: store.require(&codes, &stem, ".weight_scale")?,
            zeros: store.take(&stem, ".weight_zero_point"),
            // It is made full of -1, and stays so where the groups are in order.
            order: order.filter(|order| order.values().iter().any(|&group| group != -1.0)),
            shape: store.take(&stem, ".weight_shape").map(Stored::integers).transpose()?,
            codes,
        };
        store.put(&stem, ".weight", module.by_its_scheme(&schemes)?)?;
    }
    Ok(())
}

/// The distinct schemes that a config has for weights.
fn schemes(settings: &Fields) -> Result<Vec<Scheme>> {
    settings.choice("format", FORMATS)?;
    settings.section("sparsity_config")?.only("format", "dense")?;
    // Some transforms rotate the activations as the model runs.
    if !settings.section("transform_config")?.is_empty() {
        settings.only("transform_config", ())?;
    }
    let groups = settings.section("config_groups")?;
    let names =
        settings.get("config_groups").and_then(Value::as_object).into_iter().flat_map(|map| map.keys());
    if names.clone().count() > limits::SCHEMES {
        let problem =
            format!("has more than the limit of {} groups; join those that are alike", limits::SCHEMES);
        return Err(settings.error("config_groups", problem));
    }
    let mut schemes = Vec::new();
    for name in names {
        let group = groups.section(name)?;
        let weights = group.section("weights")?;
        if !weights.is_empty() {
            group.choice("format", FORMATS)?;
            let scheme = Scheme::read(&weights)?;
            schemes.extend((!schemes.contains(&scheme)).then_some(scheme));
        }
    }
    Ok(schemes)
}

impl Scheme {
    fn read(weights: &Fields) -> Result<Self> {
        let group = group_size(weights, "group_size")?;
        let strategies = [
            ("tensor", Some([WHOLE; 2])),
            ("channel", Some([1, WHOLE])),
            ("group", group.map(|size| [1, size])),
            ("block", fp8::block(weights, "block_structure")?),
        ];
        let implied = Some(group.map_or([WHOLE; 2], |size| [1, size]));
        let block = weights.choice("strategy", &strategies)?.unwrap_or(implied);
        let is_reordering = |order: &Value| match order.as_str() {
            Some(name) => same_word(name, "group") || same_word(name, "dynamic"),
            None => order == true,
        };
        Ok(Self {
            is_float: weights.choice("type", &[("int", false), ("float", true)])?.unwrap_or(false),
            bits: weights.size("num_bits", 8, 8)?,
            block: block.ok_or_else(|| {
                weights.error("strategy", "lacks its `group_size` or `block_structure`; add it")
            })?,
            is_symmetric: weights.flag("symmetric", true)?,
            is_reordered: weights.get("actorder").is_some_and(is_reordering),
        })
    }
}

impl Module {
    fn by_its_scheme(self, schemes: &[Scheme]) -> Result<Tensor> {
        let tried = schemes.iter().map(|scheme| (scheme, self.clone().weights(scheme)));
        let (fitting, failed): (Vec<_>, Vec<_>) = tried.partition(|(_, weights)| weights.is_ok());
        let reading = |scheme: &Scheme| (scheme.bits, self.block_within(scheme));
        if fitting.iter().any(|(scheme, _)| reading(scheme) != reading(fitting[0].0)) {
            return Err(self.codes.error("fits more than one of `config_groups`, which would read it differently; use a model with one size of group"));
        }
        match fitting.into_iter().chain(failed).next() {
            Some((_, weights)) => weights,
            None => Err(self
                .codes
                .error("is quantized, but none of `config_groups` has `weights`; restore config.json")),
        }
    }

    /// A scheme's block, where one that covers an axis is the same whatever its size.
    fn block_within(&self, scheme: &Scheme) -> [usize; 2] {
        let counts = if let [.., rows, cols] = self.scales.shape[..] { [rows, cols] } else { [1, 1] };
        [0, 1].map(|axis| if counts[axis] == 1 { WHOLE } else { scheme.block[axis] })
    }

    fn weights(
        self,
        &Scheme { is_float, bits, block, is_symmetric, is_reordered }: &Scheme,
    ) -> Result<Tensor> {
        let Self { codes, scales, zeros, order, shape } = self;
        let lacks = |ending: &str| {
            codes.error(format!(
                "lacks the `{ending}` that its scheme calls for; download the whole model again"
            ))
        };
        if !is_symmetric && zeros.is_none() {
            return Err(lacks("weight_zero_point"));
        }
        if is_reordered && order.is_none() {
            return Err(lacks("weight_g_idx"));
        }
        let codes = match (is_float, bits, codes.dtype) {
            (true, 4, Dtype::U8) if block == [1, mxfp4::BLOCK] && is_symmetric => {
                return mxfp4::weights(codes, scales);
            }
            (true, 8, Dtype::F8_E4M3 | Dtype::F8_E5M2) | (false, _, Dtype::I8) => codes.codes()?,
            (false, _, Dtype::I32) => {
                let shape = shape.ok_or_else(|| lacks("weight_shape"))?;
                unpacked(codes, bits, &shape)?
            }
            (.., dtype) => {
                let kind = if is_float { "floats" } else { "integers" };
                return Err(codes.error(format!(
                    "has type {dtype:?}, which Millstream does not read as {bits}-bit {kind} in these groups; use another quantization"
                )));
            }
        };
        let grid = codes.grid(block);
        let rows = grid.len().saturating_sub(2);
        let zeros = zeros.map(|zeros| match zeros.dtype {
            Dtype::I32 => zeros.unpacked(rows, bits, grid.get(rows).copied().unwrap_or(1), Coding::Centred),
            _ => zeros.codes(),
        });
        codes.scaled(Scaling { block, scales: scales.scales()?, zeros: zeros.transpose()?, order })
    }
}

/// Words along the last axis, of which the last may be partly filled.
fn unpacked(words: Stored, bits: usize, shape: &Tensor) -> Result<Tensor> {
    shape.require_shape(&[words.shape.len().max(2)])?;
    let sizes = Vec::from_iter(shape.values().into_iter().map(|size| size as usize));
    let last = sizes.len() - 1;
    let codes = words.unpacked(last, bits, sizes[last], Coding::Centred)?;
    codes.require_shape(&sizes).map(|()| codes)
}

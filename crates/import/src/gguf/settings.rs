//! Turns a model's keys into the config that transformers would have for it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value as Json};

use super::header::Value;
use super::metadata::{FromValue, Metadata};
use crate::error::{Error, Result};
use crate::limits;

/// Keys that change what a model computes, each with the value at which it does not. A model that has no use for one is refused.
const CONSEQUENTIAL: [(&str, f64); 23] = [
    ("attention.causal", 1.0),
    ("attention.clamp_kqv", 0.0),
    ("attention.max_alibi_bias", 0.0),
    ("attention.scale", 0.0),
    ("attention.sliding_window", 0.0),
    ("attention.temperature_scale", 0.0),
    ("attn_logit_softcapping", 0.0),
    ("classifier_free_guidance", 0.0),
    ("embedding_scale", 1.0),
    ("expert_count", 0.0),
    ("expert_weights_scale", 1.0),
    ("final_logit_softcapping", 0.0),
    ("hidden_activation", f64::NAN),
    ("logit_scale", 1.0),
    ("num_loops", 1.0),
    ("pooling_type", 0.0),
    ("residual_scale", 1.0),
    ("rope.scaling.alpha", 0.0),
    ("rope.scaling.yarn_ext_factor", 1.0),
    ("rope.scaling.yarn_log_multiplier", 0.0),
    ("swiglu_clamp", 0.0),
    ("swiglu_clamp_exp", 0.0),
    ("swiglu_clamp_shexp", 0.0),
];

/// Keys are given without the architecture's name in front.
pub(super) struct Settings<'a> {
    metadata: Metadata<'a>,
    architecture: &'a str,
    /// Those of the model proper, without the prediction layers that follow them.
    pub layers: usize,
    pub prediction_layers: usize,
    pub config: Map<String, Json>,
    /// The key that each field of the config came from.
    pub origins: BTreeMap<&'static str, String>,
    read: BTreeSet<&'static str>,
}

impl<'a> Settings<'a> {
    pub fn new(metadata: Metadata<'a>, architecture: &'a str) -> Result<Self> {
        let (config, origins, read) = Default::default();
        let mut settings =
            Self { metadata, architecture, layers: 0, prediction_layers: 0, config, origins, read };
        let blocks: usize = settings.require("block_count")?;
        if !(1..=limits::LAYERS).contains(&blocks) {
            return Err(settings.must_be("block_count", format_args!("from 1 to {}", limits::LAYERS)));
        }
        settings.prediction_layers = settings.get("nextn_predict_layers")?.unwrap_or(0);
        if settings.prediction_layers >= blocks {
            return Err(settings.must_be("nextn_predict_layers", format_args!("below the {blocks} blocks")));
        }
        settings.layers = blocks - settings.prediction_layers;
        settings.set_from("num_hidden_layers", "block_count", settings.layers);
        Ok(settings)
    }

    fn full(&self, key: &str) -> String {
        format!("{}.{key}", self.architecture)
    }

    pub fn get<T: FromValue<'a>>(&mut self, key: &'static str) -> Result<Option<T>> {
        self.read.insert(key);
        self.metadata.get(&self.full(key))
    }

    pub fn require<T: FromValue<'a>>(&mut self, key: &'static str) -> Result<T> {
        self.get(key)?.ok_or_else(|| self.must_be(key, T::KIND))
    }

    /// A number that is neither missing nor zero.
    pub fn nonzero(&mut self, key: &'static str) -> Result<Option<f64>> {
        Ok(self.get(key)?.filter(|&number| number != 0.0))
    }

    pub fn is_list(&self, key: &str) -> bool {
        matches!(self.metadata.keys.get(&self.full(key)), Some(Value::List(_)))
    }

    /// A list with an entry for each layer, or one value for them all.
    pub fn per_layer<T: FromValue<'a> + Clone>(&mut self, key: &'static str) -> Result<Option<Vec<T>>> {
        if !self.is_list(key) {
            return Ok(self.get(key)?.map(|value| vec![value; self.layers]));
        }
        self.read.insert(key);
        let blocks = self.layers + self.prediction_layers;
        let mut list = self.metadata.list(&self.full(key), blocks)?.unwrap_or_default();
        if list.len() < self.layers {
            return Err(self.must_be(key, format_args!("a list of {blocks}")));
        }
        list.truncate(self.layers);
        Ok(Some(list))
    }

    /// A size that is the same in all layers where it is not zero, if there are any.
    pub fn size_if_any(&mut self, key: &'static str) -> Result<Option<usize>> {
        self.size_among(key, |_| true)
    }

    /// The same, among some layers.
    pub fn size_among(&mut self, key: &'static str, counts: impl Fn(usize) -> bool) -> Result<Option<usize>> {
        let sizes = self.per_layer::<usize>(key)?.into_iter().flatten().enumerate();
        let sizes = BTreeSet::from_iter(
            sizes.filter(|&(layer, size)| size > 0 && counts(layer)).map(|(_, size)| size),
        );
        if sizes.len() > 1 {
            return Err(self.unsupported(key, "use a model whose layers agree in it"));
        }
        Ok(sizes.first().copied())
    }

    pub fn size(&mut self, key: &'static str) -> Result<usize> {
        self.size_if_any(key)?.ok_or_else(|| self.must_be(key, "a positive whole number"))
    }

    /// One key's size divided by another's.
    pub fn ratio(&mut self, whole: &'static str, parts: &'static str) -> Result<usize> {
        let (size, divisor) = (self.size(whole)?, self.size(parts)?);
        if !size.is_multiple_of(divisor) {
            return Err(
                self.must_be(whole, format_args!("a multiple of `{}`, which is {divisor}", self.full(parts)))
            );
        }
        Ok(size / divisor)
    }

    pub fn set(&mut self, field: &str, value: impl Into<Json>) {
        self.config.insert(field.to_owned(), value.into());
    }

    /// Sets a field to what follows from a key.
    pub fn set_from(&mut self, field: &'static str, key: &str, value: impl Into<Json>) {
        self.origins.insert(field, self.full(key));
        self.set(field, value);
    }

    /// Sets a field to a size.
    pub fn copy_size(&mut self, field: &'static str, key: &'static str) -> Result<usize> {
        let size = self.size(key)?;
        self.set_from(field, key, size);
        Ok(size)
    }

    pub fn copy_sizes(&mut self, fields: &[(&'static str, &'static str)]) -> Result<()> {
        fields.iter().try_for_each(|(field, key)| self.copy_size(field, key).map(drop))
    }

    /// Sets a field to a key's value, or else to the default, or else to null.
    pub fn copy<T>(
        &mut self,
        field: &'static str,
        key: &'static str,
        default: impl Into<Option<T>>,
    ) -> Result<()>
    where
        T: FromValue<'a> + Into<Json>,
    {
        let value = self.get(key)?.or(default.into());
        self.set_from(field, key, value);
        Ok(())
    }

    pub fn must_be(&self, key: &str, expected: impl std::fmt::Display) -> Error {
        self.metadata.must_be(&self.full(key), expected)
    }

    pub fn unsupported(&self, key: &str, remedy: &str) -> Error {
        self.metadata.unsupported(&self.full(key), remedy)
    }

    /// Refuses what would change the model, and has not been read.
    pub fn refuse_unread(&self) -> Result<()> {
        let is_set = |&(key, neutral): &(&str, f64)| match self.metadata.keys.get(&self.full(key)) {
            Some(&Value::Switch(on)) => f64::from(on) != neutral,
            // llama.cpp takes zero for a number that is not set.
            Some(&value) => f64::from_value(value).is_none_or(|number| number != neutral && number != 0.0),
            None => false,
        };
        match CONSEQUENTIAL.into_iter().filter(|(key, _)| !self.read.contains(key)).find(is_set) {
            Some((key, _)) => Err(self.unsupported(key, "use a model without it")),
            None => Ok(()),
        }
    }
}

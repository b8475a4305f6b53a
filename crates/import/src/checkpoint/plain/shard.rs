//! Streams tensors into safetensors files. The `safetensors` crate's writer needs each tensor whole.

use std::cmp::Reverse;

use safetensors::Dtype;
use serde_json::json;

use super::gathered::Gathered;
use crate::error::{Error, Result};
use crate::tensor::{ElementType, Extent, Tensor};

/// Elements that are put together at once. A matrix that is stored transposed is read whole for each piece of it.
const GATHERED_ELEMENTS: usize = 1 << 24;
const COPIED_BYTES: usize = 1 << 22;

/// A tensor of a file that is to be written.
pub(super) struct Entry<'a> {
    pub name: String,
    dtype: Dtype,
    shape: Vec<usize>,
    contents: Contents<'a>,
}

enum Contents<'a> {
    Gathered(Gathered<'a>),
    Dequantized(&'a Tensor),
    Copied(Extent),
}

impl<'a> Entry<'a> {
    pub fn gathered(name: String, shape: Vec<usize>, views: Gathered<'a>) -> Self {
        Self { name, dtype: Dtype::F32, shape, contents: Contents::Gathered(views) }
    }

    /// A tensor keeps its bytes, unless it is quantized or rearranged.
    pub fn carried(name: String, tensor: &'a Tensor) -> Self {
        let floats = tensor.elements.plain_type().zip(tensor.elements.extents(0..tensor.len()).pop());
        let floats = floats.map(|(element, extent)| match element {
            ElementType::Bf16 => (Dtype::BF16, extent),
            ElementType::F16 => (Dtype::F16, extent),
            ElementType::F32 => (Dtype::F32, extent),
        });
        let (dtype, contents) = match floats.or_else(|| tensor.elements.unexplained()) {
            Some((dtype, extent)) => (dtype, Contents::Copied(extent)),
            None => (Dtype::F32, Contents::Dequantized(tensor)),
        };
        Self { name, dtype, shape: tensor.shape.clone(), contents }
    }

    fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn bytes(&self) -> u64 {
        (self.elements() * self.dtype.bitsize() / 8) as u64
    }

    pub fn write(&self, put: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        match &self.contents {
            Contents::Gathered(views) => self.write_floats(put, |start, out| {
                views.read(start, out)?;
                match out.iter().position(|value| !value.is_finite()) {
                    Some(at) => Err(Error::Unwritable { tensor: self.name.clone(), element: start + at }),
                    None => Ok(()),
                }
            }),
            Contents::Dequantized(tensor) => self.write_floats(put, |start, out| {
                tensor.elements.read(start, 1, out);
                tensor.elements.extents(start..start + out.len()).iter().try_for_each(finish_with)
            }),
            Contents::Copied(extent) => {
                extent.bytes().chunks(COPIED_BYTES).try_for_each(put)?;
                finish_with(extent)
            }
        }
    }

    /// `read` gets NaN to fill.
    fn write_floats(
        &self,
        put: &mut dyn FnMut(&[u8]) -> Result<()>,
        read: impl Fn(usize, &mut [f32]) -> Result<()>,
    ) -> Result<()> {
        for start in (0..self.elements()).step_by(GATHERED_ELEMENTS) {
            let mut piece = vec![f32::NAN; GATHERED_ELEMENTS.min(self.elements() - start)];
            read(start, &mut piece)?;
            for values in piece.chunks(COPIED_BYTES / 4) {
                put(Vec::from_iter(values.iter().map(|value| value.to_le_bytes())).as_flattened())?;
            }
        }
        Ok(())
    }
}

fn finish_with(extent: &Extent) -> Result<()> {
    extent.release();
    extent.file.check_unchanged()
}

/// A tensor that is larger than a shard gets one of its own.
pub(super) fn split(entries: Vec<Entry>, shard_bytes: u64) -> Vec<Vec<Entry>> {
    let mut shards: Vec<Vec<Entry>> = Vec::new();
    let mut filled = 0;
    for entry in entries {
        filled += entry.bytes();
        match shards.last_mut().filter(|_| filled <= shard_bytes) {
            Some(shard) => shard.push(entry),
            None => {
                filled = entry.bytes();
                shards.push(vec![entry]);
            }
        }
    }
    // The widest types go first, so that every tensor is aligned.
    shards.iter_mut().for_each(|shard| shard.sort_by_key(|entry| Reverse(entry.dtype.bitsize())));
    shards
}

pub(super) fn header(entries: &[Entry]) -> Vec<u8> {
    let mut header = json!({"__metadata__": {"format": "pt"}});
    let mut end = 0;
    for entry in entries {
        let offsets = [end, end + entry.bytes()];
        header[&entry.name] = json!({"dtype": entry.dtype, "shape": entry.shape, "data_offsets": offsets});
        end = offsets[1];
    }
    let mut text = header.to_string().into_bytes();
    text.resize(text.len().next_multiple_of(8), b' ');
    [&(text.len() as u64).to_le_bytes()[..], &text].concat()
}

//! A GGUF file that a test takes apart, changes and writes again.

use std::path::PathBuf;

use millstream_graph::Model;
use millstream_import::{Checkpoint, Error, Outline};
use tempfile::TempDir;

use crate::fixtures::published;

const ALIGNMENT: usize = 32;
const TEXT: u32 = 8;
const LIST: u32 = 9;

/// A key's type and bytes.
#[derive(Clone)]
pub struct Value(pub u32, pub Vec<u8>);

impl From<u32> for Value {
    fn from(number: u32) -> Self {
        Self(4, number.to_le_bytes().into())
    }
}

impl From<f32> for Value {
    fn from(number: f32) -> Self {
        Self(6, number.to_le_bytes().into())
    }
}

impl From<bool> for Value {
    fn from(on: bool) -> Self {
        Self(7, vec![on.into()])
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self(TEXT, [&text.len().to_le_bytes(), text.as_bytes()].concat())
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(entries: Vec<T>) -> Self {
        let entries = Vec::from_iter(entries.into_iter().map(T::into));
        let start = [&entries[0].0.to_le_bytes()[..], &entries.len().to_le_bytes()].concat();
        Self(LIST, start.into_iter().chain(entries.into_iter().flat_map(|entry| entry.1)).collect())
    }
}

#[derive(Clone)]
pub struct Tensor {
    pub name: String,
    /// With the fastest axis first.
    pub axes: Vec<usize>,
    pub kind: u32,
    /// With their padding.
    pub bytes: Vec<u8>,
}

pub struct Gguf {
    pub keys: Vec<(String, Value)>,
    pub tensors: Vec<Tensor>,
    folder: TempDir,
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> &'a [u8] {
        self.0.split_off(..count).unwrap()
    }

    fn number(&mut self, bytes: usize) -> usize {
        self.take(bytes).iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte))
    }

    fn text(&mut self) -> String {
        let len = self.number(8);
        String::from_utf8(self.take(len).into()).unwrap()
    }

    fn skip(&mut self, kind: u32) {
        match kind {
            TEXT => drop(self.text()),
            LIST => {
                let (kind, len) = (self.number(4), self.number(8));
                (0..len).for_each(|_| self.skip(kind as u32));
            }
            _ => drop(self.take([1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8][kind as usize])),
        }
    }
}

impl Gguf {
    /// A file in `tests/checkpoints`, without its extension.
    pub fn of(name: &str) -> Self {
        let file = std::fs::read(published(&format!("{name}.gguf"))).unwrap();
        let mut reader = Reader(&file[8..]);
        let (tensor_count, key_count) = (reader.number(8), reader.number(8));
        let keys = Vec::from_iter((0..key_count).map(|_| {
            let (key, kind, rest) = (reader.text(), reader.number(4) as u32, reader.0);
            reader.skip(kind);
            (key, Value(kind, rest[..rest.len() - reader.0.len()].into()))
        }));
        let listed = Vec::from_iter((0..tensor_count).map(|_| {
            let (name, axes) = (reader.text(), reader.number(4));
            let axes = (0..axes).map(|_| reader.number(8)).collect();
            (Tensor { name, axes, kind: reader.number(4) as u32, bytes: Vec::new() }, reader.number(8))
        }));
        let mut data = &file[(file.len() - reader.0.len()).next_multiple_of(ALIGNMENT)..];
        let filled = |(tensor, start): (Tensor, usize)| Tensor {
            bytes: data.split_off(start..).unwrap().into(),
            ..tensor
        };
        let mut tensors = Vec::from_iter(listed.into_iter().rev().map(filled));
        tensors.reverse();
        Self { keys, tensors, folder: TempDir::new().unwrap() }
    }

    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.keys.retain(|(other, _)| other != key);
        self.keys.push((key.to_owned(), value.into()));
        self
    }

    /// Without a key or a tensor, which it must have.
    #[track_caller]
    pub fn without(mut self, name: &str) -> Self {
        let before = self.keys.len() + self.tensors.len();
        self.keys.retain(|(key, _)| key != name);
        self.tensors.retain(|tensor| tensor.name != name);
        assert_eq!(self.keys.len() + self.tensors.len(), before - 1, "{name}");
        self
    }

    #[track_caller]
    pub fn change(mut self, name: &str, change: impl FnOnce(&mut Tensor)) -> Self {
        change(self.tensors.iter_mut().find(|tensor| tensor.name == name).unwrap());
        self
    }

    /// With a tensor under another name too.
    #[track_caller]
    pub fn copy(mut self, name: &str, other: &str) -> Self {
        let tensor = self.tensors.iter().find(|tensor| tensor.name == name).unwrap().clone();
        self.tensors.push(Tensor { name: other.to_owned(), ..tensor });
        self
    }

    /// The texts of a key that lists some.
    pub fn texts(&self, key: &str) -> Vec<String> {
        let (_, Value(_, bytes)) = self.keys.iter().find(|(other, _)| other == key).unwrap();
        let mut reader = Reader(&bytes[4..]);
        (0..reader.number(8)).map(|_| reader.text()).collect()
    }

    pub fn header(&self) -> Vec<u8> {
        let text = |text: &str| Value::from(text).1;
        let mut header =
            [&b"GGUF\x03\0\0\0"[..], &self.tensors.len().to_le_bytes(), &self.keys.len().to_le_bytes()]
                .concat();
        for (key, Value(kind, bytes)) in &self.keys {
            header.extend([&text(key), &kind.to_le_bytes()[..], bytes].concat());
        }
        let mut offset = 0usize;
        for Tensor { name, axes, kind, bytes } in &self.tensors {
            let sizes = Vec::from_iter(axes.iter().flat_map(|size| size.to_le_bytes()));
            let rank = (axes.len() as u32).to_le_bytes();
            header.extend(
                [&text(name), &rank[..], &sizes, &kind.to_le_bytes(), &offset.to_le_bytes()].concat(),
            );
            offset += bytes.len();
        }
        header
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut file = self.header();
        file.resize(file.len().next_multiple_of(ALIGNMENT), 0);
        file.extend(self.tensors.iter().flat_map(|tensor| &tensor.bytes));
        file
    }

    /// Writes any bytes as a file in its folder.
    pub fn write_as(&self, name: &str, bytes: &[u8]) -> PathBuf {
        let path = self.folder.path().join(name);
        // A checkpoint may still have the old one mapped.
        let _ = std::fs::remove_file(&path);
        std::fs::write(&path, bytes).unwrap();
        path
    }

    pub fn open(&self) -> Result<Checkpoint, Error> {
        Checkpoint::open(self.write_as("model.gguf", &self.bytes()))
    }

    pub fn model(&self) -> Result<Model, Error> {
        self.open()?.model()
    }

    /// From the header alone.
    pub fn outline(&self) -> Result<Model, Error> {
        Outline::open(self.write_as("model.gguf", &self.header()))?.model()
    }
}

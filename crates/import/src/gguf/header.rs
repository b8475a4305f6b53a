//! The header of a GGUF file: typed keys, then a list of tensors. Lists stay in the file until they are walked, so parsing
//! takes little more memory than the names.

use std::collections::BTreeMap;
use std::ops::Range;

use millstream_io::limits::in_units;

use super::blocks::BlockType;
use crate::limits;

pub(super) const MAGIC: &[u8; 4] = b"GGUF";
const ALIGNMENT: &str = "general.alignment";
const DEFAULT_ALIGNMENT: usize = 32;
const MOST_AXES: usize = 4;
const MOST_NESTING: usize = 8;

/// Why a file is no sound GGUF file. Each message ends with the remedy.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(
        "is not a GGUF file, since it does not begin with those letters; delete it and download it again"
    )]
    Magic,
    #[error("is a big-endian GGUF file; turn it with `gguf-convert-endian`")]
    BigEndian,
    #[error("has GGUF version {0}, and only 2 and 3 are read; convert the model again")]
    Version(u32),
    #[error("is truncated or damaged: its {0} bytes end within the header; delete it and download it again")]
    Cut(usize),
    #[error(
        "is damaged, or its header is over the limit of {}; delete it and download it again",
        in_units(limits::GGUF_HEADER_BYTES)
    )]
    TooLong,
    #[error(
        "is damaged, or has more than the limit of {} keys or tensors; delete it and download it again",
        limits::GGUF_ENTRIES
    )]
    TooMany,
    #[error("has a damaged header: {0:.400}; delete it and download it again")]
    Damaged(String),
    #[error(
        "is truncated: its header lists {listed} bytes, and it has {found}; delete it and download it again"
    )]
    CutInData { listed: usize, found: usize },
    #[error(
        "is too long: its header lists {listed} bytes, and it has {found}; delete it and download it again"
    )]
    Trailing { listed: usize, found: usize },
    #[error(
        "tensor `{tensor:.200}` has type {id}, which Millstream does not know; choose another quantization"
    )]
    UnknownType { tensor: String, id: u32 },
}

type Parsed<T> = Result<T, Fault>;

#[derive(Clone, Copy, Debug)]
pub(super) enum Value<'a> {
    Integer(i128),
    Float(f64),
    Switch(bool),
    /// The format asks for UTF-8, which is checked where a text is used.
    Text(&'a [u8]),
    List(List<'a>),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct List<'a> {
    pub len: usize,
    kind: u32,
    bytes: &'a [u8],
}

impl<'a> List<'a> {
    pub fn iter(self) -> impl Iterator<Item = Value<'a>> {
        let mut reader = Reader { bytes: self.bytes, at: 0 };
        (0..self.len).map_while(move |_| reader.value(self.kind, "", 0).ok())
    }
}

pub(super) struct TensorInfo {
    pub name: String,
    /// With the slowest axis first, which is the file's last.
    pub shape: Vec<usize>,
    pub kind: &'static BlockType,
    /// Where it lies in the file, if that is whole.
    pub bytes: Range<usize>,
}

pub(super) struct Header<'a> {
    pub keys: BTreeMap<String, Value<'a>>,
    /// In the order of their bytes, which follow each other.
    pub tensors: Vec<TensorInfo>,
    /// Its own bytes.
    pub len: usize,
    /// The whole file's bytes, without and with the padding at its end.
    file_len: Range<usize>,
}

impl<'a> Header<'a> {
    /// Parses the header out of a file's first bytes.
    pub fn parse(bytes: &'a [u8]) -> Parsed<Self> {
        if !bytes.iter().zip(MAGIC).all(|(found, expected)| found == expected) {
            return Err(Fault::Magic);
        }
        let mut reader = Reader { bytes, at: MAGIC.len() };
        match u32::from_le_bytes(reader.array()?) {
            2 | 3 => {}
            version if matches!(version.swap_bytes(), 2 | 3) => return Err(Fault::BigEndian),
            version => return Err(Fault::Version(version)),
        }
        let (tensor_count, key_count) = (reader.size()?, reader.size()?);
        if tensor_count.max(key_count) > limits::GGUF_ENTRIES {
            return Err(Fault::TooMany);
        }
        let mut keys = BTreeMap::new();
        for _ in 0..key_count {
            let (key, kind) = (reader.name()?, u32::from_le_bytes(reader.array()?));
            if keys.insert(key.clone(), reader.value(kind, &key, 0)?).is_some() {
                return Err(Fault::Damaged(format!("`{key:.200}` is given twice")));
            }
        }
        let mut tensors = (0..tensor_count).map(|_| reader.tensor()).collect::<Parsed<Vec<_>>>()?;
        let file_len = place(&mut tensors, reader.at, alignment(&keys)?)?;
        Ok(Self { keys, tensors, len: reader.at, file_len })
    }

    /// Whether a file of so many bytes has all its tensors, and nothing else.
    pub fn check_len(&self, found: usize) -> Parsed<()> {
        match self.file_len {
            Range { start: listed, .. } if found < listed => Err(Fault::CutInData { listed, found }),
            Range { end: listed, .. } if found > listed => Err(Fault::Trailing { listed, found }),
            _ => Ok(()),
        }
    }
}

fn alignment(keys: &BTreeMap<String, Value>) -> Parsed<usize> {
    match keys.get(ALIGNMENT) {
        None => Ok(DEFAULT_ALIGNMENT),
        Some(&Value::Integer(bytes @ 1..=0x4000_0000)) => Ok(bytes as usize),
        Some(_) => Err(Fault::Damaged(format!("`{ALIGNMENT}` is no number of bytes"))),
    }
}

/// Makes the tensors' ranges count from the start of the file. As llama.cpp asks, each must begin where the one before ends.
fn place(tensors: &mut [TensorInfo], header_len: usize, alignment: usize) -> Parsed<Range<usize>> {
    tensors.sort_by_key(|tensor| tensor.bytes.start);
    let start = header_len.next_multiple_of(alignment);
    let (mut end, mut next) = (header_len, 0);
    for TensorInfo { name, bytes, .. } in tensors {
        if bytes.start != next {
            let found = bytes.start;
            return Err(Fault::Damaged(format!(
                "tensor `{name:.200}` begins at byte {found} of the data, but those before it end at {next}"
            )));
        }
        next += bytes.len().next_multiple_of(alignment);
        *bytes = start + bytes.start..start + bytes.end;
        end = bytes.end;
    }
    Ok(end..start + next)
}

struct Reader<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Parsed<&'a [u8]> {
        let end = self.at.saturating_add(count);
        if end as u64 > limits::GGUF_HEADER_BYTES {
            return Err(Fault::TooLong);
        }
        let taken = self.bytes.get(self.at..end).ok_or(Fault::Cut(self.bytes.len()))?;
        self.at = end;
        Ok(taken)
    }

    fn array<const N: usize>(&mut self) -> Parsed<[u8; N]> {
        let bytes = self.take(N)?;
        Ok(std::array::from_fn(|index| bytes[index]))
    }

    fn size(&mut self) -> Parsed<usize> {
        Ok(u64::from_le_bytes(self.array()?).try_into().unwrap_or(usize::MAX))
    }

    fn text(&mut self) -> Parsed<&'a [u8]> {
        let len = self.size()?;
        self.take(len)
    }

    fn name(&mut self) -> Parsed<String> {
        let at = self.at;
        String::from_utf8(self.text()?.to_vec())
            .map_err(|_| Fault::Damaged(format!("the name at byte {at} is not UTF-8")))
    }

    fn value(&mut self, kind: u32, key: &str, nesting: usize) -> Parsed<Value<'a>> {
        let damaged = |problem: &str| Fault::Damaged(format!("`{key:.200}` {problem}"));
        Ok(match kind {
            0 => Value::Integer(u8::from_le_bytes(self.array()?).into()),
            1 => Value::Integer(i8::from_le_bytes(self.array()?).into()),
            2 => Value::Integer(u16::from_le_bytes(self.array()?).into()),
            3 => Value::Integer(i16::from_le_bytes(self.array()?).into()),
            4 => Value::Integer(u32::from_le_bytes(self.array()?).into()),
            5 => Value::Integer(i32::from_le_bytes(self.array()?).into()),
            6 => Value::Float(f32::from_le_bytes(self.array()?).into()),
            7 => Value::Switch(self.array()? != [0]),
            8 => Value::Text(self.text()?),
            9 if nesting == MOST_NESTING => {
                return Err(damaged(&format!("nests more than {MOST_NESTING} lists")));
            }
            9 => {
                let (kind, len) = (u32::from_le_bytes(self.array()?), self.size()?);
                if len as u64 > limits::GGUF_HEADER_BYTES {
                    return Err(damaged(&format!("claims {len} entries")));
                }
                let start = self.at;
                (0..len).try_for_each(|_| self.value(kind, key, nesting + 1).map(drop))?;
                Value::List(List { len, kind, bytes: &self.bytes[start..self.at] })
            }
            10 => Value::Integer(u64::from_le_bytes(self.array()?).into()),
            11 => Value::Integer(i64::from_le_bytes(self.array()?).into()),
            12 => Value::Float(f64::from_le_bytes(self.array()?)),
            _ => return Err(damaged(&format!("has the unknown type {kind}"))),
        })
    }

    /// Its range counts from the start of the data.
    fn tensor(&mut self) -> Parsed<TensorInfo> {
        let name = self.name()?;
        let damaged = |problem: String| Fault::Damaged(format!("tensor `{name:.200}` {problem}"));
        let axes = u32::from_le_bytes(self.array()?) as usize;
        if axes > MOST_AXES {
            return Err(damaged(format!("has {axes} axes")));
        }
        let mut shape = (0..axes).map(|_| self.size()).collect::<Parsed<Vec<_>>>()?;
        shape.resize(axes.max(1), 1);
        shape.reverse();
        let (id, offset) = (u32::from_le_bytes(self.array()?), self.size()?);
        let kind = BlockType::with_id(id).ok_or_else(|| Fault::UnknownType { tensor: name.clone(), id })?;

        let elements = shape.iter().fold(1, |product: usize, &size| product.saturating_mul(size));
        if !(1..=limits::PARAMETERS).contains(&(elements as u64)) {
            return Err(damaged(format!("has the impossible shape {shape:?}")));
        }
        if !shape[shape.len() - 1].is_multiple_of(kind.elements) {
            return Err(damaged(format!(
                "has shape {shape:?}, whose rows are not whole blocks of {}",
                kind.name
            )));
        }
        let bytes = offset..offset.saturating_add(elements / kind.elements * kind.bytes);
        Ok(TensorInfo { name, shape, kind, bytes })
    }
}

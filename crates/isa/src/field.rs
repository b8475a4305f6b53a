//! How each kind of operand is encoded, printed, parsed and resolved.

use millstream_io::{float, whole_number};

use crate::MAX_OUTSTANDING;
use crate::assembly::Expected;
use crate::operand::{DramRows, Reg, Rows, Space, Term, Tiles, Unit, VectorSource, Waits};
use crate::table::Choice;

/// The last bit of an instruction. It is the top bit of a suffix that has outgrown its field.
pub(crate) const HIGH_BIT: u32 = 511;

/// An instruction word, filled or read from bit 0 upwards.
#[derive(Default)]
pub(crate) struct Bits {
    pub(crate) words: [u64; 8],
    position: u32,
}

impl Bits {
    pub(crate) fn new(words: [u64; 8]) -> Self {
        Self { words, position: 0 }
    }

    pub(crate) fn put(&mut self, value: u64, width: u32) {
        let (word, shift) = (self.position as usize / 64, self.position % 64);
        let spread = u128::from(value & (u64::MAX >> (64 - width))) << shift;
        self.words[word] |= spread as u64;
        if shift + width > 64 {
            self.words[word + 1] |= (spread >> 64) as u64;
        }
        self.position += width;
    }

    /// Sets the [`HIGH_BIT`] to `bit`.
    pub(crate) fn put_high(&mut self, bit: u64) {
        self.words[HIGH_BIT as usize / 64] |= bit << (HIGH_BIT % 64);
    }

    pub(crate) fn high(&self) -> u64 {
        self.words[HIGH_BIT as usize / 64] >> (HIGH_BIT % 64)
    }

    pub(crate) fn take(&mut self, width: u32) -> u64 {
        let (word, shift) = (self.position as usize / 64, self.position % 64);
        let upper = self.words.get(word + 1).copied().unwrap_or(0);
        self.position += width;
        ((u128::from(upper) << 64 | u128::from(self.words[word])) >> shift) as u64
            & (u64::MAX >> (64 - width))
    }
}

/// Gives the value of a register plus a constant.
pub(crate) trait Evaluate: Fn(Reg, i64) -> i64 {}
impl<F: Fn(Reg, i64) -> i64> Evaluate for F {}

/// An operand type of the instruction table.
pub(crate) trait Field: Copy {
    /// Width in the instruction word.
    const BITS: u32;
    /// How the manual names the type.
    const KIND: &'static str;
    /// For a choice that is written after the mnemonic, its values by code.
    const CHOICES: &'static [Choice] = &[];
    /// Whether it is a choice whose codes go on in the [`HIGH_BIT`].
    const HAS_HIGH_BIT: bool = !Self::CHOICES.is_empty() && (Self::CHOICES.len() - 1) >> Self::BITS > 0;
    /// The value of a field that assembly leaves out, if it may.
    const DEFAULT: Option<Self> = None;

    fn encode(self, bits: &mut Bits);
    fn decode(bits: &mut Bits) -> Option<Self>;
    fn print(self) -> String;
    fn parse(text: &str) -> Result<Self, Expected>;

    /// For a choice, which one it is.
    fn chosen(self) -> Option<&'static Choice> {
        None
    }

    /// Replaces each register by its value.
    fn resolve(self, _evaluate: &impl Evaluate) -> Self {
        self
    }
}

fn parse_signed(text: &str, bits: u32) -> Option<i64> {
    whole_number(text).filter(|value: &i64| matches!(value >> (bits - 1), 0 | -1))
}

impl Field for u32 {
    const BITS: u32 = 32;
    const KIND: &'static str = "number";

    fn encode(self, bits: &mut Bits) {
        bits.put(self.into(), 32);
    }

    fn decode(bits: &mut Bits) -> Option<Self> {
        Some(bits.take(32) as u32)
    }

    fn print(self) -> String {
        self.to_string()
    }

    fn parse(text: &str) -> Result<Self, Expected> {
        whole_number(text).ok_or_else(|| Expected(format!("a whole number from 0 to {}", u32::MAX)))
    }
}

impl Field for Reg {
    const BITS: u32 = 5;
    const KIND: &'static str = "register";

    fn encode(self, bits: &mut Bits) {
        bits.put(self.number() as u64, Self::BITS);
    }

    fn decode(bits: &mut Bits) -> Option<Self> {
        Self::new(bits.take(Self::BITS) as usize)
    }

    fn print(self) -> String {
        format!("r{}", self.number())
    }

    fn parse(text: &str) -> Result<Self, Expected> {
        text.strip_prefix('r')
            .and_then(|number| Self::new(number.parse().ok()?))
            .ok_or_else(|| Expected("a register from r0 to r31".to_owned()))
    }
}

impl<const WIDTH: u32> Field for Term<WIDTH> {
    const BITS: u32 = Reg::BITS + WIDTH;
    const KIND: &'static str = if WIDTH == 64 { "term64" } else { "term32" };

    fn encode(self, bits: &mut Bits) {
        self.reg.encode(bits);
        bits.put(self.offset as u64, WIDTH);
    }

    fn decode(bits: &mut Bits) -> Option<Self> {
        let reg = Reg::decode(bits)?;
        Some(Self { reg, offset: (bits.take(WIDTH) << (64 - WIDTH)) as i64 >> (64 - WIDTH) })
    }

    fn print(self) -> String {
        match (self.reg, self.offset) {
            (Reg::ZERO, offset) => offset.to_string(),
            (reg, 0) => reg.print(),
            (reg, offset) => format!("{}{offset:+}", reg.print()),
        }
    }

    fn parse(text: &str) -> Result<Self, Expected> {
        let term = if text.starts_with('r') {
            let (reg, offset) = text.split_at(text.find(['+', '-']).unwrap_or(text.len()));
            let offset = if offset.is_empty() { Some(0) } else { parse_signed(offset, WIDTH) };
            Reg::parse(reg).ok().zip(offset)
        } else {
            parse_signed(text, WIDTH).map(|offset| (Reg::ZERO, offset))
        };
        term.map(|(reg, offset)| Self { reg, offset })
            .ok_or_else(|| Expected(format!("a {WIDTH}-bit signed number, a register, or both as in r3+64")))
    }

    fn resolve(self, evaluate: &impl Evaluate) -> Self {
        Self::constant(evaluate(self.reg, self.offset))
    }
}

fn print_strided<const WIDTH: u32>(prefix: &str, address: Term<WIDTH>, stride: u32) -> String {
    match stride {
        0 => format!("{prefix}[{}]", address.print()),
        _ => format!("{prefix}[{}:{stride}]", address.print()),
    }
}

fn parse_strided<const WIDTH: u32>(prefix: &str, text: &str) -> Result<(Term<WIDTH>, u32), Expected> {
    let inner = text
        .strip_prefix(prefix)
        .and_then(|rest| rest.strip_prefix('[')?.strip_suffix(']'))
        .ok_or_else(|| Expected(format!("{prefix}[address] or {prefix}[address:stride]")))?;
    let (address, stride) = inner.split_once(':').unwrap_or((inner, "0"));
    Ok((Term::parse(address)?, u32::parse(stride)?))
}

macro_rules! strided_field {
    ($name:ident, $width:literal, $kind:literal, $prefix:literal) => {
        impl Field for $name {
            const BITS: u32 = Term::<$width>::BITS + 32;
            const KIND: &'static str = $kind;

            fn encode(self, bits: &mut Bits) {
                self.address.encode(bits);
                self.stride.encode(bits);
            }

            fn decode(bits: &mut Bits) -> Option<Self> {
                Some(Self { address: Term::decode(bits)?, stride: u32::decode(bits)? })
            }

            fn print(self) -> String {
                print_strided($prefix, self.address, self.stride)
            }

            fn parse(text: &str) -> Result<Self, Expected> {
                parse_strided($prefix, text).map(|(address, stride)| Self { address, stride })
            }

            fn resolve(self, evaluate: &impl Evaluate) -> Self {
                Self { address: self.address.resolve(evaluate), ..self }
            }
        }
    };
}
strided_field!(Rows, 32, "rows", "");
strided_field!(DramRows, 64, "dram rows", "dram");

impl Field for Tiles {
    const BITS: u32 = 1 + DramRows::BITS;
    const KIND: &'static str = "tiles";

    fn encode(self, bits: &mut Bits) {
        bits.put(self.space as u64, 1);
        DramRows { address: self.address, stride: self.stride }.encode(bits);
    }

    fn decode(bits: &mut Bits) -> Option<Self> {
        let space = [Space::Dram, Space::Scratchpad][bits.take(1) as usize];
        DramRows::decode(bits).map(|DramRows { address, stride }| Self { space, address, stride })
    }

    fn print(self) -> String {
        print_strided(if self.space == Space::Dram { "dram" } else { "" }, self.address, self.stride)
    }

    fn parse(text: &str) -> Result<Self, Expected> {
        let (space, prefix) =
            if text.starts_with('[') { (Space::Scratchpad, "") } else { (Space::Dram, "dram") };
        parse_strided(prefix, text).map(|(address, stride)| Self { space, address, stride })
    }

    fn resolve(self, evaluate: &impl Evaluate) -> Self {
        Self { address: self.address.resolve(evaluate), ..self }
    }
}

impl Field for VectorSource {
    const BITS: u32 = 2 + Rows::BITS;
    const KIND: &'static str = "source";

    fn encode(self, bits: &mut Bits) {
        let (mode, rows) = match self {
            Self::Full(rows) => (0, rows),
            Self::Column(rows) => (1, rows),
            Self::Constant(value) => (2, Rows { address: Term::constant(0), stride: value }),
        };
        bits.put(mode, 2);
        rows.encode(bits);
    }

    fn decode(bits: &mut Bits) -> Option<Self> {
        match (bits.take(2), Rows::decode(bits)?) {
            (0, rows) => Some(Self::Full(rows)),
            (1, rows) => Some(Self::Column(rows)),
            (2, rows) => Some(Self::Constant(rows.stride)),
            _ => None,
        }
    }

    fn print(self) -> String {
        match self {
            Self::Full(rows) => rows.print(),
            Self::Column(rows) => print_strided("col", rows.address, rows.stride),
            Self::Constant(bits) if f32::from_bits(bits).is_nan() => format!("{bits:#010x}"),
            Self::Constant(bits) => format!("{:?}", f32::from_bits(bits)),
        }
    }

    fn parse(text: &str) -> Result<Self, Expected> {
        if text.starts_with('[') {
            Rows::parse(text).map(Self::Full)
        } else if let Some(rows) = text.strip_prefix("col") {
            Rows::parse(rows).map(Self::Column)
        } else if text.contains("0x") {
            u32::parse(text).map(Self::Constant)
        } else {
            let expected = "[address:stride], col[address:stride], an f32, or its bits in hex";
            float(text).map(Self::from).ok_or_else(|| Expected(expected.to_owned()))
        }
    }

    fn resolve(self, evaluate: &impl Evaluate) -> Self {
        match self {
            Self::Full(rows) => Self::Full(rows.resolve(evaluate)),
            Self::Column(rows) => Self::Column(rows.resolve(evaluate)),
            Self::Constant(_) => self,
        }
    }
}

impl Field for Waits {
    const BITS: u32 = 32;
    const KIND: &'static str = "waits";
    const DEFAULT: Option<Self> = Some(Self::NONE);

    fn encode(self, bits: &mut Bits) {
        for unit in Unit::ALL {
            bits.put(self.slack(unit).map_or(0, |slack| MAX_OUTSTANDING | slack).into(), 8);
        }
    }

    fn decode(bits: &mut Bits) -> Option<Self> {
        let mut waits = Self::NONE;
        for unit in Unit::ALL {
            if let Some(slack) = (bits.take(8) as u8).checked_sub(MAX_OUTSTANDING) {
                waits.tighten(unit, slack);
            }
        }
        Some(waits)
    }

    fn print(self) -> String {
        self.iter().map(|(unit, slack)| format!("{}:{slack}", unit.name())).collect::<Vec<_>>().join(",")
    }

    fn parse(text: &str) -> Result<Self, Expected> {
        let mut waits = Self::NONE;
        for part in text.split(',') {
            let (name, slack) = part.split_once(':').unwrap_or((part, "0"));
            let unit = Unit::ALL.into_iter().find(|unit| unit.name() == name);
            let slack = whole_number(slack).filter(|&slack| slack < MAX_OUTSTANDING);
            let (unit, slack) = unit.zip(slack).ok_or_else(|| {
                Expected(format!("load, matrix, vector or store with a slack below {MAX_OUTSTANDING}, as in load:2,vector:0"))
            })?;
            waits.tighten(unit, slack);
        }
        Ok(waits)
    }
}

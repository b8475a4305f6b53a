//! The macros that derive everything mechanical from the instruction table.

use crate::assembly::SyntaxError;
use crate::field::Field;
use crate::operand::Unit;

/// One row of the instruction table, as data.
pub(crate) struct Spec {
    pub(crate) opcode: u8,
    pub(crate) mnemonic: &'static str,
    pub(crate) unit: Option<Unit>,
    /// The first version of the ISA that has it.
    pub(crate) since: u32,
    pub(crate) doc: &'static [&'static str],
    pub(crate) fields: &'static [FieldSpec],
}

/// One operand of a [`Spec`], in encoding order.
pub(crate) struct FieldSpec {
    pub(crate) name: &'static str,
    pub(crate) kind: &'static str,
    pub(crate) bits: u32,
    pub(crate) has_high_bit: bool,
    pub(crate) choices: &'static [Choice],
    pub(crate) doc: &'static [&'static str],
}

/// One value of an operand that is written as a suffix.
pub(crate) struct Choice {
    pub(crate) name: &'static str,
    pub(crate) meaning: &'static str,
    /// The first version of the ISA that has it.
    pub(crate) since: u32,
}

/// The words of one line of assembly that no field has claimed yet.
pub(crate) struct Words<'a> {
    pub(crate) suffixes: std::str::Split<'a, char>,
    pub(crate) named: Vec<(&'a str, &'a str)>,
}

impl Words<'_> {
    pub(crate) fn claim<F: Field>(&mut self, operand: &'static str) -> Result<F, SyntaxError> {
        if !F::CHOICES.is_empty() {
            let suffix = self.suffixes.next().unwrap_or_default();
            return F::parse(suffix).map_err(|expected| SyntaxError::BadSuffix { operand, expected });
        }
        let Some(found) = self.named.iter().position(|(name, _)| *name == operand) else {
            return F::DEFAULT.ok_or(SyntaxError::MissingOperand { operand, kind: F::KIND });
        };
        let (_, text) = self.named.remove(found);
        F::parse(text).map_err(|expected| SyntaxError::BadOperand {
            operand,
            text: text.to_owned(),
            expected,
        })
    }
}

/// Appends a field to a line of assembly, unless it has its default value.
pub(crate) fn print_field<F: Field + PartialEq>(line: &mut String, name: &str, value: F) {
    if !F::CHOICES.is_empty() {
        line.extend([".", &value.print()]);
    } else if F::DEFAULT != Some(value) {
        line.extend([" ", name, "=", &value.print()]);
    }
}

/// Declares an enum that is written as a suffix of the mnemonic.
macro_rules! choice {
    ($(#[doc = $doc:literal])+ $name:ident: $bits:literal {
        $(#[doc = $meaning:literal] $variant:ident = $text:literal since $since:literal,)+
    }) => {
        $(#[doc = $doc])+
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name {
            $(#[doc = $meaning] $variant,)+
        }

        impl $name {
            /// Every choice, in the order of their codes.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// Its name in assembly.
            pub const fn name(self) -> &'static str {
                <Self as $crate::field::Field>::CHOICES[self as usize].name
            }
        }

        impl $crate::field::Field for $name {
            const BITS: u32 = $bits;
            const KIND: &'static str = "suffix";
            const CHOICES: &'static [$crate::table::Choice] =
                &[$($crate::table::Choice { name: $text, meaning: $meaning, since: $since }),+];

            fn chosen(self) -> Option<&'static $crate::table::Choice> {
                Some(&Self::CHOICES[self as usize])
            }

            fn encode(self, bits: &mut $crate::field::Bits) {
                bits.put(self as u64, $bits);
                bits.put_high(self as u64 >> $bits);
            }

            fn decode(bits: &mut $crate::field::Bits) -> Option<Self> {
                let high = if Self::HAS_HIGH_BIT { bits.high() } else { 0 };
                Self::ALL.get((high << $bits | bits.take($bits)) as usize).copied()
            }

            fn print(self) -> String {
                self.name().to_owned()
            }

            fn parse(text: &str) -> Result<Self, $crate::assembly::Expected> {
                let found = Self::ALL.iter().find(|choice| choice.name() == text);
                found.copied().ok_or_else(|| $crate::assembly::Expected(format!("one of {}", [$($text),+].join(", "))))
            }
        }
    };
}

/// Declares the instructions: a struct for each, the `Op` enum, and their encoding and assembly.
macro_rules! instructions {
    (@unit Sequencer) => { None };
    (@unit $unit:ident) => { Some($crate::operand::Unit::$unit) };
    ($(
        $(#[doc = $doc:literal])+
        $opcode:literal $mnemonic:literal $unit:ident $name:ident since $since:literal {
            $($(#[doc = $field_doc:literal])+ $field:ident: $kind:ty,)*
        }
    )+) => {
        use $crate::field::{Bits, Field};
        use $crate::table::{FieldSpec, Spec, Words, print_field};

        $(
            $(#[doc = $doc])+
            #[derive(Clone, Copy, Debug, PartialEq, Eq)]
            pub struct $name {
                $($(#[doc = $field_doc])+ pub $field: $kind,)*
            }

            impl From<$name> for Op {
                fn from(op: $name) -> Self {
                    Self::$name(op)
                }
            }

            const _: () = assert!(
                $crate::encoding::HEADER_BITS $(+ <$kind as Field>::BITS)* <= $crate::field::HIGH_BIT
            );
        )+

        /// An operation with its operands.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Op {
            $($(#[doc = $doc])+ $name($name),)+
        }

        pub(crate) const SPECS: &[Spec] = &[$(Spec {
            opcode: $opcode,
            mnemonic: $mnemonic,
            unit: instructions!(@unit $unit),
            since: $since,
            doc: &[$($doc),+],
            fields: &[$(FieldSpec {
                name: stringify!($field),
                kind: <$kind as Field>::KIND,
                bits: <$kind as Field>::BITS,
                has_high_bit: <$kind as Field>::HAS_HIGH_BIT,
                choices: <$kind as Field>::CHOICES,
                doc: &[$($field_doc),+],
            }),*],
        }),+];

        impl Op {
            /// Every mnemonic.
            pub const MNEMONICS: &[&str] = &[$($mnemonic),+];

            /// Its name in assembly, without suffixes.
            pub const fn mnemonic(&self) -> &'static str {
                match self {
                    $(Self::$name(_) => $mnemonic,)+
                }
            }

            /// The unit that runs it; `None` for the sequencer.
            pub const fn unit(&self) -> Option<$crate::operand::Unit> {
                match self {
                    $(Self::$name(_) => instructions!(@unit $unit),)+
                }
            }

            /// Replaces each term by the constant that `evaluate` gives for its register and offset.
            #[inline]
            pub fn resolve(&self, evaluate: impl Fn($crate::operand::Reg, i64) -> i64) -> Self {
                match *self {
                    $(Self::$name($name { $($field),* }) => Self::$name($name {
                        $($field: $field.resolve(&evaluate),)*
                    }),)+
                }
            }

            /// The forms that it is made of: its opcode, and each suffix.
            pub fn forms(&self) -> arrayvec::ArrayVec<$crate::Form, 4> {
                let mut forms = arrayvec::ArrayVec::new();
                match *self {
                    $(Self::$name($name { $($field),* }) => {
                        forms.push($crate::Form::opcode($mnemonic, $since));
                        $(forms.extend(
                            $field.chosen().map(|choice| $crate::Form::suffix($mnemonic, stringify!($field), choice)),
                        );)*
                    })+
                }
                forms
            }

            pub(crate) const fn opcode(&self) -> u8 {
                match self {
                    $(Self::$name(_) => $opcode,)+
                }
            }

            pub(crate) fn encode_fields(&self, bits: &mut Bits) {
                match *self {
                    $(Self::$name($name { $($field),* }) => { $($field.encode(bits);)* })+
                }
            }

            pub(crate) fn decode_fields(opcode: u8, bits: &mut Bits) -> Result<Self, $crate::FaultCode> {
                match opcode {
                    $($opcode => Ok(Self::$name($name {
                        $($field: Field::decode(bits).ok_or($crate::FaultCode::BadField)?,)*
                    })),)+
                    _ => Err($crate::FaultCode::BadOpcode),
                }
            }

            pub(crate) fn print(&self) -> String {
                let mut line = self.mnemonic().to_owned();
                match *self {
                    $(Self::$name($name { $($field),* }) => {
                        $(print_field(&mut line, stringify!($field), $field);)*
                    })+
                }
                line
            }

            pub(crate) fn parse(mnemonic: &str, words: &mut Words) -> Result<Self, $crate::assembly::SyntaxError> {
                match mnemonic {
                    $($mnemonic => Ok(Self::$name($name { $($field: words.claim(stringify!($field))?,)* })),)+
                    _ => Err($crate::assembly::SyntaxError::UnknownMnemonic(mnemonic.to_owned())),
                }
            }
        }
    };
}

pub(crate) use choice;
pub(crate) use instructions;

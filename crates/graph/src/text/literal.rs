//! The types that a term can have, each read and written in one place.

use super::syntax::{Atom, Term, Terms, error};
use crate::error::Result;
use crate::param::{Role, Transform};
use crate::value::{Axis, Shape};

pub(crate) trait Literal: Sized {
    /// What an error says was expected.
    fn description() -> String;

    fn read(term: Term) -> Result<Self>;

    /// Text that reads back as exactly this.
    fn write(&self) -> String;
}

/// An enum with a word for each variant. [`keywords!`] implements it.
pub(crate) trait Keyword: Copy {
    const WORDS: &[&str];

    fn word(self) -> &'static str;

    fn from_word(word: &str) -> Option<Self>;
}

macro_rules! keywords {
    ($type:ident { $($variant:ident: $word:literal),* $(,)? }) => {
        impl Keyword for $type {
            const WORDS: &[&str] = &[$($word),*];

            fn word(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }

            fn from_word(word: &str) -> Option<Self> {
                match word {
                    $($word => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

pub(crate) use keywords;

keywords!(Axis { Tokens: "tokens", Positions: "positions", Wanted: "wanted" });
keywords!(Transform { Plain: "plain", OnePlus: "one_plus", NegExp: "neg_exp" });
keywords!(Role {
    Attention: "attention",
    Mla: "mla",
    Recurrent: "recurrent",
    Mlp: "mlp",
    RoutedExpert: "routed_experts",
    SharedExpert: "shared_experts",
    Gate: "gates",
    Head: "head",
    DraftHead: "draft_head",
});

impl<T: Keyword> Literal for T {
    fn description() -> String {
        format!("one of {}", T::WORDS.join(", "))
    }

    fn read(term: Term) -> Result<Self> {
        term.word().and_then(T::from_word).ok_or_else(|| term.expected(Self::description()))
    }

    fn write(&self) -> String {
        self.word().to_owned()
    }
}

/// Rust prints a float with the fewest digits that parse to the same bits.
macro_rules! primitives {
    ($($type:ty: $description:literal),*) => {$(
        impl Literal for $type {
            fn description() -> String {
                $description.to_owned()
            }

            fn read(term: Term) -> Result<Self> {
                term.word().and_then(|word| word.parse().ok()).ok_or_else(|| term.expected($description))
            }

            fn write(&self) -> String {
                format!("{self:?}")
            }
        }
    )*};
}

primitives!(usize: "a whole number", f32: "a number", bool: "`true` or `false`");

impl Literal for String {
    fn description() -> String {
        "a name".to_owned()
    }

    fn read(term: Term) -> Result<Self> {
        match (&term.atom, &term.list) {
            (Atom::Word(word), None) => Ok((*word).to_owned()),
            (Atom::Quoted(text), None) => Ok(text.clone()),
            _ => Err(term.expected(Self::description())),
        }
    }

    fn write(&self) -> String {
        format!("{self:?}")
    }
}

impl<T: Literal> Literal for Vec<T> {
    fn description() -> String {
        "a list in brackets".to_owned()
    }

    fn read(term: Term) -> Result<Self> {
        let Term { atom: Atom::Absent, list: Some(mut list), .. } = term else {
            return Err(term.expected(Self::description()));
        };
        let items = list.rest()?;
        list.finish()?;
        Ok(items)
    }

    fn write(&self) -> String {
        format!("[{}]", Vec::from_iter(self.iter().map(T::write)).join(", "))
    }
}

impl Literal for [usize; 2] {
    fn description() -> String {
        "`[height, width]`".to_owned()
    }

    fn read(term: Term) -> Result<Self> {
        let wrong = term.expected(Self::description());
        Vec::read(term)?.try_into().map_err(|_| wrong)
    }

    fn write(&self) -> String {
        self.to_vec().write()
    }
}

/// A value's type, whose axis may be left out.
#[derive(Clone, Copy)]
pub(super) struct Type {
    pub axis: Option<Axis>,
    pub shape: Shape,
}

impl Literal for Type {
    fn description() -> String {
        "a type such as `[64]` or `tokens[4, 16]`".to_owned()
    }

    fn read(term: Term) -> Result<Self> {
        let Term { line, atom, list } = term;
        let axis = match atom {
            Atom::Absent => None,
            atom if list.is_none() => return Err(Term { line, atom, list }.expected(Self::description())),
            atom => Some(Axis::read(Term { line, atom, list: None })?),
        };
        let shape = match Vec::read(Term { line, atom: Atom::Absent, list })?[..] {
            [width] => Shape::flat(width),
            [heads, width] => Shape { heads, width },
            _ => return Err(error(line, format_args!("expected {}", Self::description()))),
        };
        Ok(Self { axis, shape })
    }

    fn write(&self) -> String {
        let Shape { heads, width } = self.shape;
        let sizes = if heads == 1 { vec![width] } else { vec![heads, width] };
        format!("{}{}", self.axis.map_or("", Axis::word), sizes.write())
    }
}

impl Terms<'_> {
    /// The next term that has no key.
    pub fn next<T: Literal>(&mut self) -> Result<T> {
        T::read(self.next_term(T::description())?)
    }

    /// All the remaining ones.
    pub fn rest<T: Literal>(&mut self) -> Result<Vec<T>> {
        self.positional.drain(..).map(T::read).collect()
    }

    pub fn optional<T: Literal>(&mut self, key: &str) -> Result<Option<T>> {
        self.take(key).map(T::read).transpose()
    }

    pub fn named<T: Literal>(&mut self, key: &str) -> Result<T> {
        let found = self.optional(key)?;
        found.ok_or_else(|| error(self.line, format_args!("expected `{key}=` and {}", T::description())))
    }
}

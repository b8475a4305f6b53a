//! Splits a text into statements, and those into terms, without knowing what any of them mean.

use std::collections::VecDeque;
use std::fmt::Display;

use crate::error::{Error, Result};

/// The deepest that braces and brackets nest: a graph, an expert, a view and its stored shape.
const MAX_DEPTH: usize = 4;
/// The key of the term that follows a colon.
pub(super) const TYPE: &str = ":";

pub(super) enum Atom<'a> {
    Word(&'a str),
    Quoted(String),
    /// Before a list that stands alone.
    Absent,
}

/// An atom, a list in brackets, or the one directly followed by the other.
pub(crate) struct Term<'a> {
    pub(super) line: usize,
    pub(super) atom: Atom<'a>,
    pub(super) list: Option<Terms<'a>>,
}

/// The terms of a statement or of a list. Reading one takes it out, so that those left over can be refused.
pub(super) struct Terms<'a> {
    pub line: usize,
    pub positional: VecDeque<Term<'a>>,
    pub named: Vec<(&'a str, Term<'a>)>,
}

/// One line: `[%result =] verb terms [{ statements }]`.
pub(super) struct Statement<'a> {
    pub result: Option<&'a str>,
    pub verb: &'a str,
    pub terms: Terms<'a>,
    pub block: Option<Vec<Statement<'a>>>,
}

pub(super) fn error(line: usize, problem: impl Display) -> Error {
    Error::Syntax { line, problem: problem.to_string() }
}

impl<'a> Term<'a> {
    /// The word, if the term is no more than that.
    pub(super) fn word(&self) -> Option<&'a str> {
        if let (Atom::Word(word), None) = (&self.atom, &self.list) { Some(word) } else { None }
    }

    pub(super) fn expected(&self, what: impl Display) -> Error {
        let list = if self.list.is_some() { "[…]" } else { "" };
        let found = match &self.atom {
            Atom::Word(word) => format!("{word}{list}"),
            Atom::Quoted(text) => format!("{text:?}{list}"),
            Atom::Absent => list.to_owned(),
        };
        error(self.line, format_args!("expected {what}, found `{found}`"))
    }
}

impl<'a> Terms<'a> {
    pub fn next_term(&mut self, what: impl Display) -> Result<Term<'a>> {
        self.positional.pop_front().ok_or_else(|| error(self.line, format_args!("expected {what}")))
    }

    pub fn take(&mut self, key: &str) -> Option<Term<'a>> {
        let index = self.named.iter().position(|(name, _)| *name == key)?;
        Some(self.named.remove(index).1)
    }

    /// Refuses what has not been read.
    pub fn finish(&self) -> Result<()> {
        match (self.positional.front(), self.named.first()) {
            (Some(term), _) => Err(term.expected("nothing more")),
            (None, Some((key, term))) => {
                Err(error(term.line, format_args!("`{key}` is repeated, or has no meaning here")))
            }
            (None, None) => Ok(()),
        }
    }
}

pub(super) fn statements(text: &str) -> Result<Vec<Statement<'_>>> {
    let mut scanner = Scanner { rest: text, line: 1 };
    let statements = scanner.statements(0)?;
    if scanner.rest.is_empty() { Ok(statements) } else { Err(scanner.expected("a statement")) }
}

struct Scanner<'a> {
    rest: &'a str,
    line: usize,
}

impl<'a> Scanner<'a> {
    fn expected(&self, what: &str) -> Error {
        let found = match self.rest.chars().next() {
            None => "the end of the text".to_owned(),
            Some('\n') => "the end of the line".to_owned(),
            Some(other) => format!("`{other}`"),
        };
        error(self.line, format_args!("expected {what}, found {found}"))
    }

    fn eat(&mut self, symbol: char) -> bool {
        self.rest.strip_prefix(symbol).inspect(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    /// Passes over spaces, commas and a comment, up to the end of the line.
    fn skip_spaces(&mut self) {
        self.take_while(|c| c == ',' || c.is_whitespace() && c != '\n');
        if self.eat('#') {
            self.take_while(|c| c != '\n');
        }
    }

    fn skip_lines(&mut self) {
        self.skip_spaces();
        while self.eat('\n') {
            self.line += 1;
            self.skip_spaces();
        }
    }

    fn word(&mut self) -> &'a str {
        self.take_while(|c| !c.is_whitespace() && !"\"#,:=[]{}".contains(c))
    }

    /// Takes `word =`, if that is next.
    fn key(&mut self) -> Option<&'a str> {
        let start = self.rest;
        let word = self.word();
        self.skip_spaces();
        if !word.is_empty() && self.eat('=') {
            self.skip_spaces();
            return Some(word);
        }
        self.rest = start;
        None
    }

    /// The depth within a brace or a bracket that has just been opened.
    fn deeper(&self, depth: usize) -> Result<usize> {
        if depth < MAX_DEPTH {
            Ok(depth + 1)
        } else {
            Err(error(self.line, "braces and brackets nest too deeply"))
        }
    }

    /// Stops before a closing brace, or at the end.
    fn statements(&mut self, depth: usize) -> Result<Vec<Statement<'a>>> {
        let mut statements = Vec::new();
        self.skip_lines();
        while !self.rest.is_empty() && !self.rest.starts_with('}') {
            statements.push(self.statement(depth)?);
            self.skip_lines();
        }
        Ok(statements)
    }

    fn statement(&mut self, depth: usize) -> Result<Statement<'a>> {
        let result = self.key();
        let verb = self.word();
        if verb.is_empty() {
            return Err(self.expected(if result.is_some() { "an operator" } else { "a statement" }));
        }
        let terms = self.terms(depth, Self::skip_spaces)?;
        let mut block = None;
        if self.eat('{') {
            block = Some(self.statements(self.deeper(depth)?)?);
            if !self.eat('}') {
                return Err(self.expected(&format!("a `}}` for the `{{` of line {}", terms.line)));
            }
        }
        Ok(Statement { result, verb, terms, block })
    }

    /// `skip` passes over what may lie between two terms.
    fn terms(&mut self, depth: usize, skip: fn(&mut Self)) -> Result<Terms<'a>> {
        let mut terms = Terms { line: self.line, positional: VecDeque::new(), named: Vec::new() };
        skip(self);
        while !self.rest.is_empty() && !self.rest.starts_with(['\n', ']', '{', '}']) {
            let key = if self.eat(':') { Some(TYPE) } else { self.key() };
            self.skip_spaces();
            let term = self.term(depth)?;
            match key {
                Some(key) => terms.named.push((key, term)),
                None => terms.positional.push_back(term),
            }
            skip(self);
        }
        Ok(terms)
    }

    fn term(&mut self, depth: usize) -> Result<Term<'a>> {
        let line = self.line;
        let atom = if self.eat('"') {
            Atom::Quoted(self.quoted()?)
        } else {
            Some(self.word()).filter(|word| !word.is_empty()).map_or(Atom::Absent, Atom::Word)
        };
        if !self.eat('[') {
            return match atom {
                Atom::Absent => Err(self.expected("a word, a quoted name or a list")),
                atom => Ok(Term { line, atom, list: None }),
            };
        }
        let list = self.terms(self.deeper(depth)?, Self::skip_lines)?;
        if !self.eat(']') {
            return Err(self.expected(&format!("a `]` for the `[` of line {line}")));
        }
        Ok(Term { line, atom, list: Some(list) })
    }

    /// The rest of a quoted name, which has Rust's escapes.
    fn quoted(&mut self) -> Result<String> {
        let mut text = String::new();
        loop {
            text += self.take_while(|c| !"\"\\\n".contains(c));
            if self.eat('"') {
                return Ok(text);
            }
            if !self.eat('\\') {
                return Err(self.expected("a closing quote"));
            }
            text.push(self.escape().ok_or_else(|| self.expected(r#"an escape such as `\"` or `\u{e9}`"#))?);
        }
    }

    fn escape(&mut self) -> Option<char> {
        const SIMPLE: [(char, char); 7] =
            [('"', '"'), ('\'', '\''), ('\\', '\\'), ('n', '\n'), ('r', '\r'), ('t', '\t'), ('0', '\0')];
        if let Some((_, meant)) = SIMPLE.into_iter().find(|&(written, _)| self.eat(written)) {
            return Some(meant);
        }
        self.rest = self.rest.strip_prefix("u{")?;
        let code = u32::from_str_radix(self.take_while(|c| c.is_ascii_hexdigit()), 16).ok()?;
        char::from_u32(code).filter(|_| self.eat('}'))
    }
}

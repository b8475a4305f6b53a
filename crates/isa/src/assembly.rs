//! Programs as text: one instruction a line, with loop bodies in braces and comments after `#`.

use std::fmt::Write;

use millstream_io::{ErrorKind, Failure};

use crate::table::{Words, print_field};
use crate::{Instruction, MAX_LOOP_DEPTH, Op};

/// The most instructions in a program that is written by hand.
pub const MAX_INSTRUCTIONS: usize = 1 << 18;

/// A line that could not be assembled.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct AssemblyError {
    /// From 1.
    pub line: usize,
    /// What is wrong, and what was expected.
    #[source]
    pub problem: SyntaxError,
}

impl Failure for AssemblyError {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Input
    }
}

/// What is wrong with a line of assembly.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum SyntaxError {
    #[error("`{0:.80}` is no instruction; there are {all}", all = Op::MNEMONICS.join(", "))]
    UnknownMnemonic(String),
    #[error("the mnemonic needs a suffix for `{operand}`: {expected}")]
    BadSuffix { operand: &'static str, expected: Expected },
    #[error("`{mnemonic}` takes no suffix `.{suffix:.80}`")]
    ExtraSuffix { mnemonic: &'static str, suffix: String },
    #[error("`{0:.80}` should be name=value")]
    Unnamed(String),
    #[error("`{operand}={text:.80}` should be {expected}")]
    BadOperand { operand: &'static str, text: String, expected: Expected },
    #[error("`{operand}=` ({kind}) is missing")]
    MissingOperand { operand: &'static str, kind: &'static str },
    #[error("`{name:.80}=` is repeated, or `{mnemonic}` has no such operand")]
    ExtraOperand { mnemonic: &'static str, name: String },
    #[error("only `loop` takes a body in braces")]
    StrayBody,
    #[error("`}}` closes no loop")]
    StrayBrace,
    #[error("this loop has no closing `}}`")]
    UnclosedLoop,
    #[error("the program passes the limit of {MAX_INSTRUCTIONS} instructions; use loops")]
    TooLong,
}

/// What should have been written for an operand.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Expected(pub(crate) String);

impl std::fmt::Display for Instruction {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut line = self.op.print();
        print_field(&mut line, "wait", self.waits);
        formatter.write_str(&line)
    }
}

/// Assembles a program. Letter case and spaces around symbols do not matter.
pub fn assemble(text: &str) -> Result<Vec<Instruction>, AssemblyError> {
    assemble_with_lines(text).map(|(program, _)| program)
}

/// Also gives the line of each instruction, from 1.
pub fn assemble_with_lines(text: &str) -> Result<(Vec<Instruction>, Vec<usize>), AssemblyError> {
    let mut program: Vec<Instruction> = Vec::new();
    let mut lines = Vec::new();
    let mut open_loops: Vec<(usize, usize)> = Vec::new();
    for (line, content) in (1..).zip(text.lines()) {
        let fail = |problem| AssemblyError { line, problem };
        let content = content.split('#').next().unwrap_or_default().trim().to_lowercase();
        if content == "}" {
            let (head, _) = open_loops.pop().ok_or_else(|| fail(SyntaxError::StrayBrace))?;
            let length = (program.len() - head - 1) as u32;
            if let Op::Loop(repeat) = &mut program[head].op {
                repeat.length = length;
            }
        } else if let Some(head) = content.strip_suffix('{') {
            if head.split_whitespace().next() != Some("loop") {
                return Err(fail(SyntaxError::StrayBody));
            }
            open_loops.push((program.len(), line));
            program.push(parse_line(&format!("{head} length=0")).map_err(fail)?);
        } else if !content.is_empty() {
            program.push(parse_line(&content).map_err(fail)?);
        }
        lines.resize(program.len(), line);
        if program.len() > MAX_INSTRUCTIONS {
            return Err(fail(SyntaxError::TooLong));
        }
    }
    match open_loops.pop() {
        Some((_, line)) => Err(AssemblyError { line, problem: SyntaxError::UnclosedLoop }),
        None => Ok((program, lines)),
    }
}

/// Leaves only the spaces that separate operands.
fn tighten(line: &str) -> String {
    const JOINING: [char; 6] = ['=', ':', ',', '+', '-', '['];
    let mut tight = String::new();
    for word in line.split_whitespace() {
        if !tight.ends_with(JOINING) && !word.starts_with(JOINING) && !word.starts_with(']') {
            tight.push(' ');
        }
        tight += word;
    }
    tight
}

fn parse_line(line: &str) -> Result<Instruction, SyntaxError> {
    let line = tighten(line);
    let mut parts = line.split_whitespace();
    let mut suffixes = parts.next().unwrap_or_default().split('.');
    let mnemonic = suffixes.next().unwrap_or_default();
    let named = parts.map(|part| part.split_once('=').ok_or_else(|| SyntaxError::Unnamed(part.to_owned())));
    let mut words = Words { suffixes, named: named.collect::<Result<_, _>>()? };
    let instruction = Instruction { op: Op::parse(mnemonic, &mut words)?, waits: words.claim("wait")? };
    let mnemonic = instruction.op.mnemonic();
    match (words.suffixes.next(), words.named.first()) {
        (Some(suffix), _) => Err(SyntaxError::ExtraSuffix { mnemonic, suffix: suffix.to_owned() }),
        (None, Some(&(name, _))) => Err(SyntaxError::ExtraOperand { mnemonic, name: name.to_owned() }),
        (None, None) => Ok(instruction),
    }
}

/// Writes a program so that it assembles to the same bytes. `heading` may give a comment to put before the
/// instruction with an index.
pub fn disassemble(program: &[Instruction], mut heading: impl FnMut(usize) -> Option<String>) -> String {
    let mut text = String::new();
    let mut ends: Vec<usize> = Vec::new();
    for (index, instruction) in program.iter().enumerate() {
        let indent = "  ".repeat(ends.len());
        for comment in heading(index).iter().flat_map(|comment| comment.lines()) {
            let _ = writeln!(text, "{indent}# {comment}");
        }
        let mut line = instruction.to_string();
        if let Op::Loop(repeat) = instruction.op {
            // A loop that the device would refuse keeps its `length`, since braces could not express it.
            let end = index + 1 + repeat.length as usize;
            if repeat.length > 0
                && end <= *ends.last().unwrap_or(&program.len())
                && ends.len() < MAX_LOOP_DEPTH
            {
                line = line.replace(&format!(" length={}", repeat.length), "") + " {";
                ends.push(end);
            }
        }
        let _ = writeln!(text, "{indent}{line}");
        while ends.pop_if(|end| *end == index + 1).is_some() {
            let _ = writeln!(text, "{}}}", "  ".repeat(ends.len()));
        }
    }
    text
}

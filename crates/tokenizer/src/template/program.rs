//! Compiles a template, and splices in what minijinja has no hook for: our checks of size, and Python's operators.

use minijinja::Error;
use minijinja::machinery::{CodeGenerator, Instruction, Instructions, Token, parse, tokenize};
use minijinja::syntax::SyntaxConfig;

use super::bounds::{CHECK, invalid};
use super::python::{CONCAT, PERCENT};
use crate::limits;

/// Tells the engine to look a filter or a test up by name.
const UNCACHED: u8 = !0;

pub(super) fn compile<'s>(
    name: &'s str,
    source: &'s str,
    syntax: &SyntaxConfig,
) -> Result<Instructions<'s>, Error> {
    check_chains(source, syntax)?;
    let mut generator = CodeGenerator::new(name, source);
    generator.compile_stmt(&parse(source, name, syntax.clone())?);
    let (mut program, _) = generator.finish();
    add_detours(&mut program)?;
    Ok(program)
}

/// The tokens of an expression, which bound the depth of its tree. The items of a list lie side by side, so only the
/// longest counts.
#[derive(Default)]
struct Chain {
    own: usize,
    /// The longest chain within its brackets.
    inner: usize,
    /// The longest of the items before it.
    earlier: usize,
}

impl Chain {
    fn longest(&self) -> usize {
        self.earlier.max(self.own + self.inner)
    }
}

fn check_chains(source: &str, syntax: &SyntaxConfig) -> Result<(), Error> {
    let mut chain = Chain::default();
    let mut outer = Vec::new();
    // The parser reports a bad token, with its line.
    for (token, _) in tokenize(source, false, syntax.clone()).map_while(Result::ok) {
        match token {
            Token::BlockStart | Token::VariableStart => {
                chain = Chain::default();
                outer.clear();
            }
            Token::Comma if !outer.is_empty() => {
                chain = Chain { earlier: chain.longest(), ..Chain::default() }
            }
            Token::BracketOpen | Token::BraceOpen | Token::ParenOpen => {
                outer.push(std::mem::take(&mut chain))
            }
            Token::BracketClose | Token::BraceClose | Token::ParenClose => {
                let inner = chain.longest();
                chain = outer.pop().unwrap_or_default();
                chain.inner = chain.inner.max(inner);
                chain.own += 1;
            }
            _ => chain.own += 1,
        }
        if chain.longest() > limits::TEMPLATE_CHAIN_TOKENS {
            return Err(invalid(format!(
                "an expression chains over {} words and symbols",
                limits::TEMPLATE_CHAIN_TOKENS
            )));
        }
    }
    Ok(())
}

/// Each replacement goes after the program's end, so that no jump target changes.
fn add_detours(program: &mut Instructions) -> Result<(), Error> {
    use Instruction::*;

    let end = program.add(Jump(u32::MAX));
    let mut next = end + 1;
    for index in 0..end {
        let check = ApplyFilter(CHECK, Some(1), UNCACHED);
        let back = Jump(index + 1);
        let Some(original) = program.get(index).cloned() else { continue };
        let detour = match original {
            SetAttr(_) => match program.get(index.wrapping_sub(1)) {
                Some(&Lookup(namespace)) => vec![original, Lookup(namespace), check, DiscardTop, back],
                _ => return Err(invalid("only a namespace's own attributes can be set")),
            },
            StringConcat => vec![CallFunction(CONCAT, Some(2)), check, back],
            Rem => {
                let is_format = [Swap, DupTop, PerformTest("string", Some(1), UNCACHED)];
                let format = [Swap, CallFunction(PERCENT, Some(2)), check, back.clone()];
                let arithmetic = JumpIfFalse(next + (is_format.len() + 1 + format.len()) as u32);
                is_format.into_iter().chain([arithmetic]).chain(format).chain([Swap, Rem, back]).collect()
            }
            BuildList(_) | BuildTuple(_) | BuildMap(_) | Add | Mul | Slice | EndCapture | ApplyFilter(..)
            | CallFunction(..) | CallMethod(..) | CallObject(_) => vec![original, check, back],
            _ => continue,
        };
        let line = program.get_line(index).unwrap_or_default() as u16;
        if let Some(slot) = program.get_mut(index) {
            *slot = Jump(next);
        }
        for instruction in detour {
            next = program.add_with_line(instruction, line) + 1;
        }
    }
    Ok(())
}

//! Keeps a template, which is a stranger's program, within bounded time, memory and stack.
//!
//! minijinja's fuel pays for instructions and new bytes, but not for sharing: `[a, a]` is cheap, and
//! sixty such steps make a value that no memory can print. Nesting and cycles overflow the stack in
//! the same way. So each instruction that can build a value is followed by a check of its full size.

use minijinja::machinery::{CodeGenerator, Instruction, Instructions, Token, parse, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value};

use crate::limits;

/// A filter that no template can name.
const CHECK: &str = "<check>";
/// Tells the engine to look the filter up by name.
const UNCACHED: u8 = !0;
/// What an item of a list or map weighs besides its text.
const ITEM_BYTES: usize = 24;
const ITEMS_PER_FUEL: u64 = 4;

pub(super) fn install(environment: &mut Environment) {
    environment.set_fuel(Some(limits::TEMPLATE_FUEL));
    environment.add_filter(CHECK, check_value);
    environment.add_filter("format", format_filter);
    // Jinja2 has neither, and both can do much work for little fuel.
    environment.remove_filter("chain");
    environment.remove_global("debug");
}

pub(super) fn compile<'s>(
    name: &'s str,
    source: &'s str,
    syntax: &SyntaxConfig,
) -> Result<Instructions<'s>, Error> {
    check_tag_lengths(source, syntax)?;
    let mut generator = CodeGenerator::new(name, source);
    generator.compile_stmt(&parse(source, name, syntax.clone())?);
    let (mut program, _) = generator.finish();
    add_checks(&mut program)?;
    Ok(program)
}

fn check_tag_lengths(source: &str, syntax: &SyntaxConfig) -> Result<(), Error> {
    let mut length = 0;
    // The parser reports a bad token, with its line.
    for (token, _) in tokenize(source, false, syntax.clone()).map_while(Result::ok) {
        length = if matches!(token, Token::BlockStart | Token::VariableStart) { 0 } else { length + 1 };
        if length > limits::TEMPLATE_TAG_TOKENS {
            return Err(invalid(format!("a tag has over {} words and symbols", limits::TEMPLATE_TAG_TOKENS)));
        }
    }
    Ok(())
}

/// Moves each checked instruction to a detour after the program's end, so that no jump target changes.
fn add_checks(program: &mut Instructions) -> Result<(), Error> {
    use Instruction::*;

    let end = program.add(Jump(u32::MAX));
    let mut last = end;
    for index in 0..end {
        let check = ApplyFilter(CHECK, Some(1), UNCACHED);
        let checks = match program.get(index) {
            Some(SetAttr(_)) => match program.get(index.wrapping_sub(1)) {
                Some(&Lookup(namespace)) => vec![Lookup(namespace), check, DiscardTop],
                _ => return Err(invalid("only a namespace's own attributes can be set")),
            },
            Some(
                BuildList(_) | BuildTuple(_) | BuildMap(_) | Add | Mul | StringConcat | Slice | EndCapture
                | ApplyFilter(..) | CallFunction(..) | CallMethod(..) | CallObject(_),
            ) => vec![check],
            _ => continue,
        };
        let line = program.get_line(index).unwrap_or_default() as u16;
        let detour = Jump(last + 1);
        let original = program.get_mut(index).map(|slot| std::mem::replace(slot, detour));
        for instruction in original.into_iter().chain(checks).chain([Jump(index + 1)]) {
            last = program.add_with_line(instruction, line);
        }
    }
    Ok(())
}

fn check_value(state: &State, value: Value) -> Result<Value, Error> {
    // A lazy sequence holds on to its source, so a chain of them would be nesting that cannot be seen.
    let value = match value.kind() {
        ValueKind::Iterable => {
            value.try_iter()?.take(limits::TEMPLATE_VALUE_BYTES / ITEM_BYTES + 1).collect()
        }
        _ => value,
    };
    weigh(state, std::slice::from_ref(&value))?;
    Ok(value)
}

/// The bytes in `values`. Fuel pays for the walk.
fn weigh(state: &State, values: &[Value]) -> Result<usize, Error> {
    let mut weight = Weight::default();
    values.iter().try_for_each(|value| weight.add(value, 0))?;
    state.consume_fuel(weight.items / ITEMS_PER_FUEL)?;
    Ok(weight.bytes)
}

/// The engine bounds this filter's widths, but not one argument that many fields repeat.
fn format_filter(state: &mut State, format: &Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let fields = format.as_str().map_or(0, |format| format.matches('%').count());
    let values: Vec<Value> = arguments.iter().map(|argument| Value::clone(argument)).collect();
    check_size(weigh(state, &values)?.saturating_mul(fields))?;
    minijinja::filters::format(state, format, arguments)
}

/// The size of a value with all that it shares written out.
#[derive(Default)]
struct Weight {
    bytes: usize,
    items: u64,
}

impl Weight {
    fn add(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        self.items += 1;
        self.bytes += ITEM_BYTES + value.as_str().map_or(0, str::len);
        check_size(self.bytes)?;
        let Some(object) = value.as_object() else { return Ok(()) };
        check_depth(depth)?;
        // These change after they are stored, so their weight would not hold. The types are private.
        if depth > 0 && ["::Namespace", "::Loop"].iter().any(|name| object.type_name().ends_with(name)) {
            return Err(invalid("a namespace or a loop cannot be stored inside another value"));
        }
        if value.kind() == ValueKind::Map {
            let mut entries = object.try_iter_pairs().into_iter().flatten();
            entries.try_for_each(|(key, item)| {
                self.add(&key, depth + 1).and_then(|()| self.add(&item, depth + 1))
            })
        } else {
            object.try_iter().into_iter().flatten().try_for_each(|item| self.add(&item, depth + 1))
        }
    }
}

/// Bounds `str.format` before it runs: every field might repeat every argument at the largest width.
pub(super) fn check_format(state: &State, format: &str, arguments: &[Value]) -> Result<(), Error> {
    let fields = format.split('{').skip(1).map(|rest| rest.split_once('}').map_or(rest, |(field, _)| field));
    let numbers = fields.flat_map(|field| field.split(|character: char| !character.is_ascii_digit()));
    let widths =
        numbers.filter(|digits| !digits.is_empty()).map(|digits| digits.parse().unwrap_or(usize::MAX));
    let field_bytes = weigh(state, arguments)?.saturating_add(widths.max().unwrap_or(0));
    check_size(field_bytes.saturating_mul(format.matches('{').count()))
}

pub(super) fn check_size(bytes: usize) -> Result<(), Error> {
    if bytes > limits::TEMPLATE_VALUE_BYTES {
        return Err(invalid(format!(
            "it builds a value over the limit of {} MiB",
            limits::TEMPLATE_VALUE_BYTES >> 20
        )));
    }
    Ok(())
}

pub(super) fn check_depth(depth: usize) -> Result<(), Error> {
    if depth > limits::TEMPLATE_VALUE_DEPTH {
        return Err(invalid(format!("it nests values over {} deep", limits::TEMPLATE_VALUE_DEPTH)));
    }
    Ok(())
}

pub(super) fn invalid(problem: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, problem.into())
}

//! Keeps a template, which is a stranger's program, within bounded time, memory and stack.
//!
//! minijinja's fuel pays for instructions and new bytes, but not for sharing: `[a, a]` is cheap, and
//! sixty such steps make a value that no memory can print. Nesting and cycles overflow the stack in
//! the same way. So each instruction that can build a value is followed by a check of its full size.

use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, State, Value};

use crate::limits;

/// A filter that no template can name.
pub(super) const CHECK: &str = "<check>";
/// What an item of a list or map weighs besides its text.
pub(super) const ITEM_BYTES: usize = 24;
const ITEMS_PER_FUEL: u64 = 4;

pub(super) fn install(environment: &mut Environment) {
    environment.set_fuel(Some(limits::TEMPLATE_FUEL));
    environment.add_filter(CHECK, check_value);
    // Jinja2 has neither, and both can do much work for little fuel.
    environment.remove_filter("chain");
    environment.remove_global("debug");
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
pub(super) fn weigh(state: &State, values: &[Value]) -> Result<usize, Error> {
    weigh_at(state, values, 0)
}

/// The same for values that are about to be stored in an object which the walk cannot enter.
pub(super) fn weigh_items(state: &State, values: &[Value]) -> Result<usize, Error> {
    weigh_at(state, values, 1)
}

fn weigh_at(state: &State, values: &[Value], depth: usize) -> Result<usize, Error> {
    let mut weight = Weight::default();
    values.iter().try_for_each(|value| weight.add(value, depth))?;
    state.consume_fuel(weight.items / ITEMS_PER_FUEL)?;
    Ok(weight.bytes)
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
        // These change after they are stored, or hide what they hold, so their weight would not count. The types are private.
        if depth > 0
            && ["::Namespace", "::Loop", "::Cycler"].iter().any(|name| object.type_name().ends_with(name))
        {
            return Err(invalid("a namespace, a loop or a cycler cannot be stored inside another value"));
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

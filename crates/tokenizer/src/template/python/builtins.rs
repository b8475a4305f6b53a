//! Jinja2's filters and functions, where minijinja's take other arguments or give other text.

use minijinja::value::{Kwargs, Rest, StringInput, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, State, Value, filters, functions};
use minijinja_contrib as contrib;

use super::methods::{bind, is_space, pad};
use super::text::{repr, to_str};
use crate::template::bounds::{check_size, weigh, weigh_items};

const NO_OPTIONS: [(&str, Value); 0] = [];

pub(super) fn install(environment: &mut Environment) {
    environment.add_filter("string", as_string);
    environment.add_filter("trim", trim);
    environment.add_filter("safe", |value: &Value| Value::from_safe_string(to_str(value).into_owned()));
    environment.add_filter("lower", |value: &Value| to_str(value).to_lowercase());
    environment.add_filter("upper", |value: &Value| to_str(value).to_uppercase());
    environment.add_filter("format", |state: &mut State, pattern: &Value, arguments: Rest<ValueOrKwargs>| {
        printf(state, pattern, arguments.into_values())
    });
    environment.add_filter("join", join);
    environment
        .add_filter("center", |text: &str, width: Option<i64>| pad(text, "center", width.unwrap_or(80), ' '));
    environment.add_filter("truncate", truncate);
    environment.add_filter("indent", indent);
    environment.add_filter("float", float);
    environment.add_filter("int", int);
    for name in ["default", "d"] {
        environment.add_filter(name, default);
    }
    for name in ["escape", "e"] {
        environment.add_filter(name, escape);
    }
    environment.add_filter("filesizeformat", contrib::filters::filesizeformat);
    environment.add_filter("striptags", contrib::filters::striptags);
    environment.add_filter("wordcount", contrib::filters::wordcount);

    environment.add_function("dict", dict);
    environment.add_function("joiner", |separator: Option<String>| {
        contrib::globals::joiner(separator.map(Value::from))
    });
    environment.add_function("cycler", |state: &State, items: Rest<Value>| {
        weigh_items(state, &items)?;
        contrib::globals::cycler(items.0)
    });

    // minijinja's own tests differ from Python's: they find none iterable, and a string no sequence.
    environment.add_test("iterable", is_collection);
    environment.add_test("sequence", is_collection);
}

fn is_collection(value: &Value) -> bool {
    use ValueKind::*;
    matches!(value.kind(), Undefined | String | Seq | Map | Iterable)
}

fn as_string(value: &Value) -> Value {
    if value.as_str().is_some() { value.clone() } else { to_str(value).into_owned().into() }
}

fn trim(value: &Value, characters: Option<&str>) -> String {
    to_str(value)
        .trim_matches(|letter| characters.map_or(is_space(letter), |set| set.contains(letter)))
        .to_owned()
}

/// Python's `pattern % arguments`. The engine bounds the widths, but not one argument that many fields repeat.
pub(super) fn printf(state: &mut State, pattern: &Value, mut arguments: Vec<Value>) -> Result<Value, Error> {
    let mut pattern = to_str(pattern).into_owned();
    check_size(weigh(state, &arguments)?.saturating_mul(pattern.matches('%').count()))?;
    if !pattern.contains("%(") {
        let mut scanned = 0;
        for argument in &mut arguments {
            let Some(letter) = next_conversion(&pattern, scanned) else { break };
            scanned = letter + 1;
            match &pattern[letter..scanned] {
                "s" => *argument = as_string(argument),
                "r" => {
                    *argument = repr(argument).into();
                    pattern.replace_range(letter..scanned, "s");
                }
                _ => {}
            }
        }
    }
    filters::format(state, &pattern.into(), Rest(arguments.into_iter().map(Into::into).collect()))
}

/// The place of the letter that ends the next field.
fn next_conversion(pattern: &str, mut from: usize) -> Option<usize> {
    loop {
        from += pattern[from..].find('%')? + 1;
        from += pattern[from..].find(|letter: char| letter == '%' || letter.is_ascii_alphabetic())?;
        if !pattern[from..].starts_with('%') {
            return Some(from);
        }
        from += 1;
    }
}

fn join(state: &mut State, items: &Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let [joiner, attribute] = bind(&arguments.into_values(), ["d", "attribute"])?;
    let items = match attribute {
        Some(name) => {
            let by_attribute = Kwargs::from_iter([("attribute", name)]);
            state.apply_filter("map", &[items.clone(), by_attribute.into()])?
        }
        None => items.clone(),
    };
    let texts = items.try_iter()?.map(|item| as_string(&item)).collect();
    let joiner = as_string(&joiner.unwrap_or_default());
    filters::join(state, &texts, Some(StringInput::new(state, &joiner)?), None, Kwargs::from_iter(NO_OPTIONS))
}

/// The contrib crate takes these options by name only.
fn truncate(state: &mut State, text: &Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let names = ["length", "killwords", "end", "leeway"];
    let values = bind(&arguments.into_values(), names)?;
    let given = names.into_iter().zip(values).filter_map(|(name, value)| Some((name, value?)));
    contrib::filters::truncate(state, text, given.collect())
}

fn indent(text: &Value, arguments: Rest<ValueOrKwargs>) -> Result<String, Error> {
    let [width, first, blank] = bind(&arguments.into_values(), ["width", "first", "blank"])?;
    let margin = match width {
        Some(text) if text.as_str().is_some() => text.to_string(),
        width => pad("", "ljust", width.map_or(Ok(4), i64::try_from)?, ' ')?,
    };
    let [first, blank] = [first, blank].map(|switch| switch.is_some_and(|switch| switch.is_true()));
    let mut indented = String::new();
    for (index, line) in format!("{}\n", to_str(text)).lines().enumerate() {
        let has_margin = if index == 0 { first } else { blank || !line.is_empty() };
        indented.extend([if index == 0 { "" } else { "\n" }, if has_margin { &margin } else { "" }, line]);
        check_size(indented.len())?;
    }
    Ok(indented)
}

fn float(state: &State, value: &Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let [default] = bind(&arguments.into_values(), ["default"])?;
    filters::float(state, value, Some(default.unwrap_or(Value::from(0.0))), Kwargs::from_iter(NO_OPTIONS))
}

fn int(state: &State, value: &Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let [default, base] = bind(&arguments.into_values(), ["default", "base"])?;
    let base = base.map(u32::try_from).transpose()?;
    filters::int(state, value, Some(default.unwrap_or(Value::from(0))), base, Kwargs::from_iter(NO_OPTIONS))
}

fn default(value: &Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let arguments = arguments.into_values();
    let [named, replaces_false] = bind(&arguments, ["default_value", "boolean"])?;
    if !value.is_undefined() && (value.is_true() || !replaces_false.is_some_and(|switch| switch.is_true())) {
        return Ok(value.clone());
    }
    // Here none is a value like any other.
    let positional = arguments.into_iter().next().filter(|first| !first.is_kwargs());
    Ok(positional.or(named).unwrap_or_else(|| "".into()))
}

fn escape(value: &Value) -> Value {
    if value.is_safe() {
        return value.clone();
    }
    let entities = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&#34;"), ("'", "&#39;")];
    let text = to_str(value).into_owned();
    Value::from_safe_string(entities.iter().fold(text, |text, (symbol, entity)| text.replace(symbol, entity)))
}

/// Also takes a list of pairs.
fn dict(entries: Option<Value>, more: Kwargs) -> Result<Value, Error> {
    let Some(pairs) = entries.as_ref().filter(|entries| entries.kind() == ValueKind::Seq) else {
        return functions::dict(entries, more);
    };
    let entry = |pair: Value| Ok((pair.get_item_by_index(0)?, pair.get_item_by_index(1)?));
    let entries = pairs.try_iter()?.map(entry).collect::<Result<Vec<_>, Error>>()?;
    functions::dict(Some(Value::from_pairs(entries)), more)
}

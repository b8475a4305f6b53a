//! The methods of Python's strings, lists and dicts that the contrib crate lacks, or has without their options.

use minijinja::value::{Kwargs, Tuple, ValueKind, from_args};
use minijinja::{Error, State, Value};
use minijinja_contrib::pycompat::unknown_method_callback;

use super::text::repr;
use crate::template::bounds::{ITEM_BYTES, check_format, check_size, invalid};

pub(super) fn call(
    state: &mut State,
    value: &Value,
    method: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    match (value.as_str(), value.kind(), method) {
        (Some(text), ..) => of_string(state, value, text, method, arguments),
        (_, ValueKind::Seq | ValueKind::Map, "copy") => from_args::<()>(arguments).map(|()| value.clone()),
        (_, ValueKind::Seq, "index") => {
            let (wanted,): (&Value,) = from_args(arguments)?;
            let index = value.try_iter()?.position(|item| item == *wanted);
            state.consume_fuel(index.unwrap_or_default() as u64)?;
            index.map(Value::from).ok_or_else(|| invalid("index was given a value that is not in the list"))
        }
        _ => unknown_method_callback(state, value, method, arguments),
    }
}

fn of_string(
    state: &mut State,
    value: &Value,
    text: &str,
    method: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    let one_string = || from_args::<(&str,)>(arguments).map(|(argument,)| argument);
    Ok(match method {
        "removeprefix" => text.strip_prefix(one_string()?).unwrap_or(text).into(),
        "removesuffix" => text.strip_suffix(one_string()?).unwrap_or(text).into(),
        "partition" | "rpartition" => partition(text, one_string()?, method == "rpartition")?,
        "split" | "rsplit" => split(text, arguments, method == "rsplit")?,
        "splitlines" => split_lines(text, arguments)?,
        "find" | "rfind" => find(text, arguments, method == "rfind")?.map_or(Value::from(-1), Value::from),
        "index" | "rindex" => find(text, arguments, method == "rindex")?
            .ok_or_else(|| invalid("the substring was not found"))?
            .into(),
        "count" | "startswith" | "endswith" if arguments.len() > 1 => {
            let (wanted, start, end): (&Value, _, _) = from_args(arguments)?;
            let part = slice(text, start, end).map_or("", |(_, part)| part);
            unknown_method_callback(state, &part.into(), method, std::slice::from_ref(wanted))?
        }
        "ljust" | "rjust" | "center" => {
            let (width, fill): (i64, Option<char>) = from_args(arguments)?;
            pad(text, method, width, fill.unwrap_or(' '))?.into()
        }
        "zfill" => {
            let (width,): (i64,) = from_args(arguments)?;
            let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
            (sign.to_owned() + &pad(digits, "rjust", width.saturating_sub(sign.len() as i64), '0')?).into()
        }
        "swapcase" => {
            from_args::<()>(arguments).map(|()| String::from_iter(text.chars().map(swap_case)))?.into()
        }
        "casefold" => from_args::<()>(arguments).map(|()| text.to_uppercase().to_lowercase())?.into(),
        "strip" if arguments.is_empty() => text.trim_matches(is_space).into(),
        "lstrip" if arguments.is_empty() => text.trim_start_matches(is_space).into(),
        "rstrip" if arguments.is_empty() => text.trim_end_matches(is_space).into(),
        "title" if arguments.is_empty() => title(text).into(),
        "istitle" if arguments.is_empty() => {
            (text.chars().any(char::is_uppercase) && title(text) == text).into()
        }
        "isidentifier" if arguments.is_empty() => {
            let is_word = text.chars().all(|letter| letter == '_' || letter.is_alphanumeric());
            (is_word && text.starts_with(|first: char| !first.is_numeric())).into()
        }
        "expandtabs" => expand_tabs(text, arguments)?.into(),
        "isdecimal" => unknown_method_callback(state, value, "isdigit", arguments)?,
        "format" => {
            check_format(state, text, arguments)?;
            let is_container = |value: &Value| value.as_object().is_some() && !value.is_kwargs();
            // A field such as `{0[1]}` or `{0.name}` reaches into its argument.
            let reaches_in = text.contains(['[', '.']);
            let written = |value: &Value| {
                if is_container(value) && !reaches_in { repr(value).into() } else { value.clone() }
            };
            unknown_method_callback(state, value, method, &Vec::from_iter(arguments.iter().map(written)))?
        }
        _ => unknown_method_callback(state, value, method, arguments)?,
    })
}

/// Takes arguments by position or by name. One that is none counts as left out.
pub(super) fn bind<const N: usize>(
    arguments: &[Value],
    names: [&str; N],
) -> Result<[Option<Value>; N], Error> {
    let (positional, named): (&[Value], Kwargs) = from_args(arguments)?;
    if positional.len() > N {
        return Err(invalid(format!("there are {} arguments, and at most {N} are taken", positional.len())));
    }
    let mut values = [const { None }; N];
    for (index, name) in names.into_iter().enumerate() {
        let value = named.get::<Option<Value>>(name)?.or_else(|| positional.get(index).cloned());
        values[index] = value.filter(|value| !value.is_none());
    }
    named.assert_all_used().map(|()| values)
}

fn partition(text: &str, separator: &str, from_right: bool) -> Result<Value, Error> {
    if separator.is_empty() {
        return Err(invalid("the separator is empty"));
    }
    let parts = match if from_right { text.rsplit_once(separator) } else { text.split_once(separator) } {
        Some((before, after)) => [before, separator, after],
        None if from_right => ["", "", text],
        None => [text, "", ""],
    };
    Ok(Tuple::from(parts.map(Value::from)).into())
}

fn split(text: &str, arguments: &[Value], from_right: bool) -> Result<Value, Error> {
    let [separator, most] = bind(arguments, ["sep", "maxsplit"])?;
    let most = most.map(i64::try_from).transpose()?.and_then(|most| usize::try_from(most).ok());
    let separator = match &separator {
        Some(given) => Some(
            given
                .as_str()
                .filter(|text| !text.is_empty())
                .ok_or_else(|| invalid("the separator is empty, or no string"))?,
        ),
        None => None,
    };
    let mut parts = Vec::new();
    let mut rest = text;
    loop {
        if separator.is_none() {
            rest =
                if from_right { rest.trim_end_matches(is_space) } else { rest.trim_start_matches(is_space) };
        }
        let cut = match (separator, from_right) {
            _ if Some(parts.len()) == most => None,
            (Some(separator), false) => rest.split_once(separator),
            (Some(separator), true) => rest.rsplit_once(separator),
            (None, false) => rest.split_once(is_space),
            (None, true) => rest.rsplit_once(is_space),
        };
        let Some((left, right)) = cut else { break };
        parts.push(if from_right { right } else { left });
        rest = if from_right { left } else { right };
        check_size(parts.len() * ITEM_BYTES)?;
    }
    if separator.is_some() || !rest.is_empty() {
        parts.push(rest);
    }
    if from_right {
        parts.reverse();
    }
    Ok(parts.into_iter().collect())
}

fn split_lines(text: &str, arguments: &[Value]) -> Result<Value, Error> {
    const ENDS: [char; 10] =
        ['\n', '\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];
    let [keeps_ends] = bind(arguments, ["keepends"])?;
    let keeps_ends = keeps_ends.is_some_and(|keeps| keeps.is_true());
    let mut lines = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let (length, end) = rest.match_indices(ENDS).next().unwrap_or((rest.len(), ""));
        let next = length + if rest[length..].starts_with("\r\n") { 2 } else { end.len() };
        lines.push(&rest[..if keeps_ends { next } else { length }]);
        rest = &rest[next..];
        check_size(lines.len() * ITEM_BYTES)?;
    }
    Ok(lines.into_iter().collect())
}

/// `text[start:end]` and the index of its first character, unless it starts past its end.
fn slice(text: &str, start: Option<i64>, end: Option<i64>) -> Option<(usize, &str)> {
    let length = text.chars().count() as i64;
    let from_start = |index: i64| (if index < 0 { (index + length).max(0) } else { index }) as usize;
    let first = start.map_or(0, from_start);
    let last = end.map_or(usize::MAX, from_start).min(length as usize);
    let offset = |index: usize| text.char_indices().nth(index).map_or(text.len(), |(offset, _)| offset);
    (first <= last).then(|| (first, &text[offset(first)..offset(last)]))
}

fn find(text: &str, arguments: &[Value], from_right: bool) -> Result<Option<usize>, Error> {
    let (wanted, start, end): (&str, _, _) = from_args(arguments)?;
    Ok(slice(text, start, end).and_then(|(first, part)| {
        let offset = if from_right { part.rfind(wanted) } else { part.find(wanted) }?;
        Some(first + part[..offset].chars().count())
    }))
}

pub(super) fn pad(text: &str, method: &str, width: i64, fill: char) -> Result<String, Error> {
    let width = usize::try_from(width).unwrap_or(0);
    check_size(width)?;
    let missing = width.saturating_sub(text.chars().count());
    let left = match method {
        "ljust" => 0,
        "rjust" => missing,
        // Python puts an odd character on the left if the width is odd.
        _ => missing / 2 + (missing & width & 1),
    };
    let fill = fill.to_string();
    Ok(fill.repeat(left) + text + &fill.repeat(missing - left))
}

fn swap_case(letter: char) -> String {
    if letter.is_uppercase() { letter.to_lowercase().collect() } else { letter.to_uppercase().collect() }
}

/// Python counts the four ASCII separators as white space.
pub(super) fn is_space(letter: char) -> bool {
    letter.is_whitespace() || ('\x1c'..='\x1f').contains(&letter)
}

/// A word begins after anything that has no case.
fn title(text: &str) -> String {
    let mut titled = String::new();
    let mut is_within_word = false;
    for letter in text.chars() {
        if is_within_word {
            titled.extend(letter.to_lowercase());
        } else {
            titled.extend(letter.to_uppercase());
        }
        is_within_word = letter.is_lowercase() || letter.is_uppercase();
    }
    titled
}

fn expand_tabs(text: &str, arguments: &[Value]) -> Result<String, Error> {
    let [size] = bind(arguments, ["tabsize"])?;
    let size = size.map_or(Ok(8), usize::try_from)?;
    let mut expanded = String::new();
    let mut column = 0;
    for letter in text.chars() {
        let (written, count) = if letter == '\t' { (' ', size - column % size.max(1)) } else { (letter, 1) };
        check_size(expanded.len().saturating_add(count))?;
        expanded.extend(std::iter::repeat_n(written, count));
        column = if matches!(letter, '\n' | '\r') { 0 } else { column + count };
    }
    Ok(expanded)
}

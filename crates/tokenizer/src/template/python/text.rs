//! Python's `str` and `repr`. minijinja's differ in their floats.

use std::borrow::Cow;

use minijinja::Value;
use minijinja::value::ValueKind;

/// Python's `str`.
pub(super) fn to_str(value: &Value) -> Cow<'_, str> {
    match value.as_str() {
        Some(text) => text.into(),
        None if value.is_undefined() => "".into(),
        None => repr(value).into(),
    }
}

/// Every value has been weighed, or comes from JSON, so its size and its depth are bounded.
pub(super) fn repr(value: &Value) -> String {
    let items = || value.try_iter().into_iter().flatten();
    match value.kind() {
        ValueKind::Number if !value.is_integer() => f64::try_from(value.clone())
            .map_or_else(|_| value.to_string(), |number| float(number).to_lowercase()),
        ValueKind::Seq => {
            let items = Vec::from_iter(items().map(|item| repr(&item)));
            match &items[..] {
                [only] if value.is_tuple() => format!("({only},)"),
                _ if value.is_tuple() => format!("({})", items.join(", ")),
                _ => format!("[{}]", items.join(", ")),
            }
        }
        ValueKind::Map => {
            let entry =
                |key: Value| format!("{}: {}", repr(&key), repr(&value.get_item(&key).unwrap_or_default()));
            format!("{{{}}}", Vec::from_iter(items().map(entry)).join(", "))
        }
        _ => format!("{value:?}"),
    }
}

/// Rust and Python switch to an exponent at the same sizes, but Python gives it a sign and two digits.
pub(super) fn float(number: f64) -> String {
    let text = format!("{number:?}");
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text,
    }
}

//! What Jinja2 gets from Python, where minijinja and its contrib crate lack it or differ.

mod builtins;
mod json;
mod methods;
mod text;
mod time;

use minijinja::{Environment, Error, State, Value};

/// Functions that no template can name. The compiled program calls them for `a ~ b` and `a % b`.
pub(super) const CONCAT: &str = "<concat>";
pub(super) const PERCENT: &str = "<percent>";

pub(super) fn install(environment: &mut Environment) {
    builtins::install(environment);
    environment.set_unknown_method_callback(methods::call);
    environment.set_formatter(|out, _, value| Ok(out.write_str(&text::to_str(value))?));
    environment.add_function(CONCAT, |left: &Value, right: &Value| {
        [text::to_str(left), text::to_str(right)].concat()
    });
    environment.add_function(PERCENT, percent);
    environment.add_function("strftime_now", time::strftime_now);
    environment.add_filter("tojson", json::tojson);
}

fn percent(state: &mut State, pattern: &Value, operand: &Value) -> Result<Value, Error> {
    let arguments = if operand.is_tuple() { operand.try_iter()?.collect() } else { vec![operand.clone()] };
    builtins::printf(state, pattern, arguments)
}

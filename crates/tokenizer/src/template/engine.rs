//! Runs a template in the environment that transformers provides.

use std::collections::BTreeMap;
use std::error::Error as _;

use minijinja::machinery::{eval, make_string_output};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, ErrorKind, Value};

use super::{bounds, program, python};
use crate::{Error, limits};

type Context = serde_json::Map<String, serde_json::Value>;

pub(super) fn check(file: &'static str, source: &str) -> Result<(), Error> {
    on_large_stack(file, || program::compile(file, source, environment()?.syntax()).map(drop))
}

pub(super) fn render(file: &'static str, source: &str, context: &Context) -> Result<String, Error> {
    on_large_stack(file, || {
        let environment = environment()?;
        let program = program::compile(file, source, environment.syntax())?;
        let mut prompt = String::new();
        let context = Value::from(Serde(context));
        eval(
            &environment,
            &program,
            context,
            &BTreeMap::new(),
            &mut make_string_output(&mut prompt),
            AutoEscape::None,
        )?;
        bounds::check_size(prompt.len())?;
        Ok(prompt)
    })
}

/// The caller's own stack may be too small for the recursion that the limits allow.
fn on_large_stack<T: Send>(
    file: &'static str,
    work: impl FnOnce() -> Result<T, minijinja::Error> + Send,
) -> Result<T, Error> {
    let failed = |problem: String| Error::Template { file, problem };
    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().stack_size(limits::TEMPLATE_STACK_BYTES).spawn_scoped(scope, work);
        let outcome =
            thread.map_err(|cause| failed(format!("cannot start a thread for it: {cause}")))?.join();
        outcome
            .map_err(|_| failed("the template engine broke down".into()))?
            .map_err(|error| explain(file, &error))
    })
}

fn explain(file: &'static str, error: &minijinja::Error) -> Error {
    if let Some(Raised(reason)) =
        std::iter::successors(error.source(), |&cause| cause.source()).find_map(|cause| cause.downcast_ref())
    {
        return Error::Refused { reason: reason.clone() };
    }
    let problem = match error.kind() {
        ErrorKind::OutOfFuel => format!(
            "it does too much work, over the limit of {} steps: it never ends, or the conversation is too long",
            limits::TEMPLATE_FUEL
        ),
        _ => error.to_string(),
    };
    Error::Template { file, problem }
}

fn environment<'source>() -> Result<Environment<'source>, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.add_function("raise_exception", raise_exception);
    python::install(&mut environment);
    bounds::install(&mut environment);
    Ok(environment)
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Raised(String);

fn raise_exception(reason: Value) -> Result<Value, minijinja::Error> {
    Err(minijinja::Error::from(ErrorKind::InvalidOperation).with_source(Raised(reason.to_string())))
}

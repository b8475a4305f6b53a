//! Flags that name one of a few values.

use clap::builder::{PossibleValuesParser, TypedValueParser};

/// Parses one of `choices` by its name, in any letter case.
pub fn one_of<T: Copy + Send + Sync + 'static>(
    choices: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    let find = move |text: String| {
        choices.iter().copied().find(|&choice| name(choice).eq_ignore_ascii_case(&text)).ok_or("unknown")
    };
    PossibleValuesParser::new(choices.iter().map(|&choice| name(choice))).try_map(find)
}

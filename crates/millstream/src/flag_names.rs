//! Respells the library's messages for users of the command line and the server.

/// The library says "the `max_tokens` option" for what is `--max-tokens` here.
pub fn with_flags(message: &str) -> String {
    let mut respelt = String::new();
    let mut rest = message;
    while let Some((before, after)) = rest.split_once("` option") {
        let opening = before.rsplit_once('`').filter(|(_, name)| is_option(name));
        let article =
            |text: &'_ str| ["the ", "The "].into_iter().find_map(|the| text.strip_suffix(the).map(str::len));
        match opening.and_then(|(text, name)| Some((&text[..article(text)?], name))) {
            Some((text, name)) => respelt += &format!("{text}--{}", name.replace('_', "-")),
            None => respelt += &format!("{before}` option"),
        }
        rest = after;
    }
    respelt + rest
}

fn is_option(name: &str) -> bool {
    !name.is_empty()
        && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_')
}

#[test]
fn options_become_flags_and_other_quotes_stay() {
    assert_eq!(
        with_flags("The `max_tokens` option is 0; see `a b` options, or raise the `context` option."),
        "--max-tokens is 0; see `a b` options, or raise --context."
    );
}

//! The words of a template's code, as opposed to its prose and comments.

use std::collections::BTreeSet;

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

#[derive(Clone, Debug, Default)]
pub(super) struct Vocabulary {
    /// Identifiers, and strings, which may name a field or a role.
    names: BTreeSet<String>,
    /// What it writes as it is, and its strings, with a null character after each.
    literals: String,
}

impl Vocabulary {
    pub fn of(source: &str) -> Self {
        let mut vocabulary = Self::default();
        for (token, _) in tokenize(source, false, SyntaxConfig::default()).map_while(Result::ok) {
            let (name, literal) = match &token {
                Token::Ident(name) => (*name, ""),
                Token::Str(text) => (*text, *text),
                Token::String(text) => (&**text, &**text),
                Token::TemplateData(text) => ("", *text),
                _ => continue,
            };
            // Filters take a path of attributes, such as "function.name".
            let is_path = !name.contains(char::is_whitespace);
            vocabulary
                .names
                .extend(name.split('.').filter(|part| is_path && !part.is_empty()).map(str::to_owned));
            vocabulary.literals.extend([literal, "\0"]);
        }
        vocabulary
    }

    /// Whether the template could read a variable, a field or a role of this name.
    pub fn names(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    pub fn writes(&self, text: &str) -> bool {
        self.literals.contains(text)
    }
}

//! TOML files whose keys are all known.

use toml::{Table, Value};

use crate::{Scalar, same_word, whole_number};

const VERSION: &str = "version";

/// A table whose keys are taken one by one. A key in a section goes by `section.key`. Errors are messages that name
/// the key.
pub struct Settings(Vec<(&'static str, Value)>);

impl Settings {
    /// Reads a file of a format whose only version so far is `version`, and whose other keys are all `known`.
    pub fn parse(text: &str, version: u64, known: &[&'static str]) -> Result<Self, String> {
        let table: Table = text.parse().map_err(|error| explain(text, &error))?;
        if table.is_empty() {
            return Err(format!(
                "it sets nothing; check that it was saved whole, or write `{VERSION} = {version}` in it"
            ));
        }
        // A later version explains its unknown keys, so it is reported first.
        let stated = table.iter().find(|(key, _)| same_word(key, VERSION));
        if let Some((_, found)) = stated.filter(|(_, found)| whole_number(*found) != Some(version)) {
            return Err(format!(
                "`{VERSION}` is {found}, but this Millstream reads version {version}; upgrade it"
            ));
        }
        let mut settings = Self::new(table, &[&[VERSION], known].concat())?;
        settings.take(VERSION);
        Ok(settings)
    }

    /// A table within a file, whose keys are all `known`.
    pub fn new(table: Table, known: &[&'static str]) -> Result<Self, String> {
        let mut settings = Self(Vec::new());
        settings.add("", table, known).map(|()| settings)
    }

    fn add(&mut self, prefix: &str, table: Table, known: &[&'static str]) -> Result<(), String> {
        for (key, value) in table {
            let given = format!("{prefix}{}", key.trim());
            let is_section =
                |name: &&str| name.rsplit_once('.').is_some_and(|(section, _)| same_word(section, &given));
            match (known.iter().find(|name| same_word(name, &given)), value) {
                (Some(name), _) if self.0.iter().any(|(earlier, _)| earlier == name) => {
                    return Err(format!("`{name}` is given twice; keep one"));
                }
                (Some(name), value) => self.0.push((name, value)),
                (None, Value::Table(section)) if known.iter().any(is_section) => {
                    self.add(&format!("{given}."), section, known)?;
                }
                (None, _) => return Err(format!("`{given}` is no key here; there are {}", known.join(", "))),
            }
        }
        Ok(())
    }

    fn take(&mut self, key: &str) -> Option<Value> {
        Some(self.0.remove(self.0.iter().position(|(name, _)| *name == key)?).1)
    }

    /// The value of a key as `read` understands it, or else an error that says what it `must_be`.
    pub fn read<T>(
        &mut self,
        key: &str,
        must_be: &str,
        read: impl FnOnce(&Value) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let read = |value: Value| {
            read(&value).ok_or_else(|| format!("`{key}` is {:.80}, but must be {must_be}", value.to_string()))
        };
        self.take(key).map(read).transpose()
    }

    /// The one of `choices` that a key names.
    pub fn choice<T: Copy>(&mut self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>, String> {
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        self.read(key, &format!("one of {}", names.join(", ")), |value| {
            let given =
                whole_number::<u64>(value).map(|number| number.to_string().into()).or(value.spelling())?;
            choices.iter().find(|(name, _)| same_word(name, &given)).map(|(_, choice)| *choice)
        })
    }
}

fn explain(text: &str, error: &toml::de::Error) -> String {
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    let number = before.matches('\n').count();
    let line = text.lines().nth(number).unwrap_or_default();
    // Text that is pasted from a page has no-break spaces and curly quotes, which look right.
    let mut code = line.chars().take_while(|&character| character != '#');
    let odd = code.find(|character| !character.is_ascii() && !character.is_alphanumeric());
    let remedy = odd.map_or("mend it as TOML".to_owned(), |odd| {
        format!("type its U+{:04X} again in ASCII", u32::from(odd))
    });
    format!("line {} is `{line:.80}`: {}; {remedy}", number + 1, error.message())
}

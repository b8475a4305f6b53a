//! The file of each position's result.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use millstream_accuracy::Token;
use millstream_design_space::inert;
use millstream_io::{check_cancelled, files};
use serde_json::{Map, Value, json};

use crate::{Error, Result};

const VERSION: u32 = 1;

type Record = Map<String, Value>;

/// CSV if the name says so, and otherwise JSON Lines.
pub(super) fn write(path: &Path, tokens: impl Iterator<Item = Token>) -> Result {
    let records = tokens.take_while(|_| check_cancelled().is_ok()).map(|token| {
        let mut record = Record::from_iter([("version".to_owned(), VERSION.into())]);
        record.extend(json!(token).as_object().cloned().unwrap_or_default());
        record
    });
    let is_csv = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("csv"));
    files::write_with(path, |out| {
        let written = if is_csv { write_csv(out, records) } else { write_lines(out, records) };
        written.map_err(Error::io("write", path))?;
        Ok(check_cancelled()?)
    })
}

fn write_lines(out: &mut dyn Write, records: impl Iterator<Item = Record>) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    for record in records {
        writeln!(out, "{}", Value::Object(record))?;
    }
    out.flush()
}

fn write_csv(out: &mut dyn Write, records: impl Iterator<Item = Record>) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    for (number, record) in records.enumerate() {
        if number == 0 {
            csv.write_record(record.keys())?;
        }
        csv.write_record(record.into_iter().map(|(_, value)| match value {
            Value::Null => String::new(),
            Value::String(text) => inert(text),
            figure => figure.to_string(),
        }))?;
    }
    csv.flush()
}

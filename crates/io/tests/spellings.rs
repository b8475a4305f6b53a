//! Each way to save or spell a thing gives its value, and what is in doubt is refused.

use std::path::Path;

use millstream_io::files::decode_text;
use millstream_io::{Settings, float, json, number, switch, whole_number};
use serde_json::json;

fn decoded(bytes: &[u8]) -> Result<String, String> {
    decode_text(Path::new("file"), bytes).map(String::from).map_err(|error| error.to_string())
}

#[test]
fn marks_and_line_ends_leave_no_trace() {
    let plain = "é 😀\n\n\u{fffd}\n";
    for end in ["\n", "\r\n", "\r"] {
        let marked = format!("\u{feff}{}", plain.replace('\n', end));
        let wide = |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect::<Vec<_>>();
        for bytes in
            [marked.as_bytes(), &marked.as_bytes()[3..], &wide(u16::to_le_bytes), &wide(u16::to_be_bytes)]
        {
            assert_eq!(decoded(bytes).unwrap(), plain);
        }
    }
}

#[test]
fn other_encodings_are_refused_with_their_line() {
    for (bytes, line) in
        [(&b"one\r\ncaf\xe9"[..], 2), (b"a\0b\0", 1), (b"\xff\xfe\0\0a\0\0\0", 1), (b"\xff\xfea\0\n\0b", 2)]
    {
        assert!(decoded(bytes).unwrap_err().starts_with(&format!("file: line {line} is not UTF-8 text")));
    }
}

#[test]
fn a_number_is_the_same_in_every_spelling_and_format() {
    for text in ["1024", " +1_024\t", "01024", "0X400", "1024.", "1.024E3", "10240e-1"] {
        assert_eq!(
            (whole_number(text), number(text), float(text)),
            (Some(1024), Some(1024.0), Some(1024.0)),
            "{text}"
        );
        assert_eq!(whole_number(&json!(text)), Some(1024));
        assert_eq!(whole_number(&toml::Value::from(text)), Some(1024));
    }
    assert_eq!(whole_number(&json!(1.024e3)), Some(1024));
    assert_eq!(whole_number("18446744073709551615"), Some(u64::MAX));
    assert_eq!(whole_number("-0x8000_0000_0000_0000"), Some(i64::MIN));
    assert_eq!(number(&json!({"__float__": "-Infinity"})), Some(f64::NEG_INFINITY));
}

#[test]
fn a_doubtful_number_is_none() {
    for text in ["", "_", "1,024", "1 024", "1k", "50%", "--1", "-+1", "0x", "0x-1", "true"] {
        assert_eq!((number(text), whole_number::<i64>(text)), (None, None), "{text}");
    }
    for text in ["1.5", "-1", "inf", "nan", "9007199254740993.0", "18446744073709551616"] {
        assert_eq!(whole_number::<u64>(text), None, "{text}");
    }
    assert_eq!([float("1e39"), float("1e999"), float("-inf")], [None, None, Some(f32::NEG_INFINITY)]);
    // Just above a tie of f32, and exactly on it as an f64.
    assert_eq!(float("16777217.000000001"), Some(16_777_218.0));
}

#[test]
fn a_switch_is_a_word_or_a_digit() {
    let values = json!([true, " On", "YES", 1.0, false, "off", "0", 2, "maybe", null]);
    let read: Vec<_> = values.as_array().unwrap().iter().map(switch).collect();
    assert_eq!(read, [&[Some(true); 4][..], &[Some(false); 3], &[None; 3]].concat());
}

#[test]
fn settings_take_known_keys_once_in_any_spelling() {
    let read = |text: &str| {
        Settings::parse(text, 1, &["port.read_bytes"])?.read("port.read_bytes", "a count", whole_number::<u8>)
    };
    for text in
        ["Version = '1'\n[Port]\n' Read bytes' = 7.0", "port.READ-BYTES = 7", "'port.read_bytes' = '7'"]
    {
        assert_eq!(read(text), Ok(Some(7)), "{text}");
    }
    assert_eq!(read("[port]"), Ok(None));
    for (text, cause) in [
        ("port.read_bytes = 1\nPort.read_bytes = 2", "`port.read_bytes` is given twice"),
        ("version = 1\nVersion = 2", "`version`"),
        ("new = 1\nversion = 2", "reads version 1"),
        ("# Nothing.", "sets nothing"),
        ("[port]\nread_bytes =\u{a0}7", "U+00A0"),
        ("port.read_bytes = “7”", "U+201C"),
        ("[prot]", "`prot` is no key"),
        ("port = 1", "`port` is no key"),
        ("port.read_bytes = 256", "is 256, but must be a count"),
    ] {
        assert!(read(text).unwrap_err().contains(cause), "{text}");
    }
}

#[test]
fn pythons_floats_are_read_only_outside_strings() {
    let object =
        json::parse_object(Path::new("file"), br#"{"Note": "\" NaN \\", "most": Infinity}"#).unwrap();
    assert_eq!(json::field(&object, "note"), Some(&json!("\" NaN \\")));
    assert_eq!(number(&object["most"]), Some(f64::INFINITY));
}

#[test]
fn an_array_of_numbers_is_read_entry_by_entry() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = |text: &str| {
        std::fs::write(&file, text).unwrap();
        json::read_numbers(file.path(), "a byte", whole_number::<u8>).map_err(|error| error.to_string())
    };
    assert_eq!(read("\u{feff}[1, 2.0,\r\n3e0, \" 4\"] ").unwrap(), [1, 2, 3, 4]);
    for (text, cause) in [
        ("[1, -2]", "entry 1 is -2"),
        ("[1, -Infinity]", "entry 1 is -Infinity"),
        ("[[1]]", "expected a number"),
        ("[null]", "expected a number"),
        ("[1] [2]", "trailing characters"),
        ("{}", "expected an array"),
    ] {
        assert!(read(text).unwrap_err().contains(cause), "{text}");
    }
}

#[test]
fn counts_and_sizes_take_units() {
    use millstream_io::{count, size};
    for (text, value) in [
        ("128Ki", 131_072),
        ("128k", 131_072),
        ("1M", 1 << 20),
        ("1.5 mi", 3 << 19),
        ("1e3", 1000),
        ("0x1b", 27),
    ] {
        assert_eq!([count::<u64>(text), size(text)], [Some(value); 2], "{text}");
    }
    for (text, value) in [("8MiB", 8 << 20), ("2 GiB", 2 << 30), ("4.35MB", 4_350_000), ("64B", 64)] {
        assert_eq!([count::<u64>(text), size(text)], [None, Some(value)], "{text}");
    }
    for text in ["k", "0.3Ki", "Ki", "-1Ki", "1e30GiB", "0b11", "0o17"] {
        assert_eq!(size::<u64>(text), None, "{text}");
    }
}

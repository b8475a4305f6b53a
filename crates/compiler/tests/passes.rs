//! File tests of the passes. Each file under `passes/PASS/` has a small graph, then one program before and after that pass.
//!
//! A file starts with comments. `# compile: PROGRAM PRESET [KEY=VALUE]...` says what to make, where a key is a machine's,
//! `context` or `chunk`. Each `# expect: TEXT` must be in the pass's result and not in what it was given, so that a refresh
//! cannot lose what the file is there to show. `cargo xtask bless` rewrites the listings.

use std::path::Path;

use millstream_compiler::{Options, Pass, listing};
use millstream_graph::Model;
use millstream_isa::{Format, Machine};
use millstream_quantize::Precision;

const SEPARATOR: &str = "\n=== ";

fn directives<'a>(source: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    source.lines().filter_map(move |line| line.strip_prefix("# ")?.strip_prefix(name)?.strip_prefix(": "))
}

/// One program's part of a listing.
fn list(source: &str, pass: Pass) -> String {
    let words = Vec::from_iter(directives(source, "compile").flat_map(str::split_whitespace));
    let own =
        |key: &str| words.iter().find_map(|word| word.strip_prefix(key)?.strip_prefix('=')?.parse().ok());
    let settings = Vec::from_iter(words[2..].iter().filter(|word| word.contains('.')));
    let machine = Machine::preset(words[1]).unwrap().with_settings(&settings).unwrap();
    let usual = Options::new(machine, Precision::uniform(Format::W8));
    let options = Options { context: own("context").or(Some(256)), chunk: own("chunk"), ..usual };
    let (_, text) = listing(&Model::parse(source).unwrap(), &options, pass).unwrap();
    if pass == Pass::Graph {
        return text;
    }
    let name_of = |line: &str| line.trim_start_matches("# ").strip_prefix("program ").map(str::to_owned);
    let from = text.lines().skip_while(|line| name_of(line).as_deref() != Some(words[0])).skip(1);
    from.take_while(|line| name_of(line).is_none()).map(|line| format!("{line}\n")).collect()
}

#[test]
fn each_file_is_current() {
    for (place, (name, pass)) in Pass::NAMED.into_iter().enumerate() {
        let folder = Path::new("tests/passes").join(name);
        let files = Vec::from_iter(folder.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        assert!(!files.is_empty(), "{name} has no test");
        for path in files {
            let stored = std::fs::read_to_string(&path).unwrap();
            let source = stored.split(SEPARATOR).next().unwrap();
            let before = place.checked_sub(1).map(|earlier| Pass::NAMED[earlier]);
            let given = before.map(|(name, pass)| (name, list(source, pass)));
            let result = list(source, pass);
            // The source is itself the graph that lowering is given.
            let shown = given.iter().filter(|_| pass != Pass::Lowered).map(|(name, text)| (*name, text));
            let sections =
                shown.chain([(name, &result)]).map(|(name, text)| format!("{SEPARATOR}{name}\n{text}"));
            let current = source.to_owned() + &String::from_iter(sections);
            if std::env::var_os("MILLSTREAM_BLESS").is_some() {
                std::fs::write(&path, &current).unwrap();
            } else {
                assert!(
                    stored == current,
                    "{} is out of date; run `cargo xtask bless`\n{current}",
                    path.display()
                );
            }
            assert!(directives(source, "expect").count() > 0, "{} expects nothing", path.display());
            for wanted in directives(source, "expect") {
                let is_new = given.as_ref().is_none_or(|(_, text)| !text.contains(wanted));
                assert!(result.contains(wanted) && is_new, "{}: `{wanted}`\n{current}", path.display());
            }
        }
    }
}

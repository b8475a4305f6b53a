//! The rules lie under the closed forms, and those under the analytic engine. No import may run the other way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

/// The lowest is first.
const LAYERS: [&str; 3] = ["cost", "closed_form", "analytic"];
/// None of the layers may import these.
const SIMULATOR: [&str; 2] = ["units", "simulator"];

/// What each file imports. A file is named as `cost/runs`, and a module's root as `cost`.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

/// The first name of each path that starts with `root`, in a `use` or anywhere else but a comment.
fn names_after(root: &str, source: &str) -> Vec<String> {
    let code = Vec::from_iter(source.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n");
    let mut names = Vec::new();
    for path in code.split(root).skip(1) {
        let list = match path.strip_prefix('{') {
            Some(list) => list.split(';').next().unwrap(),
            None => words(path).next().unwrap(),
        };
        names.extend(list.split(',').filter_map(|path| words(path).next()).map(String::from));
    }
    names
}

/// The module that `lib.rs` takes a name from, or else the name itself.
fn module_of(name: &str, library: &str) -> String {
    let mut exports = library.split("pub use ").skip(1).map(|export| export.split(';').next().unwrap());
    let export = exports.find(|export| words(export).any(|word| word == name));
    export.and_then(|export| words(export).next()).unwrap_or(name).into()
}

fn imports() -> Imports {
    let library = fs::read_to_string("src/lib.rs").unwrap();
    let mut imports = Imports::new();
    for layer in LAYERS {
        let paths = fs::read_dir(format!("src/{layer}")).unwrap().map(|entry| entry.unwrap().path());
        let sources = BTreeMap::from_iter(paths.map(|path| {
            (path.file_stem().unwrap().to_str().unwrap().to_owned(), fs::read_to_string(&path).unwrap())
        }));
        let file = |name: &str| match name != "mod" && sources.contains_key(name) {
            true => format!("{layer}/{name}"),
            false => layer.to_owned(),
        };
        for (name, source) in &sources {
            let siblings = match name.as_str() {
                "mod" => sources.keys().filter(|name| *name != "mod").cloned().collect(),
                _ => names_after("super::", source),
            };
            let others = names_after("crate::", source).into_iter().map(|name| module_of(&name, &library));
            imports.insert(file(name), siblings.iter().map(|name| file(name)).chain(others).collect());
        }
    }
    imports
}

/// Takes away files that import none of the others until none does. What is left is in a cycle, or imports one.
fn tangled(mut imports: Imports) -> Vec<String> {
    let leaf = |imports: &Imports| {
        let found = imports.iter().find(|(_, used)| used.iter().all(|file| !imports.contains_key(file)));
        found.map(|(file, _)| file.clone())
    };
    while let Some(file) = leaf(&imports) {
        imports.remove(&file);
    }
    imports.into_keys().collect()
}

#[test]
fn no_files_import_each_other() {
    let mut imports = imports();
    assert_eq!(tangled(imports.clone()), [""; 0]);
    // One import back, over three files or through a module's root, would be found.
    for (file, back) in [("analytic/window", "analytic/front"), ("cost/sizes", "closed_form")] {
        imports.get_mut(file).unwrap().insert(back.into());
        assert!(tangled(imports.clone()).contains(&file.to_owned()));
        imports.get_mut(file).unwrap().remove(back);
    }
}

#[test]
fn no_layer_imports_a_higher_one_or_the_simulator() {
    let imports = imports();
    assert!(
        imports["analytic/execution"].contains("routes") && imports["cost/instruction"].contains("report")
    );
    for (file, used) in &imports {
        let layer = LAYERS.iter().position(|layer| file.starts_with(layer)).unwrap();
        for forbidden in LAYERS[layer + 1..].iter().chain(&SIMULATOR) {
            assert!(!used.contains(*forbidden), "{file} imports {forbidden}");
        }
    }
}

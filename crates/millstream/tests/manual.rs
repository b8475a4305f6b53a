//! The manual is true: the README's commands run, the other pages' parse, and links lead somewhere.

mod common;

use std::path::{Path, PathBuf};

use common::{Desk, fixture};

fn root() -> PathBuf {
    fixture("..")
}

fn pages() -> Vec<(PathBuf, String)> {
    let docs = root().join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let others = ["README.md", "fpga/kv260/README.md", "tests/models/README.md", "tests/stored/README.md"];
    let paths =
        docs.filter(|path| path.extension().unwrap() == "md").chain(others.map(|name| root().join(name)));
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

/// The words of each command in a page's shell blocks, up to any redirection.
fn commands(page: &str) -> Vec<Vec<String>> {
    let blocks =
        page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap().replace("\\\n", " "));
    let words = |line: &str| {
        shlex::split(line)
            .unwrap_or_default()
            .into_iter()
            .take_while(|word| !matches!(&**word, ">" | "|" | "&"))
            .collect()
    };
    blocks
        .flat_map(|block| Vec::from_iter(block.lines().map(words)))
        .filter(|words: &Vec<_>| !words.is_empty())
        .collect()
}

#[test]
fn the_readmes_commands_work() {
    let desk = Desk::with("llama");
    std::os::unix::fs::symlink(fixture(""), desk.path("tests")).unwrap();
    let read = |name: &str| std::fs::read_to_string(root().join(name)).unwrap();
    let mut printed = Vec::new();
    for words in commands(&read("README.md")) {
        match Vec::from_iter(words.iter().map(String::as_str))[..] {
            ["cargo", "run", "--release", "--", ref arguments @ ..] | ["millstream", ref arguments @ ..] => {
                let output = desk.command("").args(arguments).output().unwrap();
                assert!(output.status.success(), "{words:?}: {}", String::from_utf8_lossy(&output.stderr));
                printed.push(String::from_utf8(output.stdout).unwrap());
            }
            // This is what is running.
            ["cargo", "xtask", "test"] => assert!(read(".ci/run").contains("\ncargo xtask test\n")),
            // A release build is too long for a test, so `cargo xtask install` installs.
            ["cargo", "install", "--locked", "--path", path] => {
                assert!(read(&format!("{path}/Cargo.toml")).contains("name = \"millstream\"\n"))
            }
            ["pip", "install", "."] => assert!(read("pyproject.toml").contains("name = \"millstream\"\n")),
            _ => panic!("nothing tests {words:?}"),
        }
    }
    // Each line of output that it shows was really printed, but for the footer, whose rates vary.
    let printed = printed.concat();
    let readme = read("README.md");
    let shown = readme.split("```text\n").skip(1).flat_map(|rest| rest.split("```").next().unwrap().lines());
    let shown = Vec::from_iter(shown.filter(|line| !line.starts_with("[emulator") && *line != "..."));
    assert!(shown.len() > 3 && shown.iter().all(|line| printed.contains(line)), "{printed}");
    assert!(String::from_utf8(desk.read("report.html")).unwrap().contains("<svg"));
}

#[test]
fn the_manuals_commands_parse_and_none_is_left_out() {
    // Each runs where it finds no model, no hub and no Verilator, and so ends as soon as it has been parsed.
    let desk = Desk::with("llama");
    std::fs::remove_dir_all(desk.path("model")).unwrap();
    let is_misused = |arguments: &[&str]| {
        let mut command = desk.command("");
        command.args(arguments).env("HF_HUB_OFFLINE", "1").env("HF_HUB_CACHE", desk.path("hub"));
        command.env("PATH", "");
        let message = String::from_utf8(command.output().unwrap().stderr).unwrap();
        message.contains("try '--help'").then_some(message)
    };
    assert!(is_misused(&["logits", "model"]).is_some(), "a missing flag must be noticed");
    let mut shown = Vec::new();
    for (path, page) in pages() {
        for words in commands(&page) {
            let arguments = words.iter().skip_while(|word| *word != "millstream").skip(1);
            // A shell's variables have no values here, and 5 is a name as well as a number.
            let arguments = Vec::from_iter(arguments.map(|word| if word.contains('$') { "5" } else { word }));
            if !arguments.is_empty() && words[0] != "cargo" {
                assert_eq!(is_misused(&arguments), None, "{}", path.display());
                shown.push(arguments[0].to_owned());
            }
        }
    }
    let help = desk.text("--help");
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .map_while(|line| line.split_whitespace().next());
    let missing = Vec::from_iter(listed.filter(|name| !shown.iter().any(|shown| shown == name)));
    assert_eq!(missing, ["help"]);
}

#[test]
fn links_lead_somewhere_and_the_readme_lists_every_page() {
    let anchor = |heading: &str| {
        let letters = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        letters.replace(|letter: char| !letter.is_alphanumeric() && letter != '-' && letter != '_', "")
    };
    let readme = std::fs::read_to_string(root().join("README.md")).unwrap();
    for (path, page) in pages() {
        for link in page
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap())
            .filter(|link| !link.contains("://"))
        {
            let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading =
                |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == fragment);
            let found = target.exists()
                && (fragment.is_empty() || std::fs::read_to_string(&target).is_ok_and(has_heading));
            assert!(found, "{}: {link}", path.display());
        }
        if let Ok(name) = path.strip_prefix(root()).map(Path::to_string_lossy)
            && name.starts_with("docs")
        {
            assert!(readme.contains(&format!("]({name})")), "{name}");
        }
    }
}

//! A model's name, for titles.

/// What people call the model at a path or a hub name: its last part that says anything, without an extension.
pub fn model_name(path: &str) -> &str {
    let is_telling = |part: &&str| !matches!(*part, "" | "." | ".." | "config.json");
    // A checkpoint in the hub's cache lies in `models--OWNER--NAME/snapshots/REVISION`.
    let folder = path.split_once("/snapshots/").filter(|(folder, _)| folder.contains("models--"));
    let name = match folder {
        Some((folder, _)) => folder.rsplit("--").next(),
        None => path.rsplit(['/', '\\']).find(is_telling),
    };
    let name = name.unwrap_or(path);
    [".json", ".gguf"].iter().find_map(|extension| name.strip_suffix(extension)).unwrap_or(name)
}

#[test]
fn a_model_is_called_by_its_name() {
    let paths = [
        "shapes/qwen3-0.6b.json",
        "../llama/config.json",
        "Owner/Name",
        "c/models--A--B-1/snapshots/0f/",
        ".",
    ];
    assert_eq!(paths.map(model_name), ["qwen3-0.6b", "llama", "Name", "B-1", "."]);
}

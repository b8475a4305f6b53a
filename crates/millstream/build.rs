//! Fingerprints the code that shapes an image, so that a cached one never outlives a change to it.
//! Outside the workspace the sources are absent, and the package's version does that job alone.

use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::Xxh3;

fn hash_tree(path: &Path, hash: &mut Xxh3) -> std::io::Result<()> {
    if path.is_file() {
        hash.update(&std::fs::read(path)?);
        return Ok(());
    }
    let mut entries: Vec<PathBuf> =
        path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>()?;
    entries.sort();
    entries.iter().try_for_each(|entry| hash_tree(entry, hash))
}

fn main() -> std::io::Result<()> {
    let mut hash = Xxh3::new();
    println!("cargo::rerun-if-changed=build.rs");
    for sources in
        ["../isa/src", "../graph/src", "../import/src", "../quantize/src", "../compiler/src", "../image/src"]
    {
        if Path::new(sources).is_dir() {
            println!("cargo::rerun-if-changed={sources}");
            hash_tree(Path::new(sources), &mut hash)?;
        }
    }
    println!("cargo::rustc-env=MILLSTREAM_FINGERPRINT={:016x}", hash.digest());
    Ok(())
}

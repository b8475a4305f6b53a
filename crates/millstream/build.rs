//! Fingerprints the code that shapes an image, and that counts cycles, so that nothing cached outlives a change to it.

use std::io;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::Xxh3;

const SHAPE_AN_IMAGE: [&str; 6] = ["isa", "graph", "import", "quantize", "compiler", "image"];
const COUNT_CYCLES: [&str; 2] = ["cost-model", "design-space"];

fn hash_tree(path: &Path, hash: &mut Xxh3) -> io::Result<()> {
    let named = |error: io::Error| io::Error::other(format!("{}: {error}", path.display()));
    if path.is_file() {
        hash.update(&std::fs::read(path).map_err(named)?);
        return Ok(());
    }
    let mut entries: Vec<PathBuf> =
        path.read_dir().map_err(named)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    entries.sort();
    entries.iter().try_for_each(|entry| hash_tree(entry, hash))
}

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let mut hash = Xxh3::new();
    hash.update(env!("CARGO_PKG_VERSION").as_bytes());
    // A packaged crate has no siblings, and its version stands for theirs. Anywhere else, a missing one is an error.
    let is_packaged = Path::new("Cargo.toml.orig").exists();
    for (variable, crates) in [("FINGERPRINT", &SHAPE_AN_IMAGE[..]), ("TIMING_FINGERPRINT", &COUNT_CYCLES)] {
        for name in crates.iter().filter(|_| !is_packaged) {
            let sources = format!("../{name}/src");
            println!("cargo::rerun-if-changed={sources}");
            hash_tree(Path::new(&sources), &mut hash)?;
        }
        println!("cargo::rustc-env=MILLSTREAM_{variable}={:016x}", hash.digest());
    }
    Ok(())
}

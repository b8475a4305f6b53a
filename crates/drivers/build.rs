//! `include_dir!` tells Cargo of the files that it finds, but not of one that is added later.

fn main() {
    println!("cargo::rerun-if-changed=rtl");
}

//! The generated parts of the manual. `cargo xtask bless` refreshes them.

use millstream_isa::manual::{isa_page, machine_keys};

fn assert_current(page: &str, regenerate: impl Fn(&str) -> String) {
    let path = format!("../../docs/{page}");
    let present = std::fs::read_to_string(&path).unwrap_or_default().replace("\r\n", "\n");
    if std::env::var_os("MILLSTREAM_BLESS").is_some() {
        std::fs::write(&path, regenerate(&present)).unwrap();
    } else {
        assert!(present == regenerate(&present), "docs/{page} is out of date; run `cargo xtask bless`");
    }
}

#[test]
fn the_isa_page_is_current() {
    assert_current("isa.md", |_| isa_page());
}

#[test]
fn the_table_of_machine_keys_is_current() {
    const MARK: &str = "<!-- Generated from here on by `cargo xtask bless`. -->\n\n";
    assert_current("machines.md", |present| {
        format!("{}{MARK}{}", present.split_once(MARK).unwrap().0, machine_keys())
    });
}

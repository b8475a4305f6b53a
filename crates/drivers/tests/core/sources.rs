//! The files in `rtl/`, and the machines that they can be built for.

use std::path::PathBuf;

use millstream_drivers::verilated::{Sources, vivado_wrapper};
use millstream_isa::Machine;
use millstream_isa::machine::DEFAULT_PRESET;

#[test]
fn what_is_generated_of_packages_list_and_wrapper_is_current() {
    let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../rtl");
    let sources = Sources::for_board(&Machine::preset(DEFAULT_PRESET).unwrap()).unwrap();
    let list: String = sources.paths().flat_map(|path| [path, "\n"]).collect();
    let files = sources.files.iter().map(|file| (file.path, &file.text));
    for (path, text) in
        files.chain([("files.f", &list), ("../fpga/kv260/millstream_kv260.v", &vivado_wrapper())])
    {
        let is_current = || std::fs::read_to_string(folder.join(path)).is_ok_and(|found| found == *text);
        if !is_current() && std::env::var_os("MILLSTREAM_BLESS").is_some_and(|value| value == "1") {
            std::fs::write(folder.join(path), text).unwrap();
        }
        assert!(is_current(), "rtl/{path} is out of date; run this test with MILLSTREAM_BLESS=1");
    }
}

#[test]
fn an_unsupported_machine_is_refused_by_its_keys() {
    let message = Sources::for_machine(&Machine::preset("hbm").unwrap()).unwrap_err().to_string();
    assert!(
        message.contains("`vector.lanes` is 2048, but must be a power of two from 8 to 128"),
        "{message}"
    );
    assert!(message.contains("`scratchpad.write_ports` is 2"), "{message}");
    let wide = Machine::preset("tiny").unwrap().with_settings(&["sequencer.address_bits=33"]).unwrap();
    let message = Sources::for_board(&wide).unwrap_err().to_string();
    assert!(message.contains("`sequencer.address_bits` is 33, but must be at most 32"), "{message}");
}

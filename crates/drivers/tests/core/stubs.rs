//! What can go wrong around a build. The core is a stub with the real one's ports, which builds in seconds.

use std::path::Path;
use std::sync::Arc;

use millstream_drivers::verilated::{Options, Rtl, Sources, Waveform};
use millstream_isa::{Device, DeviceError, Entry};

use crate::bench::{builds, tiny};
use crate::latency::FixedLatency;

fn stub(busy: bool, cache: &Path) -> Options {
    let mut sources = Sources::for_machine(&tiny()).unwrap();
    sources.files.retain(|file| file.path.ends_with("_pkg.sv") || file.path == "ms_core.sv");
    let core = &mut sources.files.last_mut().unwrap().text;
    let (ports, _) = core.split_once("\n);").unwrap();
    *core = format!("{ports});\nassign {{busy_o, fault_o}} = {{1'b{}, 4'd0}};\nendmodule\n", u8::from(busy));
    Options { sources: Some(sources), ..Options::new(cache) }
}

fn open(options: &Options) -> Result<Rtl, DeviceError> {
    Rtl::new(&tiny(), Arc::new([0; 64]), 64, Box::new(FixedLatency::new(&tiny())), options)
}

#[test]
fn a_cache_may_have_spaces_in_its_path_and_a_core_that_stays_busy_is_an_error() {
    let cache = tempfile::Builder::new().prefix("Ann's cache #1 ").tempdir().unwrap();
    let options = stub(true, cache.path());
    let message = open(&options).err().unwrap().to_string();
    assert!(message.contains("stays busy after its reset"), "{message}");
    assert!(options.build(&tiny()).unwrap().is_made());
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error_that_leaves_the_last_waveform() {
    let folder = tempfile::tempdir().unwrap();
    let (path, partial) = (folder.path().join("a core.vcd"), folder.path().join("a core.vcd.partial"));
    let options =
        Options { waveform: Some(Waveform { path: path.clone(), cycles: 0..9 }), ..stub(false, &builds()) };
    let run = || open(&options)?.run(Entry { address: 0, instructions: 0 }, &[0; 8]);
    run().unwrap();
    let waveform = std::fs::read_to_string(&path).unwrap();
    assert!(waveform.contains("busy_o"));

    std::os::unix::fs::symlink("/dev/full", &partial).unwrap();
    let message = run().unwrap_err().to_string();
    assert!(message.contains("a core.vcd: No space left"), "{message}");
    assert!(!partial.is_symlink() && !path.is_symlink());
    assert_eq!(std::fs::read_to_string(&path).unwrap(), waveform);
}

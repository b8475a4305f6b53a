//! What can go wrong around a build. The core is a stub with the real one's ports, which builds in seconds.

use std::path::Path;
use std::sync::Arc;

use millstream_drivers::verilated::{CoreOptions, Rtl, Sources, Waveform};
use millstream_isa::assembly::assemble;
use millstream_isa::{Device, DeviceError, Entry, ISA_VERSION, encode_program};

use crate::bench::{builds, tiny};
use crate::latency::FixedLatency;

fn stub(busy: bool, cache: &Path) -> CoreOptions {
    let mut sources = Sources::for_machine(&tiny()).unwrap();
    sources.files.retain(|file| file.path.ends_with("_pkg.sv") || file.path == "ms_core.sv");
    let core = &mut sources.files.last_mut().unwrap().text;
    let (ports, _) = core.split_once("\n);").unwrap();
    *core = format!("{ports});\nassign {{busy_o, fault_o}} = {{1'b{}, 4'd0}};\nendmodule\n", u8::from(busy));
    CoreOptions { sources: Some(sources), ..CoreOptions::new(cache) }
}

fn open(options: &CoreOptions) -> Result<Rtl, DeviceError> {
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
fn a_waveform_replaces_a_file_at_the_end_goes_into_a_stream_and_reports_a_full_disk() {
    use std::os::fd::AsRawFd;

    let folder = tempfile::tempdir().unwrap();
    let run = |path: &Path| {
        let waveform = Some(Waveform { path: path.to_owned(), cycles: 0..9 });
        let mut rtl = open(&CoreOptions { waveform, ..stub(false, &builds()) })?;
        rtl.run(Entry { address: 0, instructions: 0 }, &[0; 8]).map(|()| rtl)
    };
    let (path, link) = (folder.path().join("a core.vcd"), folder.path().join("link"));
    let read = || std::fs::read_to_string(&path).unwrap();
    std::fs::write(&path, "earlier").unwrap();
    std::os::unix::fs::symlink(&path, &link).unwrap();
    let rtl = run(&link).unwrap();
    assert_eq!(read(), "earlier");
    drop(rtl);
    assert!(read().contains("busy_o") && link.is_symlink());
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);

    std::fs::write(&path, "a log").unwrap();
    let log = std::fs::File::options().append(true).open(&path).unwrap();
    run(Path::new(&format!("/dev/fd/{}", log.as_raw_fd()))).unwrap();
    assert!(read().starts_with("a log") && read().contains("busy_o"));

    let message = run(Path::new("/dev/full")).err().unwrap().to_string();
    assert!(message.contains("/dev/full: No space left"), "{message}");
}

#[test]
fn a_core_of_an_earlier_isa_refuses_a_later_instruction_by_name() {
    let mut options = stub(false, &builds());
    let package = &mut options.sources.as_mut().unwrap().files[0].text;
    *package = package.replace(&format!("IsaVersion = {ISA_VERSION};"), "IsaVersion = 0;");
    let code = Arc::new(encode_program(&assemble("sync").unwrap()));
    let mut rtl = Rtl::new(&tiny(), code, 64, Box::new(FixedLatency::new(&tiny())), &options).unwrap();
    let message = rtl.run(Entry { address: 0, instructions: 1 }, &[0; 8]).unwrap_err().to_string();
    assert!(message.contains("the instruction `sync`, which came with version 1"), "{message}");
    assert_eq!(rtl.instruction_set().version(), 0);
}

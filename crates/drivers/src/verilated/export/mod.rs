//! One machine's RTL as the files that another design needs. `docs/integration.md` describes them.

mod design;
mod header;
mod rams;
mod vectors;

use millstream_isa::{DeviceError, Machine};

pub use self::vectors::{Recorder, Vectors};
use crate::verilated::SourceFile;
use crate::verilated::sources::written;

/// The module that a design instantiates.
pub const TOP: &str = "ms_axi_top";

/// Each file's path within the export, and its text. Fails if the core cannot be built for this machine.
pub fn files(
    machine: &Machine,
    vectors: &Vectors,
    read_only: &[u8],
) -> Result<Vec<(String, String)>, DeviceError> {
    let under = |folder: &str, files: Vec<SourceFile>| {
        Vec::from_iter(files.into_iter().map(|file| (format!("{folder}{}", file.path), file.text)))
    };
    let design = under("rtl/", design::sources(machine)?);
    let testbench = under("", written(Some("testbench/")));
    let list = |files: &[(String, String)], prefix: &str| {
        Vec::from_iter(files.iter().map(|(path, _)| format!("{prefix}{path}"))).join("\n")
    };
    let vectors = vectors.files(read_only);
    let copies =
        vectors.iter().map(|(path, _)| format!("      - {path}: {{file_type: user, copyto: {path}}}"));
    let clock_mhz = machine.platform.clock_mhz;
    let manifest = include_str!("templates/millstream.core")
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@DESIGN@", &list(&design, "      - "))
        .replace("@TESTBENCH@", &list(&testbench, "      - "))
        .replace("@VECTORS@", &Vec::from_iter(copies).join("\n"));
    let constraints = include_str!("templates/millstream.sdc")
        .replace("@MHZ@", &clock_mhz.to_string())
        .replace("@PERIOD@", &format!("{:.4}", 1000.0 / clock_mhz as f64));
    let others = [
        ("README.md", include_str!("templates/README.md").to_owned()),
        ("Makefile", include_str!("templates/Makefile").to_owned()),
        ("files.f", list(&design, "") + "\n"),
        ("millstream.core", manifest),
        ("millstream.sdc", constraints),
        ("millstream.h", header::text()),
        ("rams.csv", rams::table(machine)),
    ];
    Ok(others
        .map(|(path, text)| (path.to_owned(), text))
        .into_iter()
        .chain(design)
        .chain(testbench)
        .chain(vectors)
        .collect())
}

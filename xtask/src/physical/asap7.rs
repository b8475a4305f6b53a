//! Maps a design to ASAP7's regular-threshold cells, with RAMs as macros.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use millstream_drivers::verilated::Sources;
use xxhash_rust::xxh3::xxh3_64;

use super::netlist::{Design, Netlist};
use super::yosys::{Recipe, Yosys, scratch};
use super::{buffers, liberty};
use crate::shell::{Result, output, work_folder};

const RAM_MACRO: &str = include_str!("ms_ram_macro.sv");
const RAM_PREFIX: &str = "fakeram7_dp_";
pub const LOGIC_GROUPS: [&str; 4] = ["AO", "OA", "INVBUF", "SIMPLE"];
pub const FLIP_FLOP_GROUP: &str = "SEQ";
/// ABC's default script takes four times as long over a 32-bit sum.
const MAPPING: &str = "strash; dch; map -G 400; topo; buffer -p -c -N 6; topo; upsize; dnsize\n";
const CONSTRAINTS: &str = "set_driving_cell BUFx2_ASAP7_75t_R\nset_load 1.0\n";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Corner {
    Typical,
    Slow,
}

pub fn is_ram(kind: &str) -> bool {
    kind.starts_with(RAM_PREFIX)
}

pub fn is_flip_flop(kind: &str) -> bool {
    kind.contains("DFF")
}

/// A folder of Liberty files, plain or gzipped.
pub struct Library {
    folder: PathBuf,
    /// Holds the typical corner for Yosys. It is named by its contents, which so become part of the script.
    unpacked: PathBuf,
    /// In µm².
    areas: HashMap<String, f64>,
}

/// In µm².
#[derive(Clone, Copy, Default)]
pub struct Footprint {
    pub cells: f64,
    pub rams: f64,
}

impl Library {
    pub fn open(folder: &Path) -> Result<Self> {
        let mut library = Self { folder: folder.into(), unpacked: PathBuf::new(), areas: HashMap::new() };
        let (fresh, mut digest) = (scratch()?, 0);
        for group in LOGIC_GROUPS.into_iter().chain([FLIP_FLOP_GROUP]) {
            let text = library.cells(group, Corner::Typical)?;
            library.areas.extend(liberty::areas(&text));
            digest ^= xxh3_64(text.as_bytes());
            std::fs::write(fresh.path().join(format!("{group}.lib")), text)?;
        }
        library.unpacked = work_folder("netlists")?.join(format!("asap7-{digest:016x}"));
        if !library.unpacked.exists() {
            std::fs::rename(fresh.path(), &library.unpacked)?;
        }
        Ok(library)
    }

    pub fn cells(&self, group: &str, corner: Corner) -> Result<String> {
        let corner = if corner == Corner::Typical { "TT" } else { "SS" };
        self.read(&format!("asap7sc7p5t_{group}_RVT_{corner}_nldm"))
    }

    pub fn read(&self, name: &str) -> Result<String> {
        let [plain, zipped] = ["lib", "lib.gz"].map(|ending| self.folder.join(format!("{name}.{ending}")));
        if plain.exists() {
            Ok(std::fs::read_to_string(plain)?)
        } else if zipped.exists() {
            Ok(String::from_utf8(output(Command::new("gzip").arg("-dc").arg(zipped))?.stdout)?)
        } else {
            let folder = self.folder.display();
            Err(format!(
                "{folder} has no {name}.lib[.gz]; the repository siliconcompiler/lambdapdk has the files"
            )
            .into())
        }
    }

    /// Of a part's own cells.
    pub fn footprint(&mut self, part: &Netlist) -> Result<Footprint> {
        let mut total = Footprint::default();
        for kind in part.own_cells().map(|cell| &cell.kind) {
            if is_ram(kind) && !self.areas.contains_key(kind) {
                self.areas.extend(liberty::areas(&self.read(kind)?));
            }
            let area = self
                .areas
                .get(kind)
                .ok_or_else(|| format!("{} has a cell of the unexpected type {kind}", part.module))?;
            *if is_ram(kind) { &mut total.rams } else { &mut total.cells } += area;
        }
        Ok(total)
    }

    fn recipe(&self, module: &str) -> Recipe {
        // Yosys runs in a folder beside it.
        let folder = format!("../{}", self.unpacked.file_name().unwrap_or_default().display());
        let logic: String = LOGIC_GROUPS.map(|group| format!(" -liberty {folder}/{group}.lib")).concat();
        let script = format!(
            "synth -top {module} -flatten -noshare -nofsm -run :fine; opt -fast -full; memory_map; opt -fast -full; \
             techmap -map +/choices/kogge-stone.v -map +/techmap.v; opt -fast; splitnets; \
             rename -wire -suffix _reg t:$_*DFF*; \
             dfflibmap -liberty {folder}/{FLIP_FLOP_GROUP}.lib -dont_use DFFHQx4* -dont_use SDF*; \
             abc{logic} -dont_use *x1p*_ASAP7* -dont_use *xp*_ASAP7* -constr constraints -script mapping.abc; \
             read_liberty -lib {folder}/{FLIP_FLOP_GROUP}.lib; opt_clean -purge; delete t:$scopeinfo; rename -hide w:*"
        );
        let files = vec![("mapping.abc", MAPPING.into()), ("constraints", CONSTRAINTS.into())];
        Recipe { title: "to ASAP7".into(), script, files }
    }

    pub fn map(&self, yosys: &Yosys, sources: &Sources, top: &str) -> Result<Design> {
        let circuits = yosys.elaborate(sources, top, Some(RAM_MACRO))?;
        let mut design = yosys.map_all(&circuits, |part| self.recipe(part))?;
        design.parts.iter_mut().for_each(buffers::insert);
        Ok(design)
    }
}

//! Version 1, and how it becomes version 2. Parts that version 2 left as they were are defined there.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::Deserialize;

use super::v2::{self, Buffer, Demand, Dram, EMBEDDINGS, Embedding, LOGITS, Routes, Section, Span};

/// Every program took these, and used the same two buffers.
const ARGUMENTS: [&str; 5] = ["position", "rows", "logit_rows", "state_from", "state_to"];

#[derive(Deserialize)]
pub struct Image {
    manifest: Manifest,
    embedding: Embedding,
    text_files: Vec<(String, u64)>,
    checkpoint: String,
    config_digest: String,
    weights_digest: String,
    calibrated: bool,
}

#[derive(Deserialize)]
struct Manifest {
    family: String,
    machine: BTreeMap<String, MachinePart>,
    precision: Precision,
    recurrence: String,
    context: usize,
    dram: Dram,
    programs: Vec<Program>,
    embeddings: Buffer,
    logits: Buffer,
    routes: Vec<Routes>,
    recurrent: bool,
    rings: Vec<Span>,
    ring_slack: Option<usize>,
    weights: u64,
    weight_bytes: u64,
    demands: Vec<Demand>,
    draft_demands: Vec<Demand>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum MachinePart {
    Key(u64),
    Section(BTreeMap<String, u64>),
}

#[derive(Deserialize)]
struct Program {
    kind: String,
    entry: Entry,
    max_rows: usize,
    sections: Vec<Section>,
}

#[derive(Deserialize)]
struct Entry {
    address: u64,
    instructions: u32,
}

#[derive(Deserialize)]
struct Precision {
    weights: String,
    cache: Bits,
    state: Bits,
    #[serde(default)]
    rules: Vec<Rule>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum Bits {
    Eight = 8,
    Sixteen = 16,
    ThirtyTwo = 32,
}

#[derive(Deserialize)]
struct Rule {
    scope: Scope,
    format: String,
}

#[derive(Deserialize)]
struct Scope {
    family: Option<String>,
    layers: Option<Runs>,
    tensor: Option<String>,
    tokens: Option<Runs>,
}

type Runs = Vec<(usize, usize)>;

impl From<Image> for v2::Image {
    fn from(image: Image) -> Self {
        let manifest = image.manifest;
        let machine = dotted(manifest.machine);
        let key = |name: &str| machine.get(name).copied().unwrap_or(u64::MAX);
        Self {
            architecture: manifest.family,
            // It does not say how much of its machine it uses, so it is taken to need all.
            needs: v2::Needs {
                scratchpad_bytes: key("scratchpad.bytes"),
                loop_instructions: key("sequencer.loop_buffer_instructions"),
            },
            machine,
            precision: manifest.precision.into(),
            recurrence: manifest.recurrence,
            context: manifest.context,
            max_context: None,
            original_context: None,
            dram: manifest.dram,
            buffers: [(EMBEDDINGS.to_owned(), manifest.embeddings), (LOGITS.to_owned(), manifest.logits)]
                .into(),
            entry_points: manifest.programs.into_iter().map(Into::into).collect(),
            placements: Vec::new(),
            routes: manifest.routes,
            recurrent: manifest.recurrent,
            rings: manifest.rings,
            ring_slack: manifest.ring_slack,
            weights: manifest.weights,
            weight_bytes: manifest.weight_bytes,
            demands: manifest.demands,
            draft_demands: manifest.draft_demands,
            embedding: image.embedding,
            text_files: image.text_files,
            config_digest: image.config_digest,
            weights_digest: image.weights_digest,
            calibration: image.calibrated.then(Default::default),
            checkpoint: Some(image.checkpoint),
        }
    }
}

fn dotted(machine: BTreeMap<String, MachinePart>) -> BTreeMap<String, u64> {
    let mut keys = BTreeMap::new();
    for (name, part) in machine {
        match part {
            MachinePart::Key(value) => keys.extend([(name, value)]),
            MachinePart::Section(section) => {
                keys.extend(section.into_iter().map(|(key, value)| (format!("{name}.{key}"), value)))
            }
        }
    }
    keys
}

impl From<Program> for v2::EntryPoint {
    fn from(program: Program) -> Self {
        Self {
            name: program.kind,
            address: program.entry.address,
            instructions: program.entry.instructions,
            max_rows: program.max_rows,
            min_rows: None,
            tiling: None,
            arguments: ARGUMENTS.map(str::to_owned).into(),
            inputs: [(EMBEDDINGS.to_owned(), EMBEDDINGS.to_owned())].into(),
            outputs: [(LOGITS.to_owned(), LOGITS.to_owned())].into(),
            sections: program.sections,
        }
    }
}

impl From<Precision> for v2::Precision {
    fn from(precision: Precision) -> Self {
        let Precision { weights, cache, state, rules } = precision;
        // TOML reads a string as JSON writes it.
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let spelt = |runs: Runs| {
            Vec::from_iter(runs.iter().map(|(first, last)| format!("{first}-{last}"))).join(", ")
        };
        let is_uniform = rules.is_empty() && cache == Bits::Sixteen && state == Bits::ThirtyTwo;
        let mut map = format!(
            "version = 1\nweights = {}\ncache_bits = {}\nstate_bits = {}\n",
            quoted(&weights),
            cache as u8,
            state as u8
        );
        for Rule { scope, format } in rules {
            map += "\n[[rule]]\n";
            let fields = [
                ("family", scope.family),
                ("tensor", scope.tensor),
                ("layers", scope.layers.map(spelt)),
                ("tokens", scope.tokens.map(spelt)),
                ("format", Some(format)),
            ];
            for (key, value) in fields {
                if let Some(value) = value {
                    let _ = writeln!(map, "{key} = {}", quoted(&value));
                }
            }
        }
        Self { name: if is_uniform { weights } else { "mixed".to_owned() }, map }
    }
}

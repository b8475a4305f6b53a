//! Between the newest version's JSON and a [`Description`].

use std::collections::BTreeMap;

use millstream_isa::machine::KEYS;
use millstream_isa::{DramLayout, Entry, Format, Machine};

use super::v2::{self, EMBEDDINGS, FLOATS, LOGITS};
use crate::{
    Argument, Buffer, Calibration, Demand, Description, Element, Embedding, Flaw, Manifest, Needs, Origin,
    Placement, PrecisionMap, ProgramInfo, ProgramKind, Provenance, Recurrence, Routes, Section, Span, Tiling,
};

/// A value that is stored as a word.
trait Word: Copy + 'static {
    /// What a message calls it.
    const WHAT: &str;
    const ALL: &[Self];

    fn word(self) -> &'static str;

    fn from_word(word: &str) -> Result<Self, Flaw> {
        let known = Self::ALL.iter().copied().find(|value| value.word() == word);
        known.ok_or_else(|| Flaw::Unknown { what: Self::WHAT, name: word.to_owned() })
    }
}

macro_rules! words {
    ($type:ty, $what:literal, $($variant:ident = $word:literal),+) => {
        impl Word for $type {
            const WHAT: &str = $what;
            const ALL: &[Self] = &[$(Self::$variant),+];

            fn word(self) -> &'static str {
                match self {
                    $(Self::$variant => $word),+
                }
            }
        }
    };
}

words!(Element, "element type", Bf16 = "bf16", F16 = "f16", F32 = "f32");
words!(Recurrence, "form of recurrence", Stepwise = "stepwise", Chunked = "chunked");
words!(
    ProgramKind,
    "entry point",
    Decode = "decode",
    Prefill = "prefill",
    Verify = "verify",
    Draft = "draft",
    Prompt = "prompt"
);
words!(
    Argument,
    "argument",
    Position = "position",
    Rows = "rows",
    LogitRows = "logit_rows",
    StateFrom = "state_from",
    StateTo = "state_to"
);

impl Word for Format {
    const WHAT: &str = "weight format";
    const ALL: &[Self] = Self::ALL;

    fn word(self) -> &'static str {
        self.name()
    }
}

pub(super) fn describe(image: v2::Image, isa_version: u32) -> Result<Description, Flaw> {
    let mut programs = Vec::new();
    for entry_point in image.entry_points {
        if let Ok(kind) = ProgramKind::from_word(&entry_point.name) {
            programs.push(describe_program(kind, entry_point, &image.buffers)?);
        }
    }
    let manifest = Manifest {
        architecture: image.architecture,
        machine: describe_machine(&image.machine)?,
        needs: Needs {
            scratchpad_bytes: image.needs.scratchpad_bytes,
            loop_instructions: image.needs.loop_instructions,
        },
        precision: PrecisionMap { name: image.precision.name, text: image.precision.map },
        recurrence: Recurrence::from_word(&image.recurrence)?,
        dram: DramLayout { read_only_bytes: image.dram.read_only_bytes, total_bytes: image.dram.total_bytes },
        programs,
        placements: image.placements.into_iter().map(describe_placement).collect::<Result<_, _>>()?,
        routes: image
            .routes
            .iter()
            .map(|routes| Routes { layer: routes.layer, weights: routes.weights.into() })
            .collect(),
        rings: image.rings.iter().map(|ring| Span { address: ring.address, bytes: ring.bytes }).collect(),
        demands: image.demands.into_iter().map(Into::into).collect(),
        draft_demands: image.draft_demands.into_iter().map(Into::into).collect(),
        context: image.context,
        max_context: image.max_context,
        original_context: image.original_context,
        recurrent: image.recurrent,
        ring_slack: image.ring_slack,
        weights: image.weights,
        weight_bytes: image.weight_bytes,
    };
    let table = image.embedding;
    Ok(Description {
        manifest,
        isa_version,
        embedding: Embedding {
            rows: table.rows,
            cols: table.cols,
            element: Element::from_word(&table.element)?,
        },
        text_files: image.text_files,
        provenance: Provenance {
            checkpoint: image.checkpoint,
            config_digest: image.config_digest,
            weights_digest: image.weights_digest,
            calibration: image.calibration.map(describe_calibration),
        },
    })
}

fn describe_calibration(stored: v2::Calibration) -> Calibration {
    let v2::Calibration { fingerprints, head_centre, copied_from } = stored;
    Calibration { fingerprints, head_centre, copied_from }
}

fn describe_placement(stored: v2::Placement) -> Result<Placement, Flaw> {
    let v2::Placement { tensor, first_element, draft, first_row, rows, cols, format, address } = stored;
    let format = (format != FLOATS).then(|| Format::from_word(&format)).transpose()?;
    let rows = first_row..first_row.saturating_add(rows);
    Ok(Placement { tensor, first_element, is_draft: draft, rows, cols, format, address })
}

fn store_placement(placement: &Placement) -> v2::Placement {
    let Placement { tensor, first_element, is_draft, rows, cols, format, address } = placement.clone();
    let format = format.map_or(FLOATS, Format::name).to_owned();
    let (first_row, rows) = (rows.start, rows.len());
    v2::Placement { tensor, first_element, draft: is_draft, first_row, rows, cols, format, address }
}

fn describe_machine(stored: &BTreeMap<String, u64>) -> Result<Machine, Flaw> {
    let known = KEYS.iter().filter_map(|key| Some((key.name, *stored.get(key.name)?)));
    Machine::from_stored(known).map_err(|_| Flaw::Contradiction)
}

fn describe_program(
    kind: ProgramKind,
    stored: v2::EntryPoint,
    buffers: &BTreeMap<String, v2::Buffer>,
) -> Result<ProgramInfo, Flaw> {
    // An output can be left unread, but an input cannot be left unwritten.
    if let Some(role) = stored.inputs.keys().find(|&role| role != EMBEDDINGS) {
        return Err(Flaw::Unknown { what: "input", name: role.clone() });
    }
    let buffer = |name: Option<&String>| {
        name.and_then(|name| buffers.get(name)).copied().map(Buffer::from).ok_or(Flaw::Contradiction)
    };
    let section = |section: v2::Section| Section {
        start: section.start,
        origin: Origin { label: section.label, layer: section.layer },
    };
    Ok(ProgramInfo {
        kind,
        entry: Entry { address: stored.address, instructions: stored.instructions },
        min_rows: stored.min_rows.unwrap_or(1),
        max_rows: stored.max_rows,
        tiling: stored.tiling.map_or_else(
            || one_tile(stored.max_rows),
            |v2::Tiling { stages, tiles, spilled_bytes }| Tiling { stages, tiles, spilled_bytes },
        ),
        arguments: stored.arguments.iter().map(|word| Argument::from_word(word)).collect::<Result<_, _>>()?,
        embeddings: buffer(stored.inputs.get(EMBEDDINGS))?,
        logits: buffer(stored.outputs.get(LOGITS))?,
        sections: stored.sections.into_iter().map(section).collect(),
    })
}

fn one_tile(tokens: usize) -> Tiling {
    Tiling { stages: 1, tiles: vec![tokens], spilled_bytes: 0 }
}

pub(super) fn store(description: &Description) -> v2::Image {
    let Description { manifest, embedding, text_files, provenance, isa_version: _ } = description;
    let mut buffers = BTreeMap::new();
    v2::Image {
        architecture: manifest.architecture.clone(),
        machine: manifest.machine.to_stored().map(|(key, value)| (key.to_owned(), value)).collect(),
        needs: v2::Needs {
            scratchpad_bytes: manifest.needs.scratchpad_bytes,
            loop_instructions: manifest.needs.loop_instructions,
        },
        precision: v2::Precision {
            name: manifest.precision.name.clone(),
            map: manifest.precision.text.clone(),
        },
        recurrence: manifest.recurrence.word().to_owned(),
        dram: v2::Dram {
            read_only_bytes: manifest.dram.read_only_bytes,
            total_bytes: manifest.dram.total_bytes,
        },
        entry_points: manifest.programs.iter().map(|program| store_program(program, &mut buffers)).collect(),
        buffers,
        placements: manifest.placements.iter().map(store_placement).collect(),
        routes: manifest
            .routes
            .iter()
            .map(|routes| v2::Routes { layer: routes.layer, weights: routes.weights.into() })
            .collect(),
        rings: manifest
            .rings
            .iter()
            .map(|ring| v2::Span { address: ring.address, bytes: ring.bytes })
            .collect(),
        demands: manifest.demands.iter().map(Into::into).collect(),
        draft_demands: manifest.draft_demands.iter().map(Into::into).collect(),
        context: manifest.context,
        max_context: manifest.max_context,
        original_context: manifest.original_context,
        recurrent: manifest.recurrent,
        ring_slack: manifest.ring_slack,
        weights: manifest.weights,
        weight_bytes: manifest.weight_bytes,
        embedding: v2::Embedding {
            rows: embedding.rows,
            cols: embedding.cols,
            element: embedding.element.word().to_owned(),
        },
        text_files: text_files.clone(),
        config_digest: provenance.config_digest.clone(),
        weights_digest: provenance.weights_digest.clone(),
        calibration: provenance.calibration.as_ref().map(store_calibration),
        checkpoint: None,
    }
}

fn store_calibration(calibration: &Calibration) -> v2::Calibration {
    let Calibration { fingerprints, head_centre, copied_from } = calibration.clone();
    v2::Calibration { fingerprints, head_centre, copied_from }
}

/// Adds the program's buffers to `buffers`. Each is named for its role, and for the program too if that name is taken.
fn store_program(program: &ProgramInfo, buffers: &mut BTreeMap<String, v2::Buffer>) -> v2::EntryPoint {
    let name = program.kind.word();
    let mut declare = |role: &str, buffer: v2::Buffer| {
        let is_taken = buffers.get(role).is_some_and(|other| *other != buffer);
        let buffer_name = if is_taken { format!("{name}.{role}") } else { role.to_owned() };
        buffers.insert(buffer_name.clone(), buffer);
        BTreeMap::from([(role.to_owned(), buffer_name)])
    };
    let section = |section: &Section| v2::Section {
        start: section.start,
        label: section.origin.label.clone(),
        layer: section.origin.layer,
    };
    v2::EntryPoint {
        name: name.to_owned(),
        address: program.entry.address,
        instructions: program.entry.instructions,
        max_rows: program.max_rows,
        min_rows: Some(program.min_rows).filter(|&rows| rows > 1),
        tiling: Some(program.tiling.clone())
            .filter(|tiling| *tiling != one_tile(program.max_rows))
            .map(|Tiling { stages, tiles, spilled_bytes }| v2::Tiling { stages, tiles, spilled_bytes }),
        arguments: program.arguments.iter().map(|argument| argument.word().to_owned()).collect(),
        inputs: declare(EMBEDDINGS, program.embeddings.into()),
        outputs: declare(LOGITS, program.logits.into()),
        sections: program.sections.iter().map(section).collect(),
    }
}

impl From<v2::Buffer> for Buffer {
    fn from(v2::Buffer { address, stride, width }: v2::Buffer) -> Self {
        Self { address, stride, width }
    }
}

impl From<Buffer> for v2::Buffer {
    fn from(Buffer { address, stride, width }: Buffer) -> Self {
        Self { address, stride, width }
    }
}

impl From<v2::Demand> for Demand {
    fn from(stored: v2::Demand) -> Self {
        // Version 1 has only FLOPs, of which a product is two. They do not tell which products are 16 bits wide.
        let is_product = stored.weight_bytes + stored.expert_bytes > 0
            && stored.state_bytes == 0
            && !stored.label.ends_with("norm");
        Self {
            passes: stored.passes.unwrap_or(if is_product { stored.flops / 2 } else { 0 }),
            position_passes: stored.position_passes.unwrap_or(stored.position_flops / 2),
            origin: Origin { label: stored.label, layer: stored.layer },
            flops: stored.flops,
            weight_bytes: stored.weight_bytes,
            token_read_bytes: stored.token_read_bytes,
            token_write_bytes: stored.token_write_bytes,
            state_bytes: stored.state_bytes,
            expert_bytes: stored.expert_bytes,
            position_flops: stored.position_flops,
            position_bytes: stored.position_bytes,
            window: stored.window,
        }
    }
}

impl From<&Demand> for v2::Demand {
    fn from(demand: &Demand) -> Self {
        Self {
            label: demand.origin.label.clone(),
            layer: demand.origin.layer,
            flops: demand.flops,
            passes: Some(demand.passes),
            position_passes: Some(demand.position_passes),
            weight_bytes: demand.weight_bytes,
            token_read_bytes: demand.token_read_bytes,
            token_write_bytes: demand.token_write_bytes,
            state_bytes: demand.state_bytes,
            expert_bytes: demand.expert_bytes,
            position_flops: demand.position_flops,
            position_bytes: demand.position_bytes,
            window: demand.window,
        }
    }
}

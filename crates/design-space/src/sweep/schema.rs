//! The lines of a sweep's journal. The first describes the sweep, and each of the others is a result.
//!
//! Version 2 stamps each result with what made it, and describes the machine by its keys and each precision as the
//! text of its map. Version 1 is converted as it is read. Its results have no stamp, so they count as stale.

use millstream_isa::Machine;
use millstream_quantize::Precision;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::point::{Counts, Outcome, Phase, Recheck, Rejection};
use super::{Axis, Sweep, SweptModel};
use crate::{Design, Setting};

/// The version of a sweep's files that this release writes.
pub(super) const SWEEP_VERSION: u64 = 2;

/// A journal's first line.
#[derive(Serialize, Deserialize)]
pub(super) struct Heading {
    pub(super) version: u64,
    /// All that decides the results, besides the code.
    #[serde(default)]
    pub(super) sweep: Value,
}

impl Heading {
    pub(super) fn of(sweep: &Sweep) -> Self {
        let Design { options, position, prefill } = &sweep.base;
        let of_model = |model: &SweptModel| {
            let weights: u64 = model.graph.banks.iter().map(|bank| bank.weights()).sum();
            json!({"name": model.name, "weights": weights})
        };
        let of_setting = |setting: &Setting| match setting {
            Setting::Precision(name, map) => json!({"precision": name, "map": map.to_toml()}),
            _ => json!({setting.key(): setting.value()}),
        };
        let of_settings = |settings: &Vec<Setting>| Value::from_iter(settings.iter().map(of_setting));
        let of_axis = |axis: &Axis| Value::from_iter(axis.0.iter().map(of_settings));
        let description = json!({
            "models": Value::from_iter(sweep.models.iter().map(of_model)),
            "configs": Value::from_iter(sweep.models.iter().map(|model| model.config_digest.as_str())),
            "axes": Value::from_iter(sweep.axes.iter().map(of_axis)),
            "machine": machine_keys(&options.machine),
            "set": of_settings(&sweep.fixed),
            "precision": options.precision.to_toml(),
            "recurrence": options.recurrence.name(),
            "context": options.context,
            "chunk": options.chunk,
            "position": position,
            "prefill": prefill,
            "engine": sweep.engine.name(),
            "seed": sweep.seed,
        });
        Self { version: SWEEP_VERSION, sweep: description }
    }

    /// The description as this release would write it, or `None` if it is damaged. Machines and maps go through their
    /// own readers, so that a key which has been added since changes nothing.
    pub(super) fn into_current(self) -> Option<Value> {
        let Value::Object(mut sweep) = self.sweep else { return None };
        match self.version {
            1 => upgrade_version_1(&mut sweep)?,
            SWEEP_VERSION => {}
            _ => return None,
        }
        let stored =
            sweep.get("machine")?.as_object()?.iter().map(|(key, value)| Some((key, value.as_u64()?)));
        // A machine that this release does not know is left as it is, and so is another sweep's.
        if let Ok(machine) = Machine::from_stored(stored.collect::<Option<Vec<_>>>()?) {
            sweep.insert("machine".to_owned(), machine_keys(&machine));
        }
        for map in precision_maps(&mut sweep) {
            *map = Precision::from_toml(map.as_str()?).ok()?.to_toml().into();
        }
        Some(sweep.into())
    }
}

fn machine_keys(machine: &Machine) -> Value {
    Value::from_iter(machine.to_stored())
}

/// The base's, and those of settings.
fn precision_maps(sweep: &mut Map<String, Value>) -> Vec<&mut Value> {
    fn in_settings(value: &mut Value) -> Vec<&mut Value> {
        match value {
            Value::Array(items) => items.iter_mut().flat_map(in_settings).collect(),
            setting => setting.get_mut("map").into_iter().collect(),
        }
    }
    let mut maps = Vec::new();
    for (field, value) in sweep {
        match field.as_str() {
            "precision" => maps.push(value),
            "set" | "axes" => maps.extend(in_settings(value)),
            _ => {}
        }
    }
    maps
}

fn upgrade_version_1(sweep: &mut Map<String, Value>) -> Option<()> {
    for model in sweep.get_mut("models")?.as_array_mut()? {
        model.as_object_mut()?.remove("family");
    }
    let mut keys = Map::new();
    for (name, entry) in sweep.get("machine")?.as_object()? {
        match entry.as_object() {
            Some(section) => {
                keys.extend(section.iter().map(|(key, value)| (format!("{name}.{key}"), value.clone())))
            }
            None => keys.extend([(name.clone(), entry.clone())]),
        }
    }
    sweep.insert("machine".to_owned(), keys.into());
    for map in precision_maps(sweep) {
        *map = MapVersion1::deserialize(&*map).ok()?.to_toml().into();
    }
    Some(())
}

#[derive(Deserialize)]
struct MapVersion1 {
    weights: String,
    cache: BitsVersion1,
    state: BitsVersion1,
    #[serde(default)]
    rules: Vec<RuleVersion1>,
}

#[derive(Clone, Copy, Deserialize)]
enum BitsVersion1 {
    Eight = 8,
    Sixteen = 16,
    ThirtyTwo = 32,
}

#[derive(Deserialize)]
struct RuleVersion1 {
    scope: ScopeVersion1,
    format: String,
}

#[derive(Deserialize)]
struct ScopeVersion1 {
    family: Option<String>,
    layers: Option<Vec<(u64, u64)>>,
    tensor: Option<String>,
    tokens: Option<Vec<(u64, u64)>>,
}

impl MapVersion1 {
    fn to_toml(&self) -> String {
        // JSON's strings are TOML's too.
        let line = |key: &str, value: &str| format!("{key} = {}\n", json!(value));
        let runs = |runs: &Vec<(u64, u64)>| {
            Vec::from_iter(runs.iter().map(|(first, last)| format!("{first}-{last}"))).join(",")
        };
        let mut text = line("weights", &self.weights);
        text += &format!("cache_bits = {}\nstate_bits = {}\n", self.cache as u8, self.state as u8);
        for RuleVersion1 { scope, format } in &self.rules {
            let fields = [
                ("family", scope.family.clone()),
                ("layers", scope.layers.as_ref().map(runs)),
                ("tensor", scope.tensor.clone()),
                ("tokens", scope.tokens.as_ref().map(runs)),
                ("format", Some(format.clone())),
            ];
            text += "[[rule]]\n";
            text.extend(fields.iter().filter_map(|(key, value)| Some(line(key, value.as_ref()?))));
        }
        text
    }
}

/// Every line but the first.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Line {
    Point(PointLine),
    Recheck(RecheckLine),
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct PointLine {
    index: usize,
    /// These two follow from the index. They are for people who watch a sweep.
    model: String,
    settings: Map<String, Value>,
    cycles: Option<u64>,
    floor_cycles: Option<u64>,
    prefill_cycles: Option<u64>,
    prefill_tokens: Option<usize>,
    chunk: Option<usize>,
    estimated: Option<[bool; 2]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    out_of_range: Option<String>,
    reason: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    untrusted: bool,
    stamp: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct RecheckLine {
    index: usize,
    phase: String,
    simulated_cycles: u64,
    stamp: Option<String>,
}

/// What a line says.
pub(super) enum Record {
    Point(usize, Outcome),
    Recheck(Recheck),
}

impl Line {
    pub(super) fn new(record: Record, sweep: &Sweep, stamp: &str) -> Self {
        let stamp = Some(stamp.to_owned());
        let (index, outcome) = match record {
            Record::Point(index, outcome) => (index, outcome),
            Record::Recheck(Recheck { index, phase, simulated_cycles }) => {
                return Self::Recheck(RecheckLine {
                    index,
                    phase: phase.name().to_owned(),
                    simulated_cycles,
                    stamp,
                });
            }
        };
        let model = sweep.model(index).name.clone();
        let blank =
            PointLine { index, model, settings: sweep.varied_values(index), stamp, ..PointLine::default() };
        Self::Point(match outcome {
            Ok(counts) => PointLine {
                cycles: Some(counts.cycles),
                floor_cycles: Some(counts.floor_cycles),
                prefill_cycles: Some(counts.prefill_cycles),
                prefill_tokens: Some(counts.prefill_tokens),
                chunk: Some(counts.chunk),
                estimated: Some(counts.estimated),
                out_of_range: counts.out_of_range,
                ..blank
            },
            Err(Rejection { reason, untrusted }) => PointLine { reason: Some(reason), untrusted, ..blank },
        })
    }

    /// The point that it is about.
    pub(super) fn index(&self) -> usize {
        match self {
            Self::Point(PointLine { index, .. }) | Self::Recheck(RecheckLine { index, .. }) => *index,
        }
    }

    /// Tells the compiler and the cost model that made it from any others.
    pub(super) fn stamp(&self) -> Option<&str> {
        match self {
            Self::Point(PointLine { stamp, .. }) | Self::Recheck(RecheckLine { stamp, .. }) => {
                stamp.as_deref()
            }
        }
    }

    /// `None` if it lacks something.
    pub(super) fn into_record(self) -> Option<Record> {
        let positive = |cycles: Option<u64>| cycles.filter(|&cycles| cycles > 0);
        Some(match self {
            Self::Point(PointLine { index, reason: Some(reason), untrusted, .. }) => {
                Record::Point(index, Err(Rejection { reason, untrusted }))
            }
            Self::Point(line) => {
                let counts = Counts {
                    cycles: positive(line.cycles)?,
                    floor_cycles: line.floor_cycles?,
                    prefill_cycles: positive(line.prefill_cycles)?,
                    prefill_tokens: line.prefill_tokens?,
                    chunk: line.chunk?,
                    estimated: line.estimated?,
                    out_of_range: line.out_of_range,
                };
                Record::Point(line.index, Ok(counts))
            }
            Self::Recheck(line) => Record::Recheck(Recheck {
                index: line.index,
                phase: Phase::ALL.into_iter().find(|phase| phase.name() == line.phase)?,
                simulated_cycles: positive(Some(line.simulated_cycles))?,
            }),
        })
    }
}

#[test]
fn a_map_of_version_1_becomes_its_text() {
    let stored = json!({"weights": "w6", "cache": "Eight", "state": "Sixteen", "rules": [
        {"scope": {"family": "mlp", "layers": [[0, 3], [7, 7]], "tensor": "up_*"}, "format": "w4"},
        {"scope": {"family": "head", "layers": null, "tensor": null, "tokens": [[0, 4095]]}, "format": "w8"},
    ]});
    let text = "weights = 'w6'\ncache_bits = 8\nstate_bits = 16
        [[rule]]\nfamily = 'mlp'\nlayers = '0-3, 7'\ntensor = 'up_*'\nformat = 'w4'
        [[rule]]\nfamily = 'head'\ntokens = '0-4095'\nformat = 'w8'";
    let converted = MapVersion1::deserialize(&stored).unwrap().to_toml();
    assert_eq!(Precision::from_toml(&converted).unwrap(), Precision::from_toml(text).unwrap());
}

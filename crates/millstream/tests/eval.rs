//! What `eval` tells a researcher, against the same figures worked out in other ways.

mod common;

use common::{ARCHITECTURES, Desk, fixture, floats};
use millstream_graph::evaluate;
use millstream_import::Checkpoint;
use serde_json::{Value, json};

const TEXT: &str = "--text text.txt --window 32 --positions 64";
/// The one tensor that [`with_ternary_copy`] rounds.
const TERNARY_MAP: &str = "weights = 'w16'
rule = [{tensor = 'down_proj', layers = 1, format = {levels = [-1, 0, 1], group = 'row'}}]";

fn desk(model: &str) -> Desk {
    let desk = Desk::with(model);
    desk.write("text.txt", std::fs::read(fixture("../LICENSE")).unwrap());
    desk
}

fn figure(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value}"))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn records(desk: &Desk, name: &str) -> Vec<Value> {
    desk.read(name)
        .split_inclusive(|&byte| byte == b'\n')
        .map(|line| serde_json::from_slice(line).unwrap())
        .collect()
}

/// The first tokens of a text.
fn ids(desk: &Desk, text: &str, count: usize) -> Vec<u32> {
    let output =
        desk.command("chat model --raw --max-tokens 1 --json").arg(format!("--prompt={text}")).output();
    let reply: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    list(&reply["prompt_ids"])[..count].iter().map(|id| id.as_u64().unwrap() as u32).collect()
}

/// Each position's, from the `logits` command.
fn log_probabilities(desk: &Desk, model: &str, ids: &[u32]) -> Vec<Vec<f64>> {
    desk.write("ids.json", json!(ids).to_string());
    desk.text(&format!("logits {model} --ids ids.json -o out"));
    let (shape, logits) = floats(&desk.read("out"), "logits");
    let normalise = |row: &[f32]| {
        let total: f64 = row.iter().map(|&x| f64::from(x).exp()).sum();
        row.iter().map(|&x| f64::from(x) - total.ln()).collect()
    };
    logits.chunks(shape[1]).map(normalise).collect()
}

fn kl(p: &[f64], q: &[f64]) -> f64 {
    p.iter().zip(q).map(|(p, q)| p.exp() * (p - q)).sum()
}

#[test]
fn each_position_has_the_figures_that_logits_give() {
    let desk = desk("llama");
    let turns =
        [("user", "Who came?"), ("assistant", "=Nobody, \"sir\"."), ("user", "Why?"), ("assistant", "Rain.")];
    let messages = turns.map(|(role, content)| json!({"role": role, "content": content}));
    desk.write("chat.jsonl", json!({"messages": messages}).to_string());
    let eval = "eval model --precision w4 --text chat.jsonl --assistant-only --positions 18";
    let report = desk.json(&format!("{eval} --per-token tokens.jsonl"));
    let tokens = records(&desk, "tokens.jsonl");
    let said = String::from_iter(tokens.iter().filter_map(|token| token["text"].as_str()));
    assert!(said.starts_with("=Nobody, \"sir\".<|im_end|>R") && tokens.len() == 18, "{said}");

    let rendered = turns.map(|(role, content)| format!("<|im_start|>{role}\n{content}<|im_end|>\n")).concat();
    let ids = ids(&desk, &rendered, figure(&tokens[17]["position"]) as usize + 2);
    let [p, q] =
        ["w16", "w4"].map(|format| log_probabilities(&desk, &format!("model --precision {format}"), &ids));
    let top = |row: &[f64]| (0..row.len()).max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap();
    for token in &tokens {
        let at = figure(&token["position"]) as usize;
        let (p, q, next) = (&p[at], &q[at], ids[at + 1] as usize);
        assert!(
            token["id"] == next && token["baseline_top_id"] == top(p) && token["top_id"] == top(q),
            "{token}"
        );
        for (field, expected) in [("kl", kl(p, q)), ("baseline_logprob", p[next]), ("logprob", q[next])] {
            assert!((figure(&token[field]) - expected).abs() < 1e-5, "{field} of {token}");
        }
    }
    let worst = &report["worst"][0];
    assert!(tokens.iter().all(|token| figure(&token["kl"]) <= figure(&worst["kl"])));
    assert!(rendered.contains(&format!(
        "{}{}",
        worst["context"].as_str().unwrap(),
        worst["text"].as_str().unwrap()
    )));

    desk.text(&format!("{eval} --per-token tokens.csv"));
    let file = desk.read("tokens.csv");
    let mut csv = csv::Reader::from_reader(&file[..]);
    assert!(csv.headers().unwrap().iter().eq(tokens[0].as_object().unwrap().keys()));
    let texts = Vec::from_iter(csv.records().map(|record| record.unwrap()[6].to_owned()));
    assert_eq!(texts.concat(), format!("'{said}"));
    desk.refuses(&format!("{eval} --per-token chat.jsonl"), "one of the command's inputs");
}

#[test]
fn several_candidates_have_their_own_figures_and_paired_differences() {
    let desk = desk("llama");
    desk.write(
        "map.toml",
        "weights = 'w5'\nrule = [{tokens = '0-63', format = 'w8'}, {layers = 1, format = 'w6'}]",
    );
    desk.text("compile model --precision map.toml -o image");
    let text = "--text text.txt --window 32 --positions 320";
    let command = format!("eval model image --precision w4 --precision w8 {text}");
    let all = desk.json(&command);
    for (candidate, alone) in list(&all["candidates"]).iter().zip(["model --precision w4", "model", "image"])
    {
        assert_eq!(*candidate, desk.json(&format!("eval {alone} {text}"))["candidates"][0]);
        let [low, high] = [0, 1].map(|end| figure(&candidate["intervals"]["kl_mean"][end]));
        assert!(low < figure(&candidate["kl_mean"]) && figure(&candidate["kl_mean"]) < high, "{candidate}");
    }
    let kls = Vec::from_iter(list(&all["candidates"]).iter().map(|candidate| figure(&candidate["kl_mean"])));
    let differences = list(&all["differences"]).iter().filter(|difference| difference["figure"] == "kl_mean");
    let expected =
        [("w8", "w4", kls[1] - kls[0]), ("image", "w4", kls[2] - kls[0]), ("image", "w8", kls[2] - kls[1])];
    assert_eq!(differences.clone().count(), expected.len());
    for (found, (candidate, minus, difference)) in differences.zip(expected) {
        assert!(found["candidate"] == candidate && found["minus"] == minus, "{found}");
        assert!((figure(&found["difference"]) - difference).abs() < 1e-12, "{found}");
        assert!(list(&found["interval"]).iter().all(|end| figure(end) * difference > 0.0), "{found}");
    }
    assert_ne!(desk.json(&format!("{command} --seed 1"))["intervals"], all["intervals"]);

    let image = &all["candidates"][2];
    let tensors = list(&image["tensors"]);
    for tensor in tensors {
        let is_first_band = tensor["tokens"] == json!([0, 63]);
        assert_eq!(
            tensor["format"],
            if is_first_band {
                "w8"
            } else if tensor["layer"] == 1 {
                "w6"
            } else {
                "w5"
            }
        );
    }
    let total = |term: &dyn Fn(&Value) -> f64| {
        tensors.iter().map(|one| figure(&one["weights"]) * term(one)).sum::<f64>()
    };
    let bits = total(&|tensor| figure(&tensor["bits_per_weight"])) / total(&|_| 1.0);
    assert!((bits - figure(&image["bits_per_weight"])).abs() < 1e-9);

    desk.write("mine.toml", format!("kl_mean = {}", kls[0] / 4.0));
    let judged = desk.fails(
        "eval model --precision w8 --precision w4 --window 32 --contract mine.toml",
        1,
        "w4: mine.toml",
    );
    assert!(judged["verdict"] == "fail" && judged["candidates"][0]["verdict"] == "pass");
    desk.refuses("eval model --precision w4 --precision w4", "given twice");
    desk.refuses("eval image --precision w4 --precision w8", "compiled already");
    desk.refuses(
        &format!("eval {} image", fixture("models/qwen3").display()),
        "image: the image was not compiled from",
    );
}

#[test]
fn w16_is_all_but_the_float_model_in_every_architecture() {
    for name in ARCHITECTURES {
        let report =
            desk(name).json(&format!("eval model --precision w16 --float-baseline --layer-errors {TEXT}"));
        assert!(
            report["against"] == "float" && figure(&report["kl_mean"]) < 1e-5,
            "{name}: {}",
            report["kl_mean"]
        );
        assert_eq!(
            report["route_mixture_mean"].is_null(),
            !["qwen3_5_moe", "kimi_linear", "nemotron_h"].contains(&name)
        );
        assert!(report["route_mixture_mean"].as_f64().unwrap_or(0.0) < 1e-3, "{name}");
        let layers = list(&report["layers"]);
        assert!(
            layers.len() > 1 && (0..).zip(layers).all(|(number, layer)| layer["layer"] == number),
            "{name}"
        );
        assert!(
            layers.iter().all(|layer| (1e-7..1e-3).contains(&figure(&layer["error"]))),
            "{name}: {layers:?}"
        );
    }
}

/// Adds the checkpoint `copy`, which has the weights that [`TERNARY_MAP`] gives. Those are exact in bfloat16.
fn with_ternary_copy(desk: &Desk) {
    std::fs::create_dir(desk.path("copy")).unwrap();
    desk.write("copy/config.json", desk.read("model/config.json"));
    let mut file = desk.read("model/model.safetensors");
    let (header, tensors) = safetensors::SafeTensors::read_metadata(&file).unwrap();
    let tensor = tensors.info("model.layers.1.mlp.down_proj.weight").unwrap();
    let (start, end) = tensor.data_offsets;
    for row in file[8 + header..][start..end].as_chunks_mut::<2>().0.chunks_mut(tensor.shape[1]) {
        let value = |&[low, high]: &[u8; 2]| f32::from_le_bytes([0, 0, low, high]);
        let peak = row.iter().map(value).map(f32::abs).fold(0.0, f32::max);
        for bytes in row {
            let level =
                f32::from(i8::from(value(bytes) > peak / 2.0) - i8::from(value(bytes) <= -peak / 2.0));
            bytes.copy_from_slice(&(level * peak).to_le_bytes()[2..]);
        }
    }
    desk.write("copy/model.safetensors", file);
}

#[test]
fn a_format_of_ones_own_is_judged_as_a_checkpoint_so_rounded_and_its_layer_is_found() {
    let desk = desk("llama");
    let text =
        "It was late, and he went home. Nobody knew why, or would say so to the little man at the door.";
    desk.write("text.txt", text);
    desk.write("map.toml", TERNARY_MAP);
    with_ternary_copy(&desk);
    let eval = "eval model --precision map.toml --text text.txt --window 24 --positions 12 --from-start";
    let report = desk.json(&format!("{eval} --float-baseline --layer-errors"));
    let ids = ids(&desk, text, 24);
    let [p, q] =
        ["model", "copy"].map(|model| log_probabilities(&desk, &format!("{model} --precision w16"), &ids));
    let expected = (12..24).map(|at| kl(&p[at], &q[at])).sum::<f64>() / 12.0;
    assert!(
        (figure(&report["kl_mean"]) / expected - 1.0).abs() < 1e-2,
        "{} is not {expected}",
        report["kl_mean"]
    );
    assert!(report["runs_on_device"] == false && desk.text(eval).contains("NOT RUNNABLE ON THE DEVICE"));

    let [exact, rounded] = ["model", "copy"].map(|folder| {
        let checkpoint = Checkpoint::open(desk.path(folder)).unwrap();
        let model = checkpoint.model().unwrap();
        let last_residual = model.main.nodes.iter().rposition(|node| node.label == "residual").unwrap();
        evaluate(&model, &checkpoint, &ids).unwrap().main.values[last_residual].clone()
    });
    let square = |at: usize| {
        let error: f64 = exact[at].iter().zip(&rounded[at]).map(|(x, y)| (x - y).powi(2)).sum();
        error / exact[at].iter().map(|x| x * x).sum::<f64>()
    };
    let expected = ((12..24).map(square).sum::<f64>() / 12.0).sqrt();
    let errors = Vec::from_iter(list(&report["layers"]).iter().map(|layer| figure(&layer["error"])));
    assert!(
        errors[0] < 1e-3 && (errors[errors.len() - 1] / expected - 1.0).abs() < 1e-3,
        "{errors:?} {expected}"
    );
    for tensor in list(&report["tensors"]).iter().filter(|tensor| tensor["family"] != "head") {
        let is_ternary = tensor["tensor"] == "model.layers.1.mlp.down_proj.weight";
        assert!(
            (figure(&tensor["error"]) > 1e-2) == is_ternary && tensor["runs_on_device"] != is_ternary,
            "{tensor}"
        );
    }

    for command in ["compile model", "profile model", "chat model -p a"] {
        desk.refuses(
            &format!("{command} --precision map.toml"),
            "map.toml: the device cannot run the format",
        );
    }
    desk.refuses("bench model --precision nvfp4", "only `eval` takes it");
    desk.refuses("eval model --precision nf4 --calibrate text.txt", "rounded plainly");
}

#[test]
fn a_tied_head_takes_a_format_of_ones_own_in_bands_and_leaves_the_embedding() {
    let desk = desk("qwen3");
    // A group of one holds its weight exactly.
    for (name, first) in
        [("own", "'nvfp4'"), ("exact", "{type = 'int2', group = 1, scale = 'f32'}"), ("device", "'w16'")]
    {
        let rules = format!("{{family = 'head', format = 'w5'}}, {{tokens = '0-63', format = {first}}}");
        desk.write(&format!("{name}.toml"), format!("weights = 'w16'\nrule = [{rules}]"));
    }
    let report = desk.json(&format!(
        "eval model --precision own.toml --precision exact.toml --precision device.toml --layer-errors {TEXT}"
    ));
    let [own, exact, device] = [0, 1, 2].map(|candidate| figure(&report["candidates"][candidate]["kl_mean"]));
    assert!((exact / device - 1.0).abs() < 1e-2 && own > 1.05 * device, "{own} {exact} {device}");
    assert!(list(&report["layers"]).iter().all(|layer| figure(&layer["error"]) < 1e-3));
}

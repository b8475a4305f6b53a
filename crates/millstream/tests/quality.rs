//! Precision maps and their scores, from the command line and from the library.

mod common;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use common::{Desk, floats, kl, write_text};
use millstream::{ErrorKind, Eval, Observer, Options, Precision, Scoring, Task, Tune};
use serde_json::{Value, json};

#[test]
fn eval_agrees_with_kl_from_logits_files() {
    let desk = Desk::with("qwen3");
    write_text(&desk, "text.txt", 1, 400);
    let text = String::from_utf8(desk.read("text.txt")).unwrap();
    let prompt = desk
        .command("chat model --raw --max-tokens 1 --json")
        .arg(format!("--prompt={text}"))
        .output()
        .unwrap();
    let ids =
        serde_json::from_slice::<Value>(&prompt.stdout).unwrap()["prompt_ids"].as_array().unwrap().clone();
    let (mut sum, mut agreed) = (0.0, 0.0);
    for (window, scored) in [(&ids[..128], 64..128), (&ids[128..228], 64..100)] {
        desk.write("ids.json", json!(window).to_string());
        let [p, q] = ["w16", "w4"].map(|precision| {
            desk.text(&format!("logits model --ids ids.json -o out --precision {precision}"));
            let (shape, logits) = floats(&desk.read("out"), "logits");
            let softmax = |row: &[f32]| {
                let total: f64 = row.iter().map(|&x| f64::from(x).exp()).sum();
                row.iter().map(|&x| f64::from(x).exp() / total).collect::<Vec<_>>()
            };
            logits.chunks(shape[1]).map(softmax).collect::<Vec<_>>()
        });
        let best = |row: &[f64]| (0..row.len()).max_by(|&a, &b| row[a].total_cmp(&row[b]));
        for at in scored {
            sum += p[at].iter().zip(&q[at]).map(|(p, q)| p * (p / q).ln()).sum::<f64>();
            agreed += f64::from(best(&p[at]) == best(&q[at]));
        }
    }
    let flags = "--window 128 --positions 100 --precision w4 --from-start";
    let report = desk.json(&format!("eval model --text text.txt {flags}"));
    assert!((kl(&report) / (sum / 100.0) - 1.0).abs() < 1e-4, "{report}");
    assert_eq!((&report["top1_agreement"], &report["verdict"]), (&json!(agreed / 100.0), &json!("unjudged")));
    desk.write("text.txt", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    assert_eq!(desk.json(&format!("eval model --text text.txt {flags} --threads 3 --machine tiny")), report);
}

#[test]
fn each_band_of_the_head_has_the_logits_of_its_format() {
    let desk = Desk::with("llama");
    write_text(&desk, "text.txt", 1, 1000);
    desk.write("ids.json", "[5, 70, 300, 9]");
    let logits = |rules: &str, calibrate: &str| {
        desk.write("map.toml", format!("rule = [{rules}]"));
        desk.text(&format!("compile model --precision map.toml -o image {calibrate}"));
        desk.text("logits image --ids ids.json -o out");
        floats(&desk.read("out"), "logits").1
    };
    let bands = "{tokens = '0-63', format = 'w4'}, {tokens = '96-319', format = 'w16'}";
    let [banded, w4, w8, w16] =
        [bands, "{family = 'head', format = 'w4'}", "", "{family = 'head', format = 'w16'}"]
            .map(|rules| logits(rules, ""));
    for (at, logit) in banded.iter().enumerate() {
        let whole = match at % (banded.len() / 4) {
            0..64 => &w4,
            96..320 => &w16,
            _ => &w8,
        };
        assert!(logit.to_bits() == whole[at].to_bits(), "{at}");
    }
    // Calibration takes the mean row out of every band, and the device adds its product back to each.
    let fitted = logits(bands, "--calibrate text.txt");
    for (band, most) in [(0..64, 1.0), (64..96, 0.2), (96..320, 0.2)] {
        assert!(band.clone().all(|at| (fitted[at] - w16[at]).abs() < most), "{band:?}");
    }
}

#[test]
fn every_family_of_kimi_can_be_mapped_and_routes_can_refuse() {
    let desk = Desk::with("kimi_linear");
    for family in ["mla", "recurrent", "mlp", "routed_experts", "shared_experts", "gates", "head"] {
        desk.write("map.toml", format!("weights = 'w16'\n[[rule]]\nfamily = '{family}'\nformat = 'w4'"));
        let report = desk.json("eval model --precision map.toml --positions 256");
        assert!(kl(&report) > 0.0 && report["bits_per_weight"].as_f64() < Some(16.5), "{family}");
        assert_eq!(report["route_mixture_mean"] == 0.0, family == "head", "{family}");
    }
    for (map, command, field) in [
        ("cache_bits = 8", "profile", "dram_read_bytes"),
        ("state_bits = 16", "profile", "dram_write_bytes"),
        ("rule = [{layers = 1, format = 'w4'}]", "bench", "weight_bytes"),
    ] {
        desk.write("map.toml", map);
        let bytes = |precision: &str| {
            desk.json(&format!("{command} model --precision {precision}"))[field].as_u64().unwrap()
        };
        assert!(bytes("map.toml") < bytes("w8"), "{map}");
    }
    desk.write("routes.toml", "kl_mean = 1\nroute_mixture_max = 0.05");
    let report = desk.fails("eval model --precision w4 --contract routes.toml", 1, "route_mixture_max is");
    let contracts = report["contracts"].as_array().unwrap();
    assert!(contracts.iter().map(|contract| &contract["name"]).eq([
        "strict-v1",
        "balanced-v1",
        "compact-v1",
        "routes.toml"
    ]));
    assert!(report["verdict"] == "fail" && contracts[3]["criteria"][0]["budget_used"] == report["kl_mean"]);
}

/// Cancels once some work has begun.
struct CancelAt(&'static str, AtomicBool);

impl Observer for CancelAt {
    fn start(&self, name: &str, _: u64) -> Option<Box<dyn Task>> {
        assert!(name == self.0 || !self.is_cancelled(), "{name} began after {}", self.0);
        self.1.fetch_or(name == self.0, Ordering::Relaxed);
        None
    }

    fn is_cancelled(&self) -> bool {
        self.1.load(Ordering::Relaxed)
    }
}

#[test]
fn the_library_reports_what_the_command_does_and_can_be_cancelled() {
    let desk = Desk::with("llama");
    let (model, options) = (desk.path("model"), Options::new().cache(desk.path("cache")));
    let request = Eval::new().scoring(Scoring::new().window(32).positions(32));
    let report = millstream::eval(&model, &request, &options.clone().precision(Precision::W5)).unwrap();
    let command = "eval model --precision w5 --window 32 --positions 32";
    assert_eq!(format!("{report}\n"), desk.text(command));
    assert!((report.kl_mean() - kl(&desk.json(command))).abs() < 1e-12 && report.passes().is_none());

    let cancelling = |task| options.clone().observer(Arc::new(CancelAt(task, AtomicBool::new(false))));
    write_text(&desk, "text.txt", 1, 600);
    let calibrated = request.clone().calibrate(desk.path("text.txt"));
    let search = Tune::new().bits(5.0).calibration_windows(1);
    for error in [
        millstream::eval(&model, &request, &cancelling("Scoring")).unwrap_err(),
        millstream::eval(&model, &calibrated, &cancelling("Calibrating")).unwrap_err(),
        millstream::tune(&model, desk.path("image"), &search, &cancelling("Estimating costs")).unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Cancelled, "{error}");
    }
}

//! What llama.cpp's types lose, by its own tools, on the very windows of `eval --from-start`.

mod steps;

use std::path::{Path, PathBuf};

use millstream_accuracy::{Corpus, Encoder, Text, Windows};
use millstream_tokenizer::TextFiles;

use self::steps::{Steps, Tokens};
use crate::shell::{Result, SMOLLM2, checkpoint};

const CALIBRATION_WINDOWS: usize = 16;
const SCORED_WINDOWS: usize = 32;

#[derive(clap::Args)]
pub struct Arguments {
    /// A hub name or a folder, of SmolLM2's architecture
    #[arg(default_value = SMOLLM2)]
    model: String,
    /// A text for the importance matrix, of which 16 windows are taken unless a number is given; may be repeated
    #[arg(long, required = true, value_name = "FILE[=WINDOWS]", value_parser = Excerpt::parse)]
    calibrate: Vec<Excerpt>,
    /// A text to score, of which 32 windows are taken unless a number is given; may be repeated
    #[arg(long, required = true, value_name = "FILE[=WINDOWS]", value_parser = Excerpt::parse)]
    text: Vec<Excerpt>,
    /// A type, and after it any flags of `llama-quantize`, such as "IQ4_NL --pure"; may be repeated
    #[arg(long = "type", value_name = "TYPE", default_values = ["Q8_0", "Q5_K_M", "IQ4_NL", "IQ4_NL --pure"])]
    types: Vec<String>,
    /// Threads for llama.cpp
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u16).range(1..))]
    threads: u16,
}

/// The first windows of a file.
#[derive(Clone)]
struct Excerpt {
    path: PathBuf,
    windows: Option<usize>,
}

impl Excerpt {
    fn parse(argument: &str) -> std::result::Result<Self, &'static str> {
        match argument.rsplit_once('=').map(|(path, windows)| (path, windows.parse::<u16>())) {
            Some((_, Ok(0 | 1))) => Err("llama.cpp needs at least 2 windows"),
            Some((path, Ok(windows))) => Ok(Self { path: path.into(), windows: Some(windows.into()) }),
            _ => Ok(Self { path: argument.into(), windows: None }),
        }
    }

    fn tokens(&self, encoder: &Encoder, usual_windows: usize) -> Result<Tokens> {
        let count = self.windows.unwrap_or(usual_windows);
        let windows = Windows {
            length: Windows::LENGTH,
            positions: count * Windows::LENGTH / 2,
            from_start: true,
            assistant_only: false,
        };
        let corpus = Corpus::read(&[Text::read(&self.path)?], encoder, windows)?;
        let windows = corpus.sources.iter().flat_map(|source| &source.windows);
        let ids = Vec::from_iter(windows.clone().flat_map(|window| window.ids.iter().copied()));
        if windows.count() != count || ids.len() != count * Windows::LENGTH {
            return Err(
                format!("{} does not give {count} whole windows; name fewer", self.path.display()).into()
            );
        }
        Ok(Tokens(ids))
    }
}

pub fn run(arguments: &Arguments) -> Result {
    let folder = checkpoint(&arguments.model)?;
    let encoder = Encoder::new(TextFiles::read(&folder)?)?;
    let read = |texts: &[Excerpt], windows| {
        texts.iter().map(|text| text.tokens(&encoder, windows)).collect::<Result<Vec<_>>>()
    };
    let (calibration, texts) =
        (read(&arguments.calibrate, CALIBRATION_WINDOWS)?, read(&arguments.text, SCORED_WINDOWS)?);
    let steps = Steps::new(&folder, calibration, arguments.threads)?;

    println!(
        "| Type | Bits per weight | Text | Windows | Mean KL | Top-1 agreement |\n|{}",
        " --- |".repeat(6)
    );
    for kind in &arguments.types {
        let bits = after(&steps.sizes(kind)?, "MiB (")?;
        for (text, tokens) in arguments.text.iter().zip(&texts) {
            let scores = steps.scores(kind, tokens)?;
            println!(
                "| {kind} | {bits:.2} | {} | {} | {:.4} | {:.1}% |",
                text.path.file_name().unwrap_or_default().display(),
                tokens.windows(),
                after(&scores, "Mean    KLD:")?,
                after(&scores, "Same top p:")?
            );
        }
    }
    Ok(())
}

/// The number after the last `label` in a log.
fn after(log: &Path, label: &str) -> Result<f64> {
    let text = String::from_utf8_lossy(&std::fs::read(log)?).into_owned();
    let word = text.rsplit_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
    let number = word.and_then(|word| word.parse().ok());
    Ok(number.ok_or_else(|| format!("no number follows `{label}` in {}", log.display()))?)
}

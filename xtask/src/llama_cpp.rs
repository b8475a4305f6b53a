//! llama.cpp, built from the source package of its Python bindings, since ready-made builds do not use all of this
//! processor.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::shell::{Result, command, json, output, run, work_folder};

/// It holds llama.cpp at f5e6915c2.
pub const PACKAGE: &str = "llama-cpp-python==0.3.38";
const PYTHON_PACKAGES: [&str; 7] =
    ["diskcache", "gguf", "jinja2", "ml_dtypes", "numpy", "safetensors", "typing-extensions"];
/// The character that spells token 0. No surrogate or white space comes after it.
const FIRST_CHARACTER: u32 = 0x1_0000;
const ONLY_AVX2: &str = "-DGGML_NATIVE=OFF -DGGML_SSE42=ON -DGGML_AVX=ON -DGGML_AVX2=ON -DGGML_BMI2=ON -DGGML_FMA=ON -DGGML_F16C=ON";

/// The instructions that an engine may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum InstructionSet {
    /// All that this processor has
    Native,
    /// Nothing newer than AVX2
    Avx2,
}

/// A Python script of ours, in an environment that has what it imports.
fn script(name: &str) -> Result<Command> {
    let mut script = command(python()?);
    // NumPy's threads would spin beside those that are timed.
    script.arg(Path::new("xtask/python").join(name)).env("OPENBLAS_NUM_THREADS", "1");
    Ok(script)
}

fn python() -> Result<PathBuf> {
    let environment = work_folder("llama.cpp")?.join("venv");
    let python = environment.join("bin/python");
    once(&environment, &PYTHON_PACKAGES.join(" "), || {
        run(command("python3").args(["-m", "venv"]).arg(&environment))?;
        run(command(&python).args(["-m", "pip", "install", "--quiet"]).args(PYTHON_PACKAGES))
    })?;
    Ok(python)
}

/// Makes a folder afresh, unless it has been made to the end from the same `recipe`.
fn once(folder: &Path, recipe: &str, make: impl FnOnce() -> Result) -> Result {
    let marker = folder.join("ready");
    if std::fs::read_to_string(&marker).is_ok_and(|made| made == recipe) {
        return Ok(());
    }
    if folder.exists() {
        std::fs::remove_dir_all(folder)?;
    }
    make()?;
    Ok(std::fs::write(marker, recipe)?)
}

/// Installs the bindings, builds only `target` of the libraries, and returns the folder that they are in.
fn build(name: &str, target: &str, flags: &str) -> Result<PathBuf> {
    let folder = work_folder("llama.cpp")?.join(name);
    once(&folder, PACKAGE, || {
        eprintln!("Building llama.cpp ({name}), which takes some minutes");
        let mut pip = command(python()?);
        pip.args(["-m", "pip", "install", "--no-cache-dir", "--force-reinstall", "--no-deps"])
            .args(["--no-binary", "llama-cpp-python", PACKAGE])
            .env("CMAKE_ARGS", format!("-DLLAVA_BUILD=OFF {flags}"));
        let build_folder = format!("build-dir={}", folder.display());
        for setting in ["install.components=none", &format!("cmake.targets={target}"), &build_folder] {
            pip.args(["--config-settings", setting]);
        }
        output(&mut pip).map(drop)
    })?;
    Ok(folder.join("bin"))
}

/// Writes a checkpoint as a GGUF whose matrices are bf16.
pub fn convert(checkpoint: &Path, gguf: &Path) -> Result {
    output(script("to_gguf.py")?.arg(checkpoint).arg(gguf).arg("bf16")).map(drop)
}

/// The same in f32, with a tokenizer that reads what [`spelt`] writes. llama.cpp's tools take only text, and with the model's own
/// tokenizer they would split a chat's special tokens.
pub fn convert_for_spelt_ids(checkpoint: &Path, gguf: &Path) -> Result {
    let flags = ["f32", "--first-character", &FIRST_CHARACTER.to_string()];
    output(script("to_gguf.py")?.arg(checkpoint).arg(gguf).args(flags)).map(drop)
}

/// Token ids, as one character each.
pub fn spelt(ids: &[u32]) -> Result<String> {
    let text: Option<String> = ids.iter().map(|id| char::from_u32(FIRST_CHARACTER + id)).collect();
    Ok(text.ok_or("the vocabulary has more tokens than there are characters")?)
}

/// A build of llama.cpp.
pub struct LlamaCpp {
    libraries: PathBuf,
    /// Kernels that take the place of those in `libraries`.
    kernels: Option<PathBuf>,
}

impl LlamaCpp {
    /// Builds it if need be. Only the kernels depend on the instruction set, so the builds share the rest.
    pub fn build(instructions: InstructionSet) -> Result<Self> {
        let libraries = build("native", "llama", "")?;
        let kernels = match instructions {
            InstructionSet::Native => None,
            InstructionSet::Avx2 => Some(build("avx2", "ggml-cpu", ONLY_AVX2)?.join("libggml-cpu.so")),
        };
        let built = Self { libraries, kernels };
        let features = json(&mut built.command("features")?)?["features"].to_string();
        let has = |feature: &str| features.contains(&format!(" {feature} = 1"));
        let is_held = instructions == InstructionSet::Native || !(has("AVX512") || has("AVX_VNNI"));
        if (has("AVX2") || has("NEON")) && has("REPACK") && is_held {
            Ok(built)
        } else {
            Err(format!("this llama.cpp is no fair peer for {instructions:?}: it has {features}").into())
        }
    }

    /// A subcommand of `run_llama.py`.
    pub fn command(&self, subcommand: &str) -> Result<Command> {
        let mut llama = script("run_llama.py")?;
        llama.arg(subcommand).env("LLAMA_CPP_LIB_PATH", &self.libraries);
        // Its threads are faster if they never sleep between steps.
        llama.env("OMP_WAIT_POLICY", "active");
        llama.envs(self.kernels.iter().map(|kernels| ("LD_PRELOAD", kernels)));
        Ok(llama)
    }

    /// A subcommand that runs a model.
    pub fn running(
        &self,
        subcommand: &str,
        gguf: &Path,
        threads: u16,
        flash_attention: bool,
    ) -> Result<Command> {
        let mut llama = self.command(subcommand)?;
        llama.arg(gguf).args(["--threads", &threads.to_string()]);
        llama.args(flash_attention.then_some("--flash-attention"));
        Ok(llama)
    }
}

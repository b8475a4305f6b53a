//! llama.cpp, and SmolLM2 in its file format, for the tasks that measure it.

use std::path::PathBuf;

use crate::shell::{Result, SMOLLM2, command, run, work_folder};

/// Python with llama.cpp built from source, since ready-made builds do not use all of this processor.
pub fn python() -> Result<PathBuf> {
    let environment = work_folder("bench")?.join("venv");
    let (python, ready) = (environment.join("bin/python"), environment.join("ready"));
    if !ready.exists() {
        eprintln!("Building llama.cpp, which takes some minutes");
        run(command("python3").args(["-m", "venv"]).arg(&environment))?;
        let packages = ["llama-cpp-python", "gguf", "safetensors", "ml_dtypes", "huggingface_hub"];
        run(command(&python)
            .args(["-m", "pip", "install", "--quiet", "--no-binary", "llama-cpp-python"])
            .args(packages)
            .env("CMAKE_ARGS", "-DLLAVA_BUILD=OFF"))?;
        std::fs::write(ready, "")?;
    }
    Ok(python)
}

/// The checkpoint as a GGUF of f32 weights.
pub fn smollm2() -> Result<PathBuf> {
    let gguf = work_folder("bench")?.join("f32.gguf");
    if !gguf.exists() {
        let partial = gguf.with_file_name("partial.gguf");
        run(command(python()?).args(["xtask/python/to_gguf.py", SMOLLM2]).arg(&partial))?;
        std::fs::rename(partial, &gguf)?;
    }
    Ok(gguf)
}

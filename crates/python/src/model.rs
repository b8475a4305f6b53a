//! A loaded model, which any thread may call. Calls take turns.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use millstream::{Device, Observer, Reply, Task};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use serde_json::json;

use crate::errors::{DeviceError, exception};
use crate::job::{Caller, Job, cancelled, lock};
use crate::keywords::Keywords;
use crate::options::RUN;
use crate::prompt::GivenPrompt;

/// A model keeps the observer that it was loaded with. This one stands for whoever is calling it.
struct Relay(Mutex<Arc<Caller>>);

impl Observer for Relay {
    fn note(&self, text: &str) {
        lock(&self.0).note(text);
    }

    fn start(&self, name: &str, total: u64) -> Option<Box<dyn Task>> {
        lock(&self.0).start(name, total)
    }

    fn is_cancelled(&self) -> bool {
        lock(&self.0).is_cancelled()
    }
}

#[pyclass(frozen, module = "millstream._native")]
pub struct Model {
    model: Arc<Mutex<millstream::Model>>,
    relay: Arc<Relay>,
    /// The process that has the device's threads.
    process: u32,
    device: Device,
    #[pyo3(get)]
    context: usize,
}

#[pyfunction]
pub fn load(mut keywords: Keywords) -> PyResult<Job> {
    let name: PathBuf = keywords.need("model")?;
    let options = keywords.options(RUN)?;
    Job::start(move |caller| {
        let relay = Arc::new(Relay(Mutex::new(caller)));
        let model = millstream::Model::load(name, &options.observer(relay.clone())).map_err(exception)?;
        Ok(Model {
            process: std::process::id(),
            device: model.device(),
            context: model.context(),
            model: Arc::new(Mutex::new(model)),
            relay,
        })
    })
}

impl Model {
    fn is_forked(&self) -> bool {
        self.process != std::process::id()
    }

    fn start<T>(
        &self,
        work: impl FnOnce(&mut millstream::Model, &Caller) -> millstream::Result<T> + Send + 'static,
    ) -> PyResult<Job>
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        if self.is_forked() {
            return Err(DeviceError::new_err(
                "this model was loaded before a fork; load it again in this process",
            ));
        }
        let shared = self.model.clone();
        let relay = self.relay.clone();
        Job::start(move |caller| {
            let mut model = caller.queue(|| lock(&shared));
            if caller.is_cancelled() {
                return Err(cancelled());
            }
            *lock(&relay.0) = caller.clone();
            // A call that panicked may have left anything on the device.
            if shared.is_poisoned() {
                model.forget();
                shared.clear_poison();
            }
            work(&mut model, &caller).map_err(exception)
        })
    }

    /// The job streams the reply, and its result is the reply as JSON.
    fn reply(&self, prompt: GivenPrompt, mut keywords: Keywords) -> PyResult<Job> {
        let prompt = prompt.with_variables(&mut keywords)?;
        let generation = keywords.generation()?;
        keywords.finish()?;
        self.start(move |model, caller| {
            let piece = |piece: &str| {
                if !piece.is_empty() {
                    caller.stream(piece);
                }
                if caller.is_cancelled() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            };
            prompt.lend(model, |model, prompt| model.stream(prompt, &generation, piece)).map(reply_json)
        })
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        // The device would wait for threads that a fork does not copy.
        if self.is_forked() {
            std::mem::forget(self.model.clone());
        }
    }
}

#[pymethods]
impl Model {
    #[getter]
    fn device(&self) -> &'static str {
        self.device.keyword()
    }

    fn chat(&self, mut keywords: Keywords) -> PyResult<Job> {
        self.reply(GivenPrompt::conversation(&keywords.required("messages")?)?, keywords)
    }

    fn generate(&self, mut keywords: Keywords) -> PyResult<Job> {
        self.reply(keywords.need("prompt")?, keywords)
    }

    fn logits(&self, mut keywords: Keywords) -> PyResult<Job> {
        let prompt = keywords.need::<GivenPrompt>("ids")?.with_variables(&mut keywords)?;
        keywords.finish()?;
        self.start(move |model, _| prompt.lend(model, |model, prompt| model.logits(prompt)).map(Matrix))
    }

    fn tokenize(&self, mut keywords: Keywords) -> PyResult<Job> {
        let prompt = keywords.need::<GivenPrompt>("prompt")?.with_variables(&mut keywords)?;
        keywords.finish()?;
        self.start(move |model, _| prompt.lend(model, |model, prompt| model.tokenize(prompt)))
    }

    fn forget(&self, keywords: Keywords) -> PyResult<Job> {
        keywords.finish()?;
        self.start(|model, _| {
            model.forget();
            Ok(())
        })
    }
}

/// Under the names that the library gives its fields.
fn reply_json(reply: Reply) -> String {
    json!({
        "text": reply.text,
        "ids": reply.ids,
        "prompt_ids": reply.prompt_ids,
        "ending": reply.ending,
        "reused": reply.reused,
        "speculation": reply.speculation,
        "prefill_tokens_per_s": reply.prefill_tokens_per_s(),
        "decode_tokens_per_s": reply.decode_tokens_per_s(),
    })
    .to_string()
}

/// Rows of one length. It becomes its bytes and its shape, over which NumPy lays an array.
struct Matrix(Vec<Vec<f32>>);

impl<'py> IntoPyObject<'py> for Matrix {
    type Target = pyo3::types::PyTuple;
    type Output = Bound<'py, Self::Target>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let shape = (self.0.len(), self.0.first().map_or(0, Vec::len));
        let bytes = PyByteArray::new_with(py, size_of::<f32>() * shape.0 * shape.1, |bytes| {
            py.detach(|| self.copy_to(bytes));
            Ok(())
        })?;
        (bytes, shape).into_pyobject(py)
    }
}

impl Matrix {
    fn copy_to(self, bytes: &mut [u8]) {
        for (word, value) in bytes.as_chunks_mut().0.iter_mut().zip(self.0.into_iter().flatten()) {
            *word = value.to_ne_bytes();
        }
    }
}

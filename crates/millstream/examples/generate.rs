//! Loads a model and streams two turns of a conversation.
//!
//! `cargo run --release --example generate [MODEL]`

use std::io::Write;
use std::ops::ControlFlow;

use millstream::{Generation, Message, Model, Options, Prompt};

fn main() -> millstream::Result<()> {
    let name = std::env::args().nth(1).unwrap_or("HuggingFaceTB/SmolLM2-135M-Instruct".to_owned());
    let mut model = Model::load(name, &Options::new())?;
    let generation = Generation::new().max_tokens(40).stop("\n\n");

    let mut conversation = Vec::new();
    for question in ["What is the capital of France?", "Which river runs through it?"] {
        println!("> {question}");
        conversation.push(Message::user(question));
        let reply = model.stream(Prompt::Chat(&conversation), &generation, |text| {
            print!("{text}");
            std::io::stdout().flush().map_or(ControlFlow::Break(()), ControlFlow::Continue)
        })?;
        println!("\n[{} tokens]", reply.ids.len());
        conversation.push(Message::assistant(reply.text));
    }
    Ok(())
}

//! One module for each command: its flags, and what it does with them.

mod asm;
mod bench;
mod board;
mod cache;
mod chat;
mod compare;
mod compile;
mod completions;
mod disasm;
mod eval;
mod exec;
mod export;
mod logits;
mod profile;
mod report;
mod rtl;
mod serve;
mod sweep;
mod tune;
mod verify;

use clap::Subcommand;

use crate::Result;

#[derive(Subcommand)]
pub enum Command {
    /// Talk to a model; interactive without a prompt
    Chat(chat::Chat),
    /// Answer OpenAI-compatible requests over HTTP
    Serve(serve::Serve),
    /// Write the logits of a sequence of token ids
    Logits(logits::Logits),
    /// Compile a model to an image, or only report what the image would hold
    Compile(compile::Compile),
    /// Measure the emulator's speed
    Bench(bench::Bench),
    /// Count the cycles of a decode step or a prompt, and show where they go
    Profile(profile::Profile),
    /// Time every combination of some settings, and find the machines worth building
    Sweep(sweep::Sweep),
    /// Simulate a model with and without some settings, and check that the result means something
    Compare(compare::Compare),
    /// Draw where a model's cycles and bytes go, on one page of HTML
    Report(report::Report),
    /// Run a model on the RTL, and hold it to the emulator's bytes and the simulator's cycles
    Verify(verify::Verify),
    /// Measure how far a quantized model strays from its w16 baseline
    Eval(eval::Eval),
    /// Search for the precision map with the fewest bytes that still behaves
    Tune(tune::Tune),
    /// Write the weights that an image holds, dequantized, as a checkpoint that transformers loads
    Export(export::Export),
    /// Take one machine's SystemVerilog into another design
    #[command(subcommand)]
    Rtl(rtl::Rtl),
    /// Check and measure a KV260, or prepare its firmware's sources
    #[command(subcommand)]
    Board(board::Board),
    /// Assemble a program
    Asm(asm::Asm),
    /// Print a program, or one of a model's, as assembly
    Disasm(disasm::Disasm),
    /// Verify and run a program written by hand
    Exec(exec::Exec),
    /// List or clear compiled images and other kept work
    Cache(cache::Cache),
    /// Print a script that completes commands and flags in a shell
    Completions(completions::Completions),
}

impl Command {
    pub fn run(self, grammar: clap::Command) -> Result {
        match self {
            Self::Chat(command) => command.run(),
            Self::Serve(command) => command.run(),
            Self::Logits(command) => command.run(),
            Self::Compile(command) => command.run(),
            Self::Bench(command) => command.run(),
            Self::Profile(command) => command.run(),
            Self::Sweep(command) => command.run(),
            Self::Compare(command) => command.run(),
            Self::Report(command) => command.run(),
            Self::Verify(command) => command.run(),
            Self::Eval(command) => command.run(),
            Self::Tune(command) => command.run(),
            Self::Export(command) => command.run(),
            Self::Rtl(command) => command.run(),
            Self::Board(command) => command.run(),
            Self::Asm(command) => command.run(),
            Self::Disasm(command) => command.run(),
            Self::Exec(command) => command.run(),
            Self::Cache(command) => command.run(),
            Self::Completions(command) => command.run(grammar),
        }
    }
}

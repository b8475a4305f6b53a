//! Asks what faster memory buys a machine of your own, at two precisions. It reads only the model's config.
//!
//! `cargo run --release --example profile [MODEL]`

use millstream::{Machine, Options, Precision, Work};

fn main() -> millstream::Result<()> {
    let model = std::env::args().nth(1).unwrap_or("HuggingFaceTB/SmolLM2-135M-Instruct".to_owned());
    let base = Machine::preset("edge")?.with(["vector.lanes=128"])?;

    println!("Simulated at {} MHz", base.get("clock_mhz")?);
    println!("{:<16} {:>6} {:>10} {:>9}  bound by", "memory", "format", "cycles", "tokens/s");
    for memory in ["LPDDR5X-8533x64", "LPDDR5X-8533x256"] {
        let machine = base.with([format!("memory.type={memory}")])?;
        for (format, precision) in [("w8", Precision::W8), ("w4", Precision::W4)] {
            let options = Options::new().machine(machine.clone()).precision(precision);
            let step = millstream::profile(&model, Work::decode(100), &options)?;
            println!(
                "{memory:<16} {format:>6} {:>10} {:>9.1}  {}",
                step.cycles,
                step.tokens_per_s,
                step.bound()
            );
        }
    }
    Ok(())
}

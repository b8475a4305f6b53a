//! Asks what faster memory buys a machine of your own, at two precisions. It reads only the model's config.
//!
//! `cargo run --release --example profile [MODEL]`

use millstream::{Machine, Options, Precision, Work};

fn main() -> millstream::Result<()> {
    let model = std::env::args().nth(1).unwrap_or("HuggingFaceTB/SmolLM2-135M-Instruct".to_owned());
    let base = Machine::preset("kv260")?.with(["clock_mhz=200", "vector.lanes=64"])?;

    println!("Simulated at {} MHz", base.get("clock_mhz")?);
    println!("{:>6} {:>6} {:>10} {:>9}  costliest operator", "MB/s", "format", "cycles", "tokens/s");
    for rate in [6_400, 12_800] {
        let machine = base.with([format!("memory.read_mb_per_s={rate}")])?;
        for (format, precision) in [("w8", Precision::W8), ("w4", Precision::W4)] {
            let options = Options::new().machine(machine.clone()).precision(precision);
            let step = millstream::profile(&model, Work::decode(100), &options)?;
            let costliest = &step.operators[0].name;
            println!("{rate:>6} {format:>6} {:>10} {:>9.1}  {costliest}", step.cycles, step.tokens_per_s);
        }
    }
    Ok(())
}

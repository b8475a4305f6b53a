//! Proves the assertions of the harnesses in `xtask/proofs`, and of the modules inside them, with Yosys and ABC.
//!
//! Each proof is then tried on a source with a bug, and must fail there.

use std::process::Command;
use std::time::Instant;

use millstream_drivers::verilated::Sources;
use millstream_isa::Machine;

use super::yosys::{Yosys, run_logged, scratch};
use crate::mutate::{Edit, apply};
use crate::shell::{Result, root};

/// For all time, by property-directed reachability.
const UNBOUNDED: &str = "fold; strash; scorr; pdr -T 600";
/// A pipeline without feedback forgets its first state, which is free, so its depth in cycles is a whole proof.
const FLUSHED: &str = "fold; strash; frames -F 6 -i; orpos; strash; iprove";
const ONE_CLOCK: &str = "async2sync";
/// Each clock becomes a free input, so that their edges come in any order.
const ANY_CLOCKS: &str = "clk2fflogic";

struct Proof {
    name: &'static str,
    /// A module of `xtask/proofs`, with any parameters.
    harness: &'static str,
    parameters: &'static str,
    clocks: &'static str,
    engine: &'static str,
    /// Makes sizes small enough to prove.
    narrowing: &'static [Edit],
    bug: Edit,
}

const QUEUE: Proof = Proof {
    name: "queue",
    harness: "prove_fifo",
    parameters: "",
    clocks: ONE_CLOCK,
    engine: UNBOUNDED,
    narrowing: &[],
    bug: ("common/ms_fifo.sv", "write_q != read_q && moves[0]", "write_q != read_q"),
};

const PROOFS: [Proof; 7] = [
    QUEUE,
    Proof {
        name: "registered-queue",
        parameters: "-G Latency=3",
        bug: ("common/ms_fifo.sv", "valid_q[Stages-1:stage] != '1", "!valid_q[stage]"),
        ..QUEUE
    },
    Proof {
        name: "credits",
        harness: "prove_credits",
        bug: ("matrix/ms_credits.sv", "credits_q >= 0", "credits_q > 0"),
        ..QUEUE
    },
    Proof {
        name: "arbiter",
        harness: "prove_arbiter",
        engine: FLUSHED,
        bug: ("common/ms_arbiter.sv", "asks_i[client] && taken != '0", "asks_i[client] && taken[0]"),
        ..QUEUE
    },
    Proof {
        name: "semaphores",
        harness: "prove_semaphores",
        narrowing: &[
            ("ms_pkg.sv", "SemaphoreBits = 20", "SemaphoreBits = 4"),
            ("ms_isa_pkg.sv", "MaxOutstanding = 128", "MaxOutstanding = 2"),
        ],
        bug: ("sequencer/ms_issue.sv", "issued_q[unit][SemaphoreBits-3:0] == '1 && !idle_o", "1'b0"),
        ..QUEUE
    },
    Proof {
        name: "crossing",
        harness: "prove_crossing",
        clocks: ANY_CLOCKS,
        bug: ("board/ms_crossing.sv", "2 ** IndexBits - Slack", "2 ** IndexBits + 1"),
        ..QUEUE
    },
    Proof {
        name: "adder",
        harness: "prove_adder",
        engine: FLUSHED,
        bug: ("arithmetic/ms_f32_add.sv", "minor[16:0] != '0", "minor[16:1] != '0"),
        ..QUEUE
    },
];

/// Makes the proofs with these names, or with none, all of them.
pub fn run(names: &[String]) -> Result {
    if let Some(unknown) = names.iter().find(|&name| PROOFS.iter().all(|proof| proof.name != name)) {
        let known = PROOFS.map(|proof| proof.name).join(", ");
        return Err(format!("`{unknown}` is no proof; there are {known}").into());
    }
    let yosys = Yosys::ensure(1)?;
    for proof in PROOFS.iter().filter(|proof| names.is_empty() || names.iter().any(|name| name == proof.name))
    {
        let started = Instant::now();
        if !proof.holds(&yosys, None)? {
            return Err(format!("the proof `{}` has a counterexample", proof.name).into());
        }
        if proof.holds(&yosys, Some(proof.bug))? {
            return Err(format!("the proof `{}` holds with the bug {:?}", proof.name, proof.bug).into());
        }
        println!("{}: proved, and refuted with a bug, in {} s", proof.name, started.elapsed().as_secs());
    }
    Ok(())
}

impl Proof {
    fn sources(&self, bug: Option<Edit>) -> Result<Sources> {
        let mut sources = Sources::for_board(&Machine::preset("tiny")?)?;
        self.narrowing
            .iter()
            .chain(&bug)
            .try_for_each(|&(path, from, to)| apply(&mut sources, path, from, to))?;
        Ok(sources)
    }

    fn holds(&self, yosys: &Yosys, bug: Option<Edit>) -> Result<bool> {
        let Self { harness, parameters, clocks, engine, .. } = self;
        let (sources, folder) = (self.sources(bug)?, scratch()?);
        let folder = folder.path();
        sources.write(folder)?;
        std::fs::copy(root().join(format!("xtask/proofs/{harness}.sv")), folder.join("harness.sv"))?;
        // The rules of AXI use operators that `read_slang` lacks.
        let files = Vec::from_iter(sources.paths().filter(|path| !path.ends_with("_rules.sv"))).join(" ");
        let script = format!(
            "read_slang --no-synthesis-define --top {harness} {parameters} {files} harness.sv; prep -flatten; \
             select -assert-min 1 t:$check; memory_map; {clocks}; chformal -lower; dffunmap; setundef -undriven -anyseq; \
             delete -output; techmap; opt_clean; aigmap; opt_clean; write_aiger -zinit -I -B -L proof.aig"
        );
        yosys.run(&script, folder)?;
        let log = folder.join("abc.log");
        run_logged(
            Command::new(yosys.abc()).current_dir(folder).args(["-c", &format!("read proof.aig; {engine}")]),
            &log,
        )?;
        let said = std::fs::read_to_string(log)?;
        verdict(&said).ok_or_else(|| format!("ABC has not decided the proof `{}`:\n{said}", self.name).into())
    }
}

fn verdict(said: &str) -> Option<bool> {
    if said.contains("Property proved") || said.contains("UNSATISFIABLE") {
        return Some(true);
    }
    (said.contains("was asserted in frame") || said.contains("SATISFIABLE")).then_some(false)
}

#[test]
fn every_bug_still_applies_and_only_a_clear_answer_counts() {
    PROOFS.iter().for_each(|proof| drop(proof.sources(Some(proof.bug)).unwrap()));
    let answers = [
        "UNSATISFIABLE  Time = 1",
        "SATISFIABLE",
        "Output 0 of miter was asserted in frame 3",
        "Property UNDECIDED",
    ];
    assert_eq!(answers.map(verdict), [Some(true), Some(false), Some(false), None]);
}

//! What operators compute and demand, in cases that can be checked by hand.

use std::ops::Range;

use millstream_graph::{BankId, Demand, Error, MatrixUse, Model, Param, Shape, Weights, evaluate_rows};

use crate::example;

/// Each element of a tensor is one more than its index.
struct Counting;

impl Weights for Counting {
    fn read_rows(&self, param: &Param, rows: Range<usize>, out: &mut [f32]) -> Result<(), Error> {
        let indices = rows.flat_map(|row| (0..param.cols).map(move |col| param.index(row, col)));
        out.iter_mut().zip(indices).for_each(|(out, index)| *out = index as f32 + 1.0);
        Ok(())
    }
}

#[test]
fn each_expert_has_its_own_matrix_and_bias() {
    let text = r#"main {
      %x = input embedding : [2]
      %chosen = choose %x count=1
      %y = experts %x %chosen %x scale=10 {
        %in = input x
        %product = linear %in "w"[1, 2, of=[2, 2], count=2, step=2]
        %biased = add %product "bias"[2, 1]
      }
    }"#;
    let outputs =
        evaluate_rows(&Model::parse(text).unwrap(), &Counting, vec![vec![5.0, 2.0], vec![2.0, 5.0]]);
    assert_eq!(outputs.unwrap(), [[10.0 * (5.0 + 2.0 * 2.0 + 1.0)], [10.0 * (3.0 * 2.0 + 4.0 * 5.0 + 2.0)]]);
}

#[test]
fn a_sink_takes_its_share_and_gives_nothing() {
    let text = r#"main {
      %x = input embedding : [1]
      %kv = cache %x
      %y = attention %x %kv %kv scale=0.25 sinks="sink"[1]
    }"#;
    // The token's score is 1, as is the sink.
    assert_eq!(evaluate_rows(&Model::parse(text).unwrap(), &Counting, vec![vec![2.0]]).unwrap(), [[1.0]]);
}

#[test]
fn a_mix_scores_normed_candidates_and_adds_plain_ones() {
    let text = r#"main {
      %x = input embedding : [2]
      %thrice = mul %x 3
      %y = mix %x %thrice gain="gain"[2] query="query"[2] epsilon=0
    }"#;
    assert_eq!(
        evaluate_rows(&Model::parse(text).unwrap(), &Counting, vec![vec![1.0, -1.0]]).unwrap(),
        [[2.0, -2.0]]
    );
}

#[test]
fn a_table_must_have_every_row_that_could_be_read() {
    let parse = |header: &str, node: &str| {
        let body = format!("%x = input embedding : [2]\n%y = {node}\n%logits = head %y \"head\"[5, 2]");
        Model::parse(&format!("{header}\nmain {{\n{body}\n}}")).map(drop).map_err(|error| error.to_string())
    };
    assert_eq!(parse("model m context=4", r#"add_positions %x "table"[4, 2]"#), Ok(()));
    assert!(
        parse("model m context=5", r#"add_positions %x "table"[4, 2]"#)
            .unwrap_err()
            .contains("each position")
    );
    assert_eq!(parse("", r#"lookup "table"[5, 2]"#), Ok(()));
    assert!(parse("", r#"lookup "table"[4, 2]"#).unwrap_err().contains("each token"));
}

#[test]
fn demands_follow_from_shapes() {
    let model = Model::parse(example()).unwrap();
    let demand = |name| {
        let node = model.main.nodes.iter().find(|node| node.op.name() == name).unwrap();
        node.demand(&model, &model.main)
    };
    let attention = Demand {
        position_flops: 2 * (32 + 32) + 5 * 2,
        position_multiplications: 32 + 32,
        window: Some(128),
        caches_read: vec![Shape { heads: 2, width: 16 }],
        ..Demand::default()
    };
    assert_eq!(demand("attention"), attention);
    let used = |bank| MatrixUse { bank: BankId(bank), read: 2, products: 2, multiplications: 2 * 64 * 32 };
    let experts = Demand {
        flops: 2 * 2 * (2 * 64 * 32 + 32),
        expert_param_elements: 64,
        chosen_experts: Some(2),
        matrices: vec![used(2), used(3)],
        ..Demand::default()
    };
    assert_eq!(demand("experts"), experts);
    assert_eq!(demand("head").flops, 2 * 100 * 32);
}

//! What the compiler relies on in a graph's structure, and the rules that `validate` enforces.

use millstream_graph::{BankId, Model, Node, Op, Operand, Role, Shape, ValueId, evaluate};
use millstream_import::Checkpoint;

use crate::fixtures::{ARCHITECTURES, assert_refused, folder, model, option_names};

fn all_models() -> impl Iterator<Item = Model> {
    ARCHITECTURES.map(String::from).into_iter().chain(option_names()).map(|name| model(&name))
}

/// A layer's projections by name, and its other heavy operators, in order.
fn outline(name: &str, layer: usize) -> String {
    let model = model(name);
    let word = |node: &Node| match &node.op {
        Op::Linear { weights, .. } => model[*weights].matrices[0].tensor.rsplit('.').nth(1),
        Op::Rope(..) => Some("ROPE"),
        Op::Cache { .. } => Some("CACHE"),
        Op::Attention(_) => Some("ATTEND"),
        Op::Conv { .. } => Some("CONV"),
        Op::DeltaRule(_) | Op::StateSpace(_) => Some("STATE"),
        Op::Choose(_) => Some("CHOOSE"),
        Op::Experts(_) => Some("EXPERTS"),
        _ => None,
    };
    let words: Vec<_> =
        model.main.nodes.iter().filter(|node| node.layer == Some(layer)).filter_map(word).collect();
    words.join(" ").replace("_proj", "")
}

#[test]
fn nodes_are_ordered_for_overlap() {
    assert_eq!(outline("llama", 0), "k ROPE CACHE v CACHE q ROPE ATTEND o gate up down");
    assert_eq!(outline("mamba2", 0), "in in CONV in CONV in CONV in STATE out");
    assert_eq!(
        outline("qwen3_5", 0),
        "in_b in_a in_qkv CONV in_qkv CONV in_qkv CONV in_z STATE out gate up down"
    );
    assert_eq!(
        outline("kimi_linear", 3),
        "kv_a_with_mqa kv_a_with_mqa CACHE q q kv_b ATTEND kv_b o gate CHOOSE gate up down EXPERTS"
    );
}

#[test]
fn the_output_gate_is_projected_directly_before_a_recurrence() {
    let mut recurrences = 0;
    for model in all_models() {
        let nodes = model.main.nodes.iter().enumerate();
        for (index, node) in nodes.filter(|(_, node)| matches!(node.op, Op::DeltaRule(_) | Op::StateSpace(_)))
        {
            assert!(matches!(model.main.nodes[index - 1].op, Op::Linear { .. }), "{}", model.architecture);
            assert!(!node.op.inputs().contains(&ValueId(index - 1)), "{}", model.architecture);
            recurrences += 1;
        }
    }
    assert!(recurrences > 10);
}

#[test]
fn nothing_is_unused_or_reshaped_to_no_effect() {
    for model in all_models() {
        let mut banks = Vec::new();
        for graph in model.graphs() {
            let read: Vec<_> =
                graph.nodes.iter().flat_map(|node| node.op.inputs()).chain([graph.head.input]).collect();
            for (index, node) in graph.nodes.iter().enumerate() {
                assert!(read.contains(&ValueId(index)), "{} node {index}", model.architecture);
                assert!(!matches!(node.op, Op::Reshape(x) if graph[x].shape == node.shape));
            }
            banks.extend(graph.nodes.iter().flat_map(|node| node.op.banks()).chain(graph.head.weights));
        }
        assert!(banks.into_iter().eq((0..model.banks.len()).map(BankId)), "{}", model.architecture);
    }
}

#[test]
fn latent_attention_caches_only_the_latent_and_the_shared_key() {
    let model = model("kimi_linear");
    let caches = model.main.nodes.iter().filter(|node| matches!(node.op, Op::Cache { .. }));
    assert!(caches.map(|node| node.shape).eq([Shape::flat(64 + 32)]));
}

#[test]
fn a_draft_has_a_head_of_its_own() {
    let model = model("qwen3_5_moe");
    assert_eq!(model[model.draft.as_ref().unwrap().head.weights.unwrap()].role, Role::DraftHead);
}

#[test]
fn validation_catches_a_wrong_shape_at_any_node() {
    for model in all_models() {
        for index in 0..model.main.nodes.len() {
            let mut broken = model.clone();
            broken.main.nodes[index].shape.heads += 1;
            assert_refused(broken.validate(), &[&format!("main node {index} ")]);
        }
    }
}

#[test]
fn validation_catches_broken_operands() {
    /// `change` breaks the operators of one kind and leaves the rest.
    #[track_caller]
    fn check(name: &str, rule: &str, change: impl Fn(&mut Op) -> Option<()>) {
        let mut model = model(name);
        model.main.nodes.iter_mut().find_map(|node| change(&mut node.op)).unwrap();
        assert_refused(model.validate(), &[rule]);
    }
    macro_rules! breaks {
        ($name:literal, $rule:literal, $pattern:pat => $change:expr) => {
            check($name, $rule, |op| {
                let $pattern = op else { return None };
                $change;
                Some(())
            })
        };
    }
    breaks!("llama", "earlier", Op::Unary(_, x) => *x = ValueId(9999));
    breaks!("llama", "does not exist", Op::Linear { weights, .. } => *weights = BankId(9999));
    breaks!("llama", "must be caches", Op::Attention(op) => op.keys = op.queries);
    breaks!("llama", "a cache may be read only", Op::Attention(op) => op.queries = op.keys);
    breaks!("llama", "share a window", Op::Cache { window, .. } => *window = Some(4));
    breaks!("llama", "pairs", Op::Rope(_, rope) => rope.frequencies.push(1.0));
    breaks!("llama", "only a draft", op @ Op::Embedding => *op = Op::Hidden);
    breaks!("llama", "leaves the tensor", Op::Binary(_, _, Operand::Param(param)) => param.strides.offset = 1);
    breaks!("llama", "match the input", Op::Binary(_, _, Operand::Param(param)) => param.cols -= 1);
    breaks!("qwen3_5", "beta", Op::DeltaRule(op) => op.beta = op.values);
    breaks!("mamba2", "step", Op::StateSpace(op) => op.step = op.b);
    breaks!("kimi_linear", "count", Op::Choose(op) => op.count = 9);
    breaks!("kimi_linear", "`down`", Op::Experts(op) => op.down = op.up);
}

#[test]
fn the_evaluator_checks_its_input() {
    let checkpoint = Checkpoint::open(folder("qwen3_5")).unwrap();
    let model = Model { max_context: Some(3), ..checkpoint.model().unwrap() };
    assert_refused(evaluate(&model, &checkpoint, &[512]), &["token 512", "vocabulary"]);
    assert_refused(evaluate(&model, &checkpoint, &[1; 4]), &["context of 3"]);
    for (tokens, drafted) in [(0, 0), (1, 0), (3, 2)] {
        let run = evaluate(&model, &checkpoint, &vec![1; tokens]).unwrap();
        assert_eq!((run.main.logits.len(), run.draft.unwrap().logits.len()), (tokens, drafted));
    }
}

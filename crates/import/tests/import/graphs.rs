//! What the compiler relies on in a graph's structure, and the rules that `validate` enforces.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use millstream_graph::{BankId, Graph, HIDDEN, Model, Op, Operand, Role, Shape, ValueId, Zip, evaluate};
use millstream_import::Checkpoint;

use crate::fixtures::{ARCHITECTURES, assert_refused, folder, model, option_names};

fn all_models() -> impl Iterator<Item = Model> {
    ARCHITECTURES.map(String::from).into_iter().chain(option_names()).map(|name| model(&name))
}

/// A seeded order in which each node follows its operands, within subgraphs too.
fn shuffled(graph: &Graph, seed: u64) -> Graph {
    let mut waiting = Vec::from_iter((0..graph.nodes.len()).map(ValueId));
    waiting.sort_by_key(|id| BuildHasherDefault::<DefaultHasher>::default().hash_one((seed, id)));
    let mut order = Vec::new();
    while let Some(ready) =
        waiting.iter().position(|&id| graph[id].op.inputs().iter().all(|x| order.contains(x)))
    {
        order.push(waiting.remove(ready));
    }
    let mut graph = graph.reordered(&order);
    for node in &mut graph.nodes {
        if let Op::Experts(op) = &mut node.op {
            op.expert = shuffled(&op.expert, seed);
        }
    }
    graph
}

fn shuffled_model(model: &Model, seed: u64) -> Model {
    let draft = model.draft.as_ref().map(|draft| shuffled(draft, seed));
    Model { main: shuffled(&model.main, seed), draft, ..model.clone() }
}

#[test]
fn every_order_has_one_canonical_form_with_whole_layers() {
    for model in all_models() {
        let others = [1, 2, 3].map(|seed| shuffled_model(&model, seed));
        assert!(others.iter().any(|other| *other != model), "{}", model.architecture);
        for other in others {
            other.validate().unwrap();
            assert!(other.main_banks().eq(model.main_banks()));
            assert!(other.graphs().map(Graph::canonical).eq(model.graphs().map(Graph::canonical)));
        }
        let canonical = model.main.canonical();
        assert_eq!(canonical.nodes.len(), model.main.nodes.len());
        let mut layers = Vec::from_iter(canonical.nodes.iter().map(|node| node.layer));
        layers.dedup();
        let numbered = (0..layers.len() - 2).map(Some);
        assert_eq!(layers, Vec::from_iter([None].into_iter().chain(numbered).chain([None])));
    }
}

#[test]
fn order_does_not_change_the_logits() {
    for name in ARCHITECTURES {
        let checkpoint = Checkpoint::open(folder(name)).unwrap();
        let logits = |model: &Model| {
            let run = evaluate(model, &checkpoint, &[5, 81, 33, 7]).unwrap();
            (run.main.logits, run.draft.map(|draft| draft.logits))
        };
        let model = checkpoint.model().unwrap();
        assert!(logits(&model) == logits(&shuffled_model(&model, 4)), "{name}");
    }
}

#[test]
fn every_model_survives_its_text() {
    for model in all_models().flat_map(|model| [shuffled_model(&model, 5), model]) {
        let text = model.to_string();
        assert!(Model::parse(&text).unwrap() == model, "{text}");
        // However many matrices a bank has, it takes one view.
        assert!(
            text.lines().filter(|line| line.starts_with("bank")).all(|line| line.matches('"').count() == 2)
        );
    }
}

#[test]
fn nothing_is_unused_or_reshaped_to_no_effect() {
    for model in all_models() {
        let mut banks = Vec::new();
        for graph in model.graphs() {
            let read: Vec<_> =
                graph.nodes.iter().flat_map(|node| node.op.inputs()).chain([graph.result()]).collect();
            for (index, node) in graph.nodes.iter().enumerate() {
                assert!(read.contains(&ValueId(index)), "{} node {index}", model.architecture);
                assert!(!matches!(node.op, Op::Reshape(ref op) if graph[op.x].shape == node.shape));
            }
            banks.extend(graph.nodes.iter().flat_map(|node| node.op.banks()));
        }
        assert!(banks.into_iter().eq((0..model.banks.len()).map(BankId)), "{}", model.architecture);
    }
}

#[test]
fn latent_attention_caches_only_the_latent_and_the_shared_key() {
    let model = model("kimi_linear");
    let caches = model.main.nodes.iter().filter(|node| matches!(node.op, Op::Cache(_)));
    assert!(caches.map(|node| node.shape).eq([Shape::flat(64 + 32)]));
}

#[test]
fn a_draft_has_a_head_of_its_own() {
    let model = model("qwen3_5_moe");
    assert_eq!(model[model.draft.as_ref().unwrap().head().unwrap().weights].role, Role::DraftHead);
}

#[test]
fn validation_catches_a_wrong_shape_at_any_node() {
    for model in all_models() {
        for index in 0..model.main.nodes.len() {
            let mut broken = model.clone();
            broken.main.nodes[index].shape.heads += 1;
            // An input has whatever shape it states, so its reader may be the first to object.
            let is_input = matches!(model.main.nodes[index].op, Op::Input(_));
            let place = if is_input { "main".to_owned() } else { format!("main node {index} ") };
            assert_refused(broken.validate(), &[&place]);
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
    breaks!("llama", "earlier", Op::Unary(op) => op.x = ValueId(9999));
    breaks!("llama", "does not exist", Op::Linear(op) => op.weights = BankId(9999));
    breaks!("llama", "axis `positions`", Op::Attention(op) => op.keys = op.queries);
    breaks!("llama", "axis `tokens`", Op::Attention(op) => op.queries = op.keys);
    breaks!("llama", "share a window", Op::Cache(op) => op.window = Some(4));
    breaks!("llama", "pairs", Op::Rope(op) => op.rope.frequencies.push(1.0));
    breaks!("llama", "none that this graph is given", Op::Input(op) => op.name = HIDDEN.to_owned());
    breaks!("llama", "leaves the tensor", Op::Binary(Zip { y: Operand::Param(param), .. }) => param.strides.offset = 1);
    breaks!("llama", "match the input", Op::Binary(Zip { y: Operand::Param(param), .. }) => param.cols -= 1);
    breaks!("qwen3_5", "beta", Op::DeltaRule(op) => op.beta = op.values);
    breaks!("mamba2", "step", Op::StateSpace(op) => op.step = op.b);
    breaks!("kimi_linear", "count", Op::Choose(op) => op.count = 9);
    breaks!("kimi_linear", "only output", Op::Experts(op) => op.expert.outputs.clear());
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

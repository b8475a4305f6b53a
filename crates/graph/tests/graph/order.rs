//! Orders of nodes.

use millstream_graph::{Model, ValueId};

/// Layer 1 has a node that could run first, and that a depth-first walk reaches first.
const INTERLEAVED: &str = "main {
  %x = input embedding : [4]
  layer 1
  %early = relu %x
  layer 0
  %first = silu %x
  %dead = softmax %x
  layer 1
  %sum = add %early %first
  layer none
  %last = sigmoid %sum
}";

#[test]
fn layers_are_gathered_and_dead_nodes_dropped() {
    let graph = Model::parse(INTERLEAVED).unwrap().main;
    let names = Vec::from_iter(graph.canonical().nodes.iter().map(|node| node.op.name()));
    assert_eq!(names, ["input", "silu", "relu", "add", "sigmoid"]);
    let layers = graph.layers().into_iter().map(|layer| Vec::from_iter(layer.iter().map(|id| id.0)));
    assert_eq!(Vec::from_iter(layers), [&[0][..], &[2, 3], &[1, 4], &[5]]);
}

#[test]
#[should_panic(expected = "follows its operands")]
fn an_invalid_order_is_refused() {
    Model::parse(INTERLEAVED).unwrap().main.reordered(&[0, 1, 4, 2, 5].map(ValueId));
}

#[test]
fn a_long_path_needs_no_deep_stack() {
    let nodes = String::from_iter((0..100_000).map(|index| format!("%{} = relu %{index}\n", index + 1)));
    let graph = Model::parse(&format!("main {{\n%0 = input embedding : [4]\n{nodes}}}")).unwrap().main;
    assert!(graph.canonical() == graph);
}

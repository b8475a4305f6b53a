//! The crate's tests, on graphs that are written as text. Those on whole architectures are the importer's.

mod meaning;
mod order;
mod text;

/// The example in the docs.
fn example() -> &'static str {
    let page = include_str!("../../../../docs/graph.md");
    page.split_once("```graph\n").unwrap().1.split_once("```").unwrap().0
}

//! Makes a model of a text's statements. Each node is checked as it is read, so that an error can name its line.

use std::collections::HashMap;

use super::literal::{Keyword, Literal, Type};
use super::syntax::{Atom, Statement, TYPE, Term, Terms, error, statements};
use super::view::Series;
use crate::error::{Error, Result};
use crate::graph::{EMBEDDING, EXPERT_INPUT, EXPERT_OUTPUT, Graph, HIDDEN, LOGITS, Node, OUTPUT, Output};
use crate::model::Model;
use crate::ops::{Op, Operand};
use crate::param::{Bank, Param, Role};
use crate::site::{Site, check_bank, check_view};
use crate::value::{Axis, BankId, Shape, ValueId};

/// The most memory that a text's banks may take. A `count` of a few digits could otherwise ask for any amount.
const MAX_BANK_BYTES: usize = 1 << 28;

impl Model {
    /// Reads the text form, which a model's `Display` writes. The result is [valid](Self::validate).
    pub fn parse(text: &str) -> Result<Self> {
        let mut rest = statements(text)?.into_iter().peekable();
        let mut next_if = |verb| rest.next_if(|next| next.verb == verb && next.result.is_none());
        let mut banks = Banks::default();

        let header = next_if("model").map(|statement| {
            simple(statement, |terms| Ok((terms.next::<String>()?, terms.optional::<usize>("context")?)))
        });
        let (architecture, max_context) = header.transpose()?.unwrap_or(("network".to_owned(), None));
        let embedding = next_if("embedding").map(|statement| simple(statement, Terms::next::<Param>));
        let embedding = embedding.transpose()?;
        while let Some(statement) = next_if("bank") {
            simple(statement, |terms| banks.declare(terms))?;
        }
        let main = next_if("main");
        let draft = main.as_ref().and_then(|_| next_if("draft"));
        if let Some(stray) = rest.next() {
            let order = "`model`, `embedding`, any `bank`s, `main` and `draft`, in that order";
            return Err(error(stray.terms.line, format_args!("expected {order}, found `{}`", stray.verb)));
        }

        let main = main.ok_or_else(|| error(text.lines().count().max(1), "expected `main {`"))?;
        let main_line = main.terms.line;
        let offered = Vec::from_iter(embedding.iter().map(|table| (EMBEDDING, Shape::flat(table.cols))));
        let main = Scope::new(Kind::Main, offered, None).top_level(main, &mut banks)?;
        let embedding = embedding.or_else(|| implied_embedding(&main));
        let embedding = embedding.ok_or_else(|| error(main_line, "expected an input named `embedding`"))?;
        let mut model = Self { architecture, max_context, embedding, banks: Vec::new(), main, draft: None };
        check_view(&model.embedding).and(model.check_main_ends()).map_err(|rule| error(main_line, rule))?;

        if let Some(draft) = draft {
            let line = draft.terms.line;
            let head =
                model.main.head().ok_or_else(|| error(line, "a draft needs a main graph with a head"))?;
            let hidden = model.main.output(HIDDEN).unwrap_or(head.x);
            if model.main.output(HIDDEN).is_none() {
                model.main.outputs.push(Output { name: HIDDEN.to_owned(), value: hidden });
            }
            let offered = vec![(EMBEDDING, Shape::flat(model.hidden())), (HIDDEN, model.main[hidden].shape)];
            model.draft = Some(Scope::new(Kind::Draft, offered, None).top_level(draft, &mut banks)?);
            model.check_draft_ends().map_err(|rule| error(line, rule))?;
        }
        Ok(Self { banks: banks.all, ..model })
    }
}

/// A table as wide as the input, with a row for each logit.
fn implied_embedding(main: &Graph) -> Option<Param> {
    let vocabulary = main.output(LOGITS).map_or(1, |logits| main[logits].shape.width);
    Some(Param::matrix(EMBEDDING, vocabulary, main[main.input(EMBEDDING)?].shape.width))
}

/// Reads a statement that has no block.
fn simple<'a, T>(mut statement: Statement<'a>, read: impl FnOnce(&mut Terms<'a>) -> Result<T>) -> Result<T> {
    let value = read(&mut statement.terms)?;
    finish(&statement)?;
    Ok(value)
}

/// Refuses what has not been read.
fn finish(statement: &Statement) -> Result<()> {
    statement.terms.finish()?;
    match statement.block {
        Some(_) => Err(error(statement.terms.line, format_args!("`{}` takes no braces", statement.verb))),
        None => Ok(()),
    }
}

fn take_block<'a>(statement: &mut Statement<'a>) -> Result<Vec<Statement<'a>>> {
    statement.block.take().ok_or_else(|| error(statement.terms.line, "expected `{` and a graph"))
}

#[derive(Default)]
struct Banks<'a> {
    all: Vec<Bank>,
    by_name: HashMap<&'a str, BankId>,
    bytes: usize,
}

impl<'a> Banks<'a> {
    fn declare(&mut self, terms: &mut Terms<'a>) -> Result<()> {
        const NAME: &str = "a new name such as `@up`";
        let term = terms.next_term(NAME)?;
        let name = term.word().filter(|name| name.starts_with('@') && !self.by_name.contains_key(name));
        let name = name.ok_or_else(|| term.expected(NAME))?;
        let role = terms.optional("role")?.unwrap_or(Role::Mlp);
        let id = self.add(&terms.rest()?, role, terms.optional("layer")?, terms.line)?;
        self.by_name.insert(name, id);
        Ok(())
    }

    fn add(&mut self, series: &[Series], role: Role, layer: Option<usize>, line: usize) -> Result<BankId> {
        self.bytes = series.iter().map(Series::bytes).fold(self.bytes, usize::saturating_add);
        if self.bytes > MAX_BANK_BYTES {
            return Err(error(line, "the banks hold too many matrices; lower `count`"));
        }
        let bank = Bank { matrices: series.iter().flat_map(Series::matrices).collect(), role, layer };
        check_bank(&bank)
            .and(bank.matrices.iter().try_for_each(check_view))
            .map_err(|rule| error(line, rule))?;
        self.all.push(bank);
        Ok(BankId(self.all.len() - 1))
    }
}

#[derive(Clone, Copy)]
enum Kind {
    Main,
    Draft,
    /// One of so many.
    Expert(usize),
}

/// A graph that is being read.
struct Scope<'a> {
    kind: Kind,
    /// The inputs whose shapes are known, and so need not be written.
    offered: Vec<(&'static str, Shape)>,
    /// The layer of the nodes to come.
    layer: Option<usize>,
    graph: Graph,
    by_name: HashMap<&'a str, ValueId>,
}

impl<'a> Scope<'a> {
    fn new(kind: Kind, offered: Vec<(&'static str, Shape)>, layer: Option<usize>) -> Self {
        let graph = Graph { nodes: Vec::new(), outputs: Vec::new() };
        Self { kind, offered, layer, graph, by_name: HashMap::new() }
    }

    fn top_level(self, mut statement: Statement<'a>, banks: &mut Banks<'a>) -> Result<Graph> {
        statement.terms.finish()?;
        self.read(take_block(&mut statement)?, banks)
    }

    fn read(mut self, block: Vec<Statement<'a>>, banks: &mut Banks<'a>) -> Result<Graph> {
        for statement in block {
            match (statement.result, statement.verb) {
                (Some(name), _) => self.node(name, statement, banks)?,
                (None, "layer") => self.layer = simple(statement, layer)?,
                (None, "output") => {
                    let read =
                        |terms: &mut Terms| Ok(Output { name: terms.next()?, value: self.value(terms)? });
                    let output = simple(statement, read)?;
                    self.graph.outputs.push(output);
                }
                (None, verb) => {
                    let problem = format!("expected `%name =`, `layer` or `output`, found `{verb}`");
                    return Err(error(statement.terms.line, problem));
                }
            }
        }
        if let Some(last) = self.graph.nodes.last().filter(|_| self.graph.outputs.is_empty()) {
            let name = match (self.kind, last.axis) {
                (Kind::Expert(_), _) => EXPERT_OUTPUT,
                (_, Axis::Wanted) => LOGITS,
                (_, Axis::Tokens | Axis::Positions) => OUTPUT,
            };
            self.graph
                .outputs
                .push(Output { name: name.to_owned(), value: ValueId(self.graph.nodes.len() - 1) });
        }
        Ok(self.graph)
    }

    fn node(&mut self, name: &'a str, mut statement: Statement<'a>, banks: &mut Banks<'a>) -> Result<()> {
        let line = statement.terms.line;
        if !name.starts_with('%') || self.by_name.contains_key(name) {
            return Err(error(line, format_args!("expected a new name such as `%x`, found `{name}`")));
        }
        let verb = statement.verb;
        let op = Op::parse(verb, &mut Reader { statement: &mut statement, scope: self, banks });
        let op = op.ok_or_else(|| unknown_operator(line, verb))??;
        let stated: Option<Type> = statement.terms.optional(TYPE)?;
        let label = statement.terms.optional::<String>("label")?.map_or(op.name().into(), Into::into);
        finish(&statement)?;

        let axis = op.axis();
        if stated.and_then(|stated| stated.axis).is_some_and(|stated| stated != axis) {
            return Err(error(
                line,
                format_args!("expected the axis `{}`, which `{verb}` gives", axis.word()),
            ));
        }
        let experts = if let Kind::Expert(count) = self.kind { Some(count) } else { None };
        let site = Site { banks: &banks.all, nodes: &self.graph.nodes, experts };
        let shape = site.infer(&op, stated.map(|stated| stated.shape).or_else(|| self.offered_to(&op)));
        let shape = shape.map_err(|rule| error(line, format_args!("`{verb}`: {rule}")))?;
        let layer = self.layer.filter(|_| axis != Axis::Wanted);
        self.by_name.insert(name, ValueId(self.graph.nodes.len()));
        self.graph.nodes.push(Node { op, axis, shape, layer, label });
        Ok(())
    }

    fn offered_to(&self, op: &Op) -> Option<Shape> {
        let Op::Input(input) = op else { return None };
        self.offered.iter().find(|(name, _)| *name == input.name).map(|&(_, shape)| shape)
    }

    fn value(&self, terms: &mut Terms) -> Result<ValueId> {
        const VALUE: &str = "the name of an earlier value";
        let term = terms.next_term(VALUE)?;
        term.word().and_then(|name| self.by_name.get(name).copied()).ok_or_else(|| term.expected(VALUE))
    }
}

fn layer(terms: &mut Terms) -> Result<Option<usize>> {
    let term = terms.next_term("a layer's number, or `none`")?;
    if term.word() == Some("none") { Ok(None) } else { usize::read(term).map(Some) }
}

fn unknown_operator(line: usize, name: &str) -> Error {
    error(line, format_args!("expected an operator ({}), found `{name}`", Op::NAMES.concat().join(", ")))
}

/// A node's statement, as its operator reads it. Terms without a key are read in order.
pub(crate) struct Reader<'r, 'a> {
    statement: &'r mut Statement<'a>,
    scope: &'r Scope<'a>,
    banks: &'r mut Banks<'a>,
}

impl Reader<'_, '_> {
    /// The function that the operator's name stands for.
    pub fn function<T: Keyword>(&self) -> Result<T> {
        let Statement { verb, terms, .. } = &*self.statement;
        T::from_word(verb).ok_or_else(|| unknown_operator(terms.line, verb))
    }

    pub fn value(&mut self) -> Result<ValueId> {
        self.scope.value(&mut self.statement.terms)
    }

    /// All the terms without a key that are left, as values.
    pub fn values(&mut self) -> Result<Vec<ValueId>> {
        (0..self.statement.terms.positional.len()).map(|_| self.value()).collect()
    }

    pub fn shape(&self, id: ValueId) -> Shape {
        self.scope.graph[id].shape
    }

    pub fn next<T: Literal>(&mut self) -> Result<T> {
        self.statement.terms.next()
    }

    pub fn named<T: Literal>(&mut self, key: &str) -> Result<T> {
        self.statement.terms.named(key)
    }

    pub fn optional<T: Literal>(&mut self, key: &str) -> Result<Option<T>> {
        self.statement.terms.optional(key)
    }

    /// A value, a view or a number.
    pub fn operand(&mut self) -> Result<Operand> {
        match self.statement.terms.positional.front() {
            Some(Term { atom: Atom::Quoted(_), .. }) => self.next().map(Operand::Param),
            Some(Term { atom: Atom::Word(word), .. }) if !word.starts_with('%') => {
                self.next().map(Operand::Scalar)
            }
            _ => self.value().map(Operand::Value),
        }
    }

    /// A declared bank, or a view that becomes a new one. `usual` is its role in the main graph, if it names none.
    pub fn bank(&mut self, usual: Role) -> Result<BankId> {
        const BANK: &str = r#"a declared bank, or a view such as `"name"[64, 32]`"#;
        let term = self.statement.terms.next_term(BANK)?;
        if let Some(name) = term.word() {
            return self.banks.by_name.get(name).copied().ok_or_else(|| term.expected(BANK));
        }
        let line = term.line;
        let layer = self.scope.layer.filter(|_| usual != Role::Head);
        let role = self.optional("role")?.unwrap_or(match (self.scope.kind, usual) {
            (Kind::Expert(_), _) => Role::RoutedExpert,
            (Kind::Draft, Role::Head) => Role::DraftHead,
            (Kind::Main | Kind::Draft, _) => usual,
        });
        self.banks.add(&[Series::read(term)?], role, layer, line)
    }

    /// The subgraph in braces, which each of `count` experts applies to an input of this shape.
    pub fn expert(&mut self, input: Shape, count: usize) -> Result<Graph> {
        let scope = Scope::new(Kind::Expert(count), vec![(EXPERT_INPUT, input)], self.scope.layer);
        scope.read(take_block(self.statement)?, self.banks)
    }
}

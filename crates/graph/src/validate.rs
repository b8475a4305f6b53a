//! The shape rules of every operator.

use crate::Error;
use crate::graph::{
    Attention, BankId, Choose, Conv2d, DeltaRule, Experts, Graph, Model, Node, Op, Operand, Shape,
    StateSpace, ValueId,
};

/// The rule that is broken, if any.
type Check<T = ()> = Result<T, &'static str>;

fn require(holds: bool, rule: &'static str) -> Check {
    if holds { Ok(()) } else { Err(rule) }
}

fn is_positive(value: f32) -> bool {
    value.is_finite() && value > 0.0
}

impl Model {
    /// Checks that every view lies within its tensor and that every node obeys its operator's rules.
    pub fn validate(&self) -> Result<(), Error> {
        if let Some(param) = self.params().find(|param| param.span().is_none()) {
            let place = format!("a view of `{}`", param.tensor);
            return Err(Error::Invalid { place, rule: "it is empty or leaves the tensor" });
        }
        for (index, bank) in self.banks.iter().enumerate() {
            let uniform = bank.matrices.iter().all(|m| (m.rows, m.cols) == (bank.outputs(), bank.inputs()));
            if bank.matrices.is_empty() || !uniform {
                return Err(Error::Invalid {
                    place: format!("bank {index}"),
                    rule: "it must hold matrices, all of one shape",
                });
            }
        }
        Checker { model: self, graph: &self.main, is_draft: false }.check()?;
        self.draft.iter().try_for_each(|graph| Checker { model: self, graph, is_draft: true }.check())
    }
}

struct Checker<'a> {
    model: &'a Model,
    graph: &'a Graph,
    is_draft: bool,
}

impl Checker<'_> {
    fn check(&self) -> Result<(), Error> {
        let name = if self.is_draft { "draft" } else { "main" };
        for (index, node) in self.graph.nodes.iter().enumerate() {
            self.node(index, node).map_err(|rule| Error::Invalid {
                place: format!("{name} node {index} ({})", node.label),
                rule,
            })?;
        }
        self.head().map_err(|rule| Error::Invalid { place: format!("{name} head"), rule })
    }

    fn shape(&self, id: ValueId) -> Shape {
        self.graph[id].shape
    }

    /// Matrices, outputs and inputs.
    fn bank(&self, id: BankId) -> Check<(usize, usize, usize)> {
        let bank = self.model.banks.get(id.0).ok_or("the bank does not exist")?;
        Ok((bank.matrices.len(), bank.outputs(), bank.inputs()))
    }

    fn head(&self) -> Check {
        let head = &self.graph.head;
        let input = self.graph.nodes.get(head.input.0).ok_or("the input does not exist")?;
        require(input.shape.heads == 1 && !matches!(input.op, Op::Cache { .. }), "the input must be flat")?;
        require(head.soft_cap.is_none_or(is_positive), "a soft cap must be positive")?;
        let Some(weights) = head.weights else {
            return require(head.soft_cap.is_none(), "a soft cap needs weights");
        };
        let expected = (1, self.model.vocabulary(), input.shape.width);
        require(self.bank(weights)? == expected, "the weights must be vocabulary × input")
    }

    fn node(&self, index: usize, node: &Node) -> Check {
        let shape = node.shape;
        require(shape.heads.checked_mul(shape.width).is_some_and(|n| n > 0), "the shape is empty or absurd")?;
        let inputs = node.op.inputs();
        require(inputs.iter().all(|input| input.0 < index), "a node may read only earlier ones")?;
        let plain_inputs = if matches!(node.op, Op::Attention(_)) { &inputs[..1] } else { &inputs };
        let reads_cache = plain_inputs.iter().any(|&input| matches!(self.graph[input].op, Op::Cache { .. }));
        require(!reads_cache, "a cache may be read only as attention's keys or values")?;
        require(self.result_shape(node)? == shape, "the shape is not the one that the operator gives")
    }

    fn result_shape(&self, node: &Node) -> Check<Shape> {
        Ok(match &node.op {
            Op::Embedding => Shape::flat(self.model.hidden()),
            Op::Hidden => {
                require(self.is_draft, "only a draft may read the hidden state")?;
                self.model.main[self.model.main.head.input].shape
            }
            Op::Linear { x, weights } => {
                let (heads, outputs, width) = self.bank(*weights)?;
                require(self.shape(*x) == Shape { heads, width }, "the bank must match the input")?;
                Shape { heads, width: outputs }
            }
            Op::Reshape(x) => {
                require(self.shape(*x).elements() == node.shape.elements(), "elements must be conserved")?;
                node.shape
            }
            Op::Slice { x, first } => {
                let x = self.shape(*x);
                let whole_heads = node.shape.width == x.width && first.is_multiple_of(x.width);
                require(
                    whole_heads || x.heads == 1 && node.shape.heads == 1,
                    "it must be flat or take whole heads",
                )?;
                require(
                    first.saturating_add(node.shape.elements()) <= x.elements(),
                    "it must lie within its input",
                )?;
                node.shape
            }
            Op::Concat(a, b) => {
                let (a, b) = (self.shape(*a), self.shape(*b));
                require(a.heads == b.heads, "both values must have the same heads")?;
                Shape { heads: a.heads, width: a.width.saturating_add(b.width) }
            }
            Op::Unary(_, x) | Op::Softmax(x) => self.shape(*x),
            Op::Binary(_, x, operand) => {
                let x = self.shape(*x);
                let fits = match operand {
                    Operand::Value(y) => [x, Shape { width: 1, ..x }].contains(&self.shape(*y)),
                    Operand::Param(param) => param.rows.checked_mul(param.cols) == Some(x.width),
                    Operand::Scalar(scalar) => scalar.is_finite(),
                };
                require(fits, "the operand must be finite and match the input")?;
                x
            }
            Op::RmsNorm { x, epsilon } | Op::LayerNorm { x, epsilon } => {
                require(epsilon.is_finite() && *epsilon >= 0.0, "epsilon must be finite and not negative")?;
                self.shape(*x)
            }
            Op::Rope(x, rope) => {
                let x = self.shape(*x);
                require((1..=x.width / 2).contains(&rope.frequencies.len()), "the pairs must fit a head")?;
                let finite = rope.frequencies.iter().chain([&rope.amplitude]).all(|value| value.is_finite());
                require(finite, "frequencies and amplitude must be finite")?;
                x
            }
            Op::Cache { x, window } => {
                require(*window != Some(0), "a window holds at least the current token")?;
                self.shape(*x)
            }
            Op::Conv { x, taps } => {
                require(
                    self.shape(*x) == Shape::flat(taps.cols),
                    "the input must be flat and match the taps",
                )?;
                self.shape(*x)
            }
            Op::Attention(op) => self.attention(op, node.shape.width)?,
            Op::Conv2d(op) => self.conv2d(op)?,
            Op::DeltaRule(op) => self.delta_rule(op)?,
            Op::StateSpace(op) => self.state_space(op)?,
            Op::Choose(op) => self.choose(op)?,
            Op::Experts(op) => self.experts(op)?,
        })
    }

    fn attention(&self, op: &Attention, width: usize) -> Check<Shape> {
        let window = |id: ValueId| match self.graph[id].op {
            Op::Cache { window, .. } => Ok(window),
            _ => Err("keys and values must be caches"),
        };
        require(window(op.keys)? == window(op.values)?, "keys and values must share a window")?;
        let [queries, keys, values] = [op.queries, op.keys, op.values].map(|id| self.shape(id));
        require(queries.width == keys.width, "queries must be as wide as keys")?;
        require(queries.heads.is_multiple_of(keys.heads), "query heads must share key heads evenly")?;
        require(values.heads == keys.heads && width <= values.width, "values must match keys and result")?;
        require(
            is_positive(op.scale) && op.soft_cap.is_none_or(is_positive),
            "scale and cap must be positive",
        )?;
        Ok(Shape { heads: queries.heads, width })
    }

    fn conv2d(&self, op: &Conv2d) -> Check<Shape> {
        let area = |[height, width]: [usize; 2]| height.saturating_mul(width);
        let (x, (matrices, outputs, inputs)) = (self.shape(op.x), self.bank(op.weights)?);
        require(x.heads == area(op.size), "the input must have a head for each pixel")?;
        require(area(op.places()) > 0, "the window must fit the padded input, and move")?;
        let matches = (matrices, inputs) == (1, area(op.window).saturating_mul(x.width));
        require(matches, "the weights must have a column for each channel of each of the window's pixels")?;
        Ok(Shape { heads: area(op.places()), width: outputs })
    }

    fn delta_rule(&self, op: &DeltaRule) -> Check<Shape> {
        let (keys, values) = (self.shape(op.keys), self.shape(op.values));
        let (per_head, per_channel) = (Shape::flat(values.heads), Shape { heads: values.heads, ..keys });
        require(self.shape(op.queries) == keys, "queries must be shaped as keys")?;
        require(values.heads.is_multiple_of(keys.heads), "value heads must share key heads evenly")?;
        require(self.shape(op.beta) == per_head, "beta must have one element for each head")?;
        let decay = self.shape(op.log_decay);
        require(decay == per_head || decay == per_channel, "decay must be per head or per key channel")?;
        Ok(values)
    }

    fn state_space(&self, op: &StateSpace) -> Check<Shape> {
        let (x, b) = (self.shape(op.x), self.shape(op.b));
        require(self.shape(op.c) == b, "b and c must have one shape")?;
        require(x.heads.is_multiple_of(b.heads), "heads must share groups evenly")?;
        let per_head = [op.log_decay, op.step].iter().all(|&id| self.shape(id) == Shape::flat(x.heads));
        require(per_head, "decay and step must have one element for each head")?;
        Ok(x)
    }

    fn choose(&self, op: &Choose) -> Check<Shape> {
        let experts = self.shape(op.scores).width;
        require(self.shape(op.scores).heads == 1, "scores must be flat")?;
        let mut eligible = experts;
        if let Some(groups) = op.groups {
            let even = experts.is_multiple_of(groups.total) && experts / groups.total >= 2;
            require(even && groups.kept <= groups.total, "groups must be equal, with two experts or more")?;
            eligible = experts / groups.total * groups.kept;
        }
        require((1..=eligible).contains(&op.count), "the count must be within the eligible experts")?;
        Ok(Shape::flat(experts))
    }

    fn experts(&self, op: &Experts) -> Check<Shape> {
        require(matches!(self.graph[op.chosen].op, Op::Choose(_)), "`chosen` must be a choice")?;
        let up @ (experts, inner, inputs) = self.bank(op.up)?;
        let (down_experts, outputs, down_inputs) = self.bank(op.down)?;
        let per_expert = [op.chosen, op.scores].iter().all(|&id| self.shape(id) == Shape::flat(experts));
        require(per_expert, "choice and scores must have one element for each expert")?;
        require(self.shape(op.x) == Shape::flat(inputs), "`up` must match the input")?;
        require(self.bank(op.gate.unwrap_or(op.up))? == up, "`gate` must be shaped as `up`")?;
        require((down_experts, down_inputs) == (experts, inner), "`down` must match `up`")?;
        require(op.scale.is_finite(), "the scale must be finite")?;
        Ok(Shape::flat(outputs))
    }
}

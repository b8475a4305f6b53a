//! A mixture of experts: a router, the routed experts, and what may stand around them.

use millstream_graph::{Builder, Norm, Role, Unary, ValueId};

use super::{Mlp, RoutedExperts, Router, Stored};

/// The expert that every token goes to.
#[derive(Clone, Copy)]
pub(crate) struct SharedExpert {
    pub mlp: Mlp,
    pub leaf: &'static str,
    /// A projection to one element, whose sigmoid weighs the result.
    pub gate: Option<&'static str>,
}

impl SharedExpert {
    pub fn ungated(mlp: Mlp) -> Self {
        Self { mlp, leaf: "shared_experts", gate: None }
    }

    fn build(&self, b: &mut Builder, x: ValueId, block: &str) -> ValueId {
        let weight = self.gate.map(|gate| {
            let logit = b.label("moe.shared").dense(x, &format!("{block}.{gate}"), 1, false, Role::Gate);
            b.unary(Unary::Sigmoid, logit)
        });
        let result = self.mlp.build_shared(b, x, &format!("{block}.{}", self.leaf));
        weight.map_or(result, |weight| b.mul(result, weight))
    }
}

/// A space of its own that the routed experts work in, with the projections into it and back.
#[derive(Clone, Copy)]
pub(crate) struct Latent {
    pub width: usize,
    pub into: &'static str,
    pub back: &'static str,
    pub biased: bool,
    /// On the experts' sum, with its name.
    pub norm: Option<(&'static str, Norm)>,
}

impl Latent {
    fn project(&self, b: &mut Builder, x: ValueId, block: &str, leaf: &str, width: usize) -> ValueId {
        b.label("moe.latent").dense(x, &format!("{block}.{leaf}"), width, self.biased, Role::SharedExpert)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Moe {
    pub router: Router,
    pub experts: RoutedExperts,
    pub shared: Option<SharedExpert>,
    pub latent: Option<Latent>,
}

impl Moe {
    pub fn new(router: Router, experts: RoutedExperts) -> Self {
        Self { router, experts, shared: None, latent: None }
    }

    pub fn build(&self, stored: &dyn Stored, b: &mut Builder, x: ValueId, block: &str) -> ValueId {
        let hidden = b.shape(x).width;
        let route = self.router.build(b, x, block);
        let input = self.latent.map_or(x, |latent| latent.project(b, x, block, latent.into, latent.width));
        let common = self.shared.map(|shared| shared.build(b, x, block));
        let mut routed = self.experts.build(stored, b, input, route, block);
        if let Some(latent) = self.latent {
            if let Some((leaf, norm)) = latent.norm {
                routed = b.label("moe.latent").norm(routed, &format!("{block}.{leaf}"), norm);
            }
            routed = latent.project(b, routed, block, latent.back, hidden);
        }
        common.map_or(routed, |common| b.label("moe.experts").add(routed, common))
    }
}

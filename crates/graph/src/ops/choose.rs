//! The choice of experts.

use super::prelude::*;

/// Picks the experts with the highest scores. Ties go to the lower index.
/// The result is flat: 1 for each expert that the token goes to, and 0 for the others.
#[derive(Clone, Debug, PartialEq)]
pub struct Choose {
    /// Flat, one element for each expert.
    pub scores: ValueId,
    /// How many experts a token goes to.
    pub count: usize,
    /// Limits the choice to the best groups of experts.
    pub groups: Option<Groups>,
}

/// Experts form equal runs. A run is ranked by the sum of its two best scores, and only kept runs are chosen from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Groups {
    /// Number of runs.
    pub total: usize,
    /// How many runs are kept.
    pub kept: usize,
}

impl Operator for Choose {
    const NAMES: &[&str] = &["choose"];
    const AXIS: Axis = Axis::Tokens;
    const IS_RECURRENT: bool = false;

    operands!(scores: Tokens);

    fn stored(&self) -> Vec<Stored<'_>> {
        Vec::new()
    }

    fn print<'a>(&'a self, line: &mut Line<'a>) {
        line.named("count", &self.count);
        if let Some(Groups { total, kept }) = &self.groups {
            line.named("groups", total).named("kept", kept);
        }
    }

    fn parse(reader: &mut Reader) -> Result<Self> {
        let scores = reader.value()?;
        let groups = match reader.optional("groups")? {
            Some(total) => Some(Groups { total, kept: reader.named("kept")? }),
            None => None,
        };
        Ok(Self { scores, count: reader.named("count")?, groups })
    }

    fn shape(&self, site: Site, _: Option<Shape>) -> Check<Shape> {
        let Shape { heads, width: experts } = site.shape(self.scores);
        require(heads == 1, "scores must be flat")?;
        let mut eligible = experts;
        if let Some(groups) = self.groups {
            let even = experts.is_multiple_of(groups.total) && experts / groups.total >= 2;
            require(even && groups.kept <= groups.total, "groups must be equal, with two experts or more")?;
            eligible = experts / groups.total * groups.kept;
        }
        require((1..=eligible).contains(&self.count), "the count must be within the eligible experts")?;
        Ok(Shape::flat(experts))
    }

    fn evaluate(&self, frame: Frame, _: Shape) -> Result<Rows> {
        Ok(frame.by_head(self.scores, |_, _, scores| {
            let mut scores = scores.to_vec();
            if let Some(groups) = self.groups {
                groups.rule_out(&mut scores);
            }
            let chosen = best(&scores, self.count);
            (0..scores.len()).map(|expert| f64::from(chosen.contains(&expert))).collect()
        }))
    }

    fn backward(&self, frame: Frame, _: &Rows) -> Result<Vec<Rows>> {
        Ok(vec![frame.zeros(self.scores)])
    }

    fn demand(&self, _: Site, shape: Shape) -> Demand {
        Demand::per_element(shape, 1)
    }
}

impl Groups {
    /// Gives the lowest score to every expert of a group that is not kept.
    fn rule_out(self, scores: &mut [f64]) {
        let size = scores.len() / self.total;
        let merit = |group: &[f64]| best(group, 2).into_iter().map(|index| group[index]).sum();
        let kept = best(&scores.chunks(size).map(merit).collect::<Vec<f64>>(), self.kept);
        for (_, group) in scores.chunks_mut(size).enumerate().filter(|(index, _)| !kept.contains(index)) {
            group.fill(f64::NEG_INFINITY);
        }
    }
}

/// The indices of the `count` highest scores. The sort is stable, so ties go to the lower index.
fn best(scores: &[f64], count: usize) -> Vec<usize> {
    let mut order: Vec<_> = (0..scores.len()).collect();
    // Adding zero turns -0 into +0, which the total order would otherwise rank apart.
    order.sort_by(|&a, &b| (scores[b] + 0.0).total_cmp(&(scores[a] + 0.0)));
    order.truncate(count);
    order
}

//! Many accesses of which the same is known, as one set that is quick to copy and to search.

use std::rc::Rc;

use millstream_isa::access::Region;

/// An access, apart from what is known of it.
#[derive(Clone, Copy)]
pub(super) struct Site {
    /// The instruction, and which of its accesses.
    pub(super) id: (usize, usize),
    pub(super) operand: &'static str,
    pub(super) region: Region,
    /// The region's.
    pub(super) end: u64,
}

/// An interval tree in an array: sites in the order of their starts, with the middle of each range as its root.
#[derive(Clone)]
pub(super) struct Sites(Rc<[Node]>);

struct Node {
    site: Site,
    /// The furthest end in the subtree.
    reach: u64,
}

impl Sites {
    pub(super) fn new(mut sites: Vec<Site>) -> Self {
        sites.sort_by_key(|site| site.region.start);
        let mut nodes = Vec::from_iter(sites.into_iter().map(|site| Node { site, reach: 0 }));
        set_reach(&mut nodes);
        Self(nodes.into())
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Site> {
        self.0.iter().map(|node| node.site)
    }

    /// One that may overlap a region.
    pub(super) fn overlapping(&self, region: &Region) -> Option<&Site> {
        search(&self.0, region)
    }
}

fn set_reach(nodes: &mut [Node]) -> u64 {
    let (before, [root, after @ ..]) = nodes.split_at_mut(nodes.len() / 2) else { return 0 };
    root.reach = root.site.end.max(set_reach(before)).max(set_reach(after));
    root.reach
}

fn search<'a>(nodes: &'a [Node], region: &Region) -> Option<&'a Site> {
    let (before, [root, after @ ..]) = nodes.split_at(nodes.len() / 2) else { return None };
    if root.reach <= region.start || nodes[0].site.region.start >= region.end() {
        return None;
    }
    let here = root.site.region.may_overlap(region).then_some(&root.site);
    here.or_else(|| search(after, region)).or_else(|| search(before, region))
}

//! The FLOPs and the bytes that a run of tokens cannot do without.

use millstream_image::{Call, Demand, HEAD_LABEL, Manifest, Origin, ProgramKind};

use crate::Ledger;
use crate::programs::Submission;
use crate::routes::UsedExperts;

/// What some work needs, on any machine.
#[derive(Default)]
pub(crate) struct Needs<'a> {
    pub(crate) flops: Vec<(&'a Origin, u64)>,
    pub(crate) ledger: Ledger,
    /// Of the ledger's bytes.
    pub(crate) write_bytes: u64,
    /// Tokens that the main network runs on.
    pub(crate) tokens: usize,
    pub(crate) calls: usize,
}

impl<'a> Needs<'a> {
    pub(crate) fn of(manifest: &'a Manifest, submissions: &[Submission], used: &UsedExperts) -> Self {
        let mut needs = Self { calls: submissions.len(), ..Self::default() };
        for (drafts, demands) in [(false, &manifest.demands), (true, &manifest.draft_demands)] {
            let own = submissions.iter().filter(|next| (next.info.kind == ProgramKind::Draft) == drafts);
            let join = |all: Call, call: Call| Call {
                rows: all.rows + call.rows,
                logit_rows: call.logit_rows,
                ..all
            };
            let Some(all) = own.map(|next| next.call).reduce(join) else { continue };
            needs.tokens += if drafts { 0 } else { all.rows };
            for demand in demands {
                needs.add(demand, all, used.get(&demand.origin.layer).map_or(0, |experts| experts.len()));
            }
        }
        needs
    }

    /// `tokens` covers all the tokens as if they were one call, so weights and state count once however they are
    /// chunked. `experts` is how many of the operator's layer's experts they use.
    fn add(&mut self, demand: &'a Demand, tokens: Call, experts: usize) {
        let rows = if demand.origin.label == HEAD_LABEL { tokens.logit_rows } else { tokens.rows } as u64;
        let seen = |position: usize| (position + 1).min(demand.window.unwrap_or(usize::MAX)) as u64;
        let pairs: u64 = if demand.position_flops == 0 {
            0
        } else {
            (tokens.position..tokens.position + tokens.rows).map(seen).sum()
        };
        self.flops.push((&demand.origin, rows * demand.flops + pairs * demand.position_flops));
        let (ledger, written) = (&mut self.ledger, rows * demand.token_write_bytes);
        ledger.weights += demand.weight_bytes;
        ledger.routed_experts += experts as u64 * demand.expert_bytes;
        ledger.state += 2 * demand.state_bytes;
        ledger.cache += (seen(tokens.position) - 1) * demand.position_bytes;
        ledger.tokens += rows * demand.token_read_bytes;
        *if demand.origin.label == HEAD_LABEL { &mut ledger.tokens } else { &mut ledger.cache } += written;
        self.write_bytes += demand.state_bytes + written;
    }
}

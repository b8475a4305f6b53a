//! The FLOPs and the bytes that a run of tokens cannot do without.

use millstream_compiler::{Call, Demand, HEAD_LABEL};

/// What one operator needs for some tokens.
pub(crate) struct Need {
    pub(crate) flops: u64,
    pub(crate) read_bytes: u64,
    pub(crate) write_bytes: u64,
}

/// `tokens` covers all the tokens as if they were one call, so weights and state count once however they are
/// chunked. `experts` is how many of the operator's layer's experts they use.
pub(crate) fn need(demand: &Demand, tokens: Call, experts: usize) -> Need {
    let rows = if demand.origin.label == HEAD_LABEL { tokens.logit_rows } else { tokens.rows } as u64;
    let seen = |position: usize| (position + 1).min(demand.window.unwrap_or(usize::MAX)) as u64;
    let pairs: u64 = if demand.position_flops == 0 {
        0
    } else {
        (tokens.position..tokens.position + tokens.rows).map(seen).sum()
    };
    Need {
        flops: rows * demand.flops + pairs * demand.position_flops,
        read_bytes: demand.weight_bytes
            + demand.state_bytes
            + experts as u64 * demand.expert_bytes
            + rows * demand.token_read_bytes
            + (seen(tokens.position) - 1) * demand.position_bytes,
        write_bytes: demand.state_bytes + rows * demand.token_write_bytes,
    }
}

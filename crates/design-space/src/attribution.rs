//! Moves cycles to the instructions that held a resource in them.
//!
//! An engine first gives each cycle to the oldest unfinished instruction. But units work ahead: a product's weights
//! cross the bus while the instructions before it are still the oldest. Such a product has held the memory for longer
//! than it was charged, and the cycles that it lacks are the latest earlier ones that nothing else held the memory in.

/// A run of instructions, in the order of the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Claim {
    /// The cycles that it has.
    pub(crate) charged: u64,
    /// Those that it is due.
    pub(crate) held: u64,
    /// Those of them that it keeps even if not all claims can be met.
    pub(crate) least: u64,
}

/// Gives each claim what it is due, and keeps the total. Where two resources were held at once, the claims can come
/// to more than the total, and then they share the shortfall.
pub(crate) fn settle(claims: &mut [Claim]) {
    let mut owed = 0u128;
    for claim in claims.iter_mut().rev() {
        let paid = owed.min(claim.charged.saturating_sub(claim.held).into());
        owed = owed - paid + u128::from(claim.held.saturating_sub(claim.charged));
        claim.charged = claim.charged.max(claim.held) - paid as u64;
    }
    let kept: [fn(&Claim) -> u64; 3] = [|claim| claim.held, |claim| claim.least, |_| 0];
    for kept in kept {
        let spare = Vec::from_iter(claims.iter().map(|claim| claim.charged.saturating_sub(kept(claim))));
        let taken = owed.min(spare.iter().copied().map(u128::from).sum());
        claims.iter_mut().zip(share_out(taken, &spare)).for_each(|(claim, share)| claim.charged -= share);
        owed -= taken;
    }
}

/// Cuts an amount into whole parts in proportion to `weights`. If it is at most their sum, no part exceeds its weight.
pub(crate) fn share_out(amount: u128, weights: &[u64]) -> Vec<u64> {
    let mut weight_left: u128 = weights.iter().copied().map(u128::from).sum();
    let mut left = amount;
    let part = |&weight: &u64| {
        let part = left.saturating_mul(weight.into()).checked_div(weight_left).unwrap_or(0);
        (left, weight_left) = (left - part, weight_left - u128::from(weight));
        part as u64
    };
    weights.iter().map(part).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settled<const N: usize>(claims: [(u64, u64, u64); N]) -> [u64; N] {
        let mut claims = claims.map(|(charged, held, least)| Claim { charged, held, least });
        settle(&mut claims);
        claims.map(|claim| claim.charged)
    }

    #[test]
    fn prefetched_weights_take_back_the_nearest_cycles() {
        assert_eq!(settled([(50, 10, 0), (100, 5, 0), (0, 120, 0), (30, 0, 0)]), [25, 5, 120, 30]);
    }

    #[test]
    fn claims_that_overlap_share_the_shortfall_and_keep_their_least() {
        assert_eq!(settled([(0, 40, 40), (100, 90, 10)]), [40, 60]);
        assert_eq!(settled([(0, 100, 100), (100, 100, 100)]), [50, 50]);
    }
}

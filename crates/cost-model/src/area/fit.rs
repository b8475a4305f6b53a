//! Least squares of the relative error, with no weight below zero: more of a thing never takes less area.

const ROUNDS: usize = 2000;

/// Each row has the terms and their measured sum.
pub(super) fn fit(rows: &[(Vec<f64>, f64)]) -> Vec<f64> {
    let largest = rows.iter().fold(f64::MIN_POSITIVE, |largest, (_, sum)| largest.max(*sum));
    // A sum near zero would otherwise decide everything.
    let importance = |sum: f64| (largest / sum.max(0.1 * largest)).powi(2);
    let mut weights = vec![0.0; rows.first().map_or(0, |(terms, _)| terms.len())];
    for term in (0..weights.len()).cycle().take(ROUNDS * weights.len()) {
        let mut slope = 0.0;
        let mut curvature = f64::MIN_POSITIVE;
        for (terms, sum) in rows {
            let missing = sum - terms.iter().zip(&weights).map(|(term, weight)| term * weight).sum::<f64>();
            slope += importance(*sum) * terms[term] * missing;
            curvature += importance(*sum) * terms[term] * terms[term];
        }
        weights[term] = (weights[term] + slope / curvature).max(0.0);
    }
    weights
}

#[test]
fn it_finds_the_weights_but_none_below_zero() {
    let rows = |of: fn(f64) -> f64| [1.0, 2.0, 4.0].map(|x| (vec![1.0, x], of(x)));
    let weights = fit(&rows(|x| 3.0 + 2.0 * x));
    assert!((weights[0] - 3.0).abs() < 1e-6 && (weights[1] - 2.0).abs() < 1e-6, "{weights:?}");
    assert_eq!(fit(&rows(|x| 9.0 - x))[1], 0.0);
}

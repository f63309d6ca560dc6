//! The eigenvalues and vectors of `diag(d) + z zᵀ`.
//!
//! The values are the roots of the secular equation `1 + Σ zᵢ² / (dᵢ - λ) = 0`, one after each pole `dᵢ`.
//! For `d = [0, 1.5]` and `z = [1, 1]` they are 0.5 and 3. The vector of a root is `zᵢ / (dᵢ - λ)`.

use crate::columns::length;
use crate::view::ViewMut;

/// A root takes about four steps. Bisection alone would find it in this many.
const MOST_STEPS: usize = 200;

/// The poles must increase, and `z` have no zeros. Gives the values, unless one is not found.
pub fn solve(poles: &[f64], z: &[f64], mut vectors: ViewMut<f64>) -> Option<Vec<f64>> {
    let weights = Vec::from_iter(z.iter().map(|z| z * z));
    let (mut values, mut squares) = (Vec::new(), vec![1.0; z.len()]);
    // As Gu and Eisenstat do, find the `z` for which the rounded roots are exact. Its vectors are
    // orthogonal however close the roots are.
    for (root, &own) in poles.iter().enumerate() {
        let gaps = vectors.column_mut(root);
        values.push(find_root(poles, &weights, root, gaps)?);
        for ((square, gap), &pole) in squares.iter_mut().zip(gaps).zip(poles) {
            *square *= *gap / if pole == own { -1.0 } else { pole - own };
        }
    }
    let z = Vec::from_iter(squares.iter().zip(z).map(|(square, &z)| square.sqrt().copysign(z)));
    for root in 0..poles.len() {
        let vector = vectors.column_mut(root);
        vector.iter_mut().zip(&z).for_each(|(entry, z)| *entry = z / *entry);
        let scale = length(vector).recip();
        vector.iter_mut().for_each(|entry| *entry *= scale);
    }
    Some(values)
}

/// By Li's "middle way": each step solves an equation with only the two poles beside the root, which
/// has the same value and slopes. The root is held as an offset from the nearer of those, so that
/// `gaps` gets each `dᵢ - λ` to its last digits.
fn find_root(poles: &[f64], weights: &[f64], root: usize, gaps: &mut [f64]) -> Option<f64> {
    // The last root is no further than the sum of the weights.
    let next = poles.get(root + 1);
    let mut span =
        next.map_or_else(|| 2.0 * weights.iter().sum::<f64>(), |next| next - poles[root]);
    let (mut origin, mut offset, mut bracket) = (poles[root], span / 2.0, [0.0, span]);
    for step in 0..MOST_STEPS {
        gaps.iter_mut().zip(poles).for_each(|(gap, pole)| *gap = (pole - origin) - offset);
        let [below, above] = [0..root + 1, root + 1..poles.len()].map(|side| {
            let terms = weights[side.clone()].iter().zip(&gaps[side]);
            terms.fold([0.0; 2], |[sum, slope], (weight, gap)| {
                let inverse = gap.recip();
                [sum + weight * inverse, slope + weight * inverse * inverse]
            })
        });
        let value = 1.0 + below[0] + above[0];
        if value.abs() <= 2.0 * f64::EPSILON * (1.0 - below[0] + above[0]) {
            return Some(origin + offset);
        }
        if let Some(&next) = next.filter(|_| step == 0 && value < 0.0) {
            (origin, offset, bracket, span) = (next, -offset, [-span, 0.0], -span);
        }
        bracket[usize::from(value > 0.0)] = offset;

        // The equation is `constant - near / x + far / (span - x) = 0`.
        let slopes = if span > 0.0 { [below[1], above[1]] } else { [above[1], below[1]] };
        let constant = value + offset * slopes[0] - (span - offset) * slopes[1];
        let (near, far) = (offset.powi(2) * slopes[0], (span - offset).powi(2) * slopes[1]);
        let linear = constant * span + near + far;
        let spread = (linear * linear - 4.0 * constant * near * span).abs().sqrt();
        let guess = match linear > 0.0 {
            true => 2.0 * near * span / (linear + spread),
            false => (linear - spread) / (2.0 * constant),
        };
        let is_inside = |x: &f64| bracket[0] < *x && *x < bracket[1];
        let is_settled = (guess - offset).abs() <= f64::EPSILON * offset.abs();
        match [guess, bracket[0].midpoint(bracket[1])].into_iter().find(is_inside) {
            Some(better) if !is_settled => offset = better,
            _ => return Some(origin + offset),
        }
    }
    None
}

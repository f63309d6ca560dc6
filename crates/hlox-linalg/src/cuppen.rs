//! Cuppen's divide and conquer, which finds the eigenvectors of a symmetric tridiagonal matrix by products.
//!
//! `[[3, 1], [1, 5]]` is `[[2, 0], [0, 4]] + u uᵀ` for `u = [1, 1]`, and any such matrix parts in
//! that way. In the eigenvectors of its halves it is `diag(d) + z zᵀ`, which `secular` solves.

use crate::iteration::{Bands, is_negligible};
use crate::panels::{Threads, for_each_panel};
use crate::product::subtract_product;
use crate::rotations::{Basis, Rotation};
use crate::view::ViewMut;
use crate::work::{Work, assign, rank};
use crate::{Result, secular};

/// QR iteration is as quick up to here.
const MOST_DIRECT_ORDER: usize = 48;
/// A change of this much of the largest entry is a rounding error.
const TOLERANCE: f64 = 2.0 * f64::EPSILON;

/// The halves of the rows in which a vector is not zero.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Upper,
    Both,
    Lower,
}

/// Leaves the values on the diagonal, and their vectors in `q`, which must be zero. Tells whether
/// that worked.
pub fn find_eigenvectors(bands: Bands, mut q: ViewMut<f64>, threads: Threads) -> Result<bool> {
    let (Bands { diagonal, beside }, mut start) = (bands, 0);
    // Blocks that are apart already keep their digits, whatever the scale of the others.
    for end in 1..=diagonal.len() {
        if end == diagonal.len() || is_negligible(beside[end - 1], &diagonal[end - 1..=end]) {
            let block =
                Bands { diagonal: &mut diagonal[start..end], beside: &mut beside[start..end - 1] };
            if !in_halves(block, q.part_mut(start..end, start..end), threads)? {
                return Ok(false);
            }
            start = end;
        }
    }
    Ok(true)
}

fn in_halves(mut bands: Bands, mut q: ViewMut<f64>, threads: Threads) -> Result<bool> {
    if q.rows() <= MOST_DIRECT_ORDER {
        let mut basis = Basis::new(q.rows(), threads)?;
        let is_found = bands.find_eigenvalues(&mut basis);
        assign(q, basis.finish());
        return Ok(is_found);
    }
    let (Bands { diagonal, beside }, half) = (bands, q.rows() / 2);
    let link = beside[half - 1];
    diagonal[half - 1..=half].iter_mut().for_each(|entry| *entry -= link.abs());
    for rows in [0..half, half..q.rows()] {
        let beside = &mut beside[rows.start..rows.end - 1];
        let own = Bands { diagonal: &mut diagonal[rows.clone()], beside };
        if !in_halves(own, q.part_mut(rows.clone(), rows), threads)? {
            return Ok(false);
        }
    }
    merge(diagonal, link, q, threads)
}

fn merge(values: &mut [f64], link: f64, mut q: ViewMut<f64>, threads: Threads) -> Result<bool> {
    let (order, half) = (q.rows(), q.rows() / 2);
    let scale = values.iter().fold(link.abs(), |most, value| most.max(value.abs()));
    let size = (link.abs() / scale).sqrt();
    let entry = |at| if at < half { q[(half - 1, at)] } else { q[(half, at)] * link.signum() };
    let mut z = Vec::from_iter((0..order).map(|at| size * entry(at)));
    let mut reach = [vec![Reach::Upper; half], vec![Reach::Lower; order - half]].concat();

    // Deflation: a vector stays as it is if its `z` is negligible, or a rotation makes it so.
    let (mut live, mut done) = (Vec::<usize>::new(), Vec::new());
    for own in rank(values, |value| value) {
        if size * z[own].abs() <= TOLERANCE {
            done.push(own);
            continue;
        }
        if let Some(&last) = live.last() {
            let (rotation @ Rotation { cos, sin }, length) = Rotation::onto_axis(z[own], z[last]);
            let gap = values[own] - values[last];
            if (gap * cos * sin).abs() <= TOLERANCE * scale {
                for row in 0..order {
                    (q[(row, own)], q[(row, last)]) = rotation.on(q[(row, own)], q[(row, last)]);
                }
                values[own] -= gap * sin * sin;
                values[last] += gap * sin * sin;
                z[own] = length;
                if reach[own] != reach[last] {
                    reach[own] = Reach::Both;
                }
                done.extend(live.pop());
            }
        }
        live.push(own);
    }

    let count = live.len();
    let poles = Vec::from_iter(live.iter().map(|&at| values[at] / scale));
    let (z, mut mixes) = (Vec::from_iter(live.iter().map(|&at| z[at])), Work::new(count, count)?);
    let Some(roots) = secular::solve(&poles, &z, mixes.view_mut()) else { return Ok(false) };
    let kept = Vec::from_iter(done.iter().map(|&at| values[at]));
    values[count..].copy_from_slice(&kept);
    values.iter_mut().zip(roots).for_each(|(value, root)| *value = root * scale);

    // Each half of the rows needs only the vectors that reach it. The sign of the result is free.
    let mut factors = Vec::new();
    for (rows, other) in [(0..half, Reach::Lower), (half..order, Reach::Upper)] {
        let used = Vec::from_iter((0..count).filter(|&at| reach[live[at]] != other));
        let left = Work::of(rows.len(), used.len(), |i, j| q[(rows.start + i, live[used[j]])])?;
        factors.push((rows, used, left));
    }
    let kept = Work::of(order, done.len(), |row, column| q[(row, done[column])])?;
    let (mut mixed, rest) = q.split_at_column(count);
    let (kept, mixes) = (kept.view(), mixes.view());
    assign(rest, |row, column| kept[(row, column)]);
    (0..count).for_each(|column| mixed.column_mut(column).fill(0.0));
    for (rows, used, left) in factors {
        let right = Work::of(used.len(), count, |row, column| mixes[(used[row], column)])?;
        for_each_panel(mixed.part_mut(rows, ..), used.len(), threads, &|first, panel| {
            let right = right.view().part(.., first..first + panel.columns());
            subtract_product(panel, left.view().into(), right.into());
        });
    }
    Ok(true)
}

//! Golub and Kahan's real bidiagonal form `Qᴴ A P`, by reflectors from the left and the right in turn.

use crate::columns::add_multiple;
use crate::householder::{make_reflector, reflect_column};
use crate::scalar::Scalar;
use crate::view::ViewMut;
use crate::work::Work;
use crate::{Result, dispatch};

/// Reads a column-major matrix that is not wide, and leaves in it the diagonal and the reflectors of
/// `Q`. The result has what lies beside the diagonal, and the reflectors of `P`, one row further down.
pub fn reduce<T: Scalar>(
    mut a: ViewMut<T>,
    [left_taus, right_taus]: [&mut [T]; 2],
) -> Result<Work<T>> {
    let (rows, columns) = (a.rows(), a.columns());
    let mut right = Work::new(columns, columns)?;
    // A right reflector adds `y vᴴ`. That waits for the next pass over `a`, to save one.
    let (mut y, mut v) = (vec![T::zeroed(); rows], vec![T::zeroed(); columns]);
    for step in 0..columns {
        let (mut done, mut rest) = a.part_mut(step.., step..).split_at_column(1);
        let (reflector, next) = (done.column_mut(0), step + 1);
        reflector.iter_mut().zip(&y[step..]).for_each(|(own, &y)| *own += v[step].conjugate() * y);
        left_taus[step] = make_reflector(reflector);
        if next == columns {
            break;
        }
        let row = &mut right.entries_mut()[step * columns..][next..columns];
        dispatch!(simd => for (column, (entry, v)) in row.iter_mut().zip(&v[next..]).enumerate() {
            let column = rest.column_mut(column);
            add_multiple(simd, column, v.conjugate(), &y[step..]);
            reflect_column(simd, reflector, left_taus[step].conjugate(), column);
            *entry = column[0].conjugate();
        });
        right_taus[step] = make_reflector(row);
        v[next..].copy_from_slice(row);
        v[next] = T::of(1.0);
        y.fill(T::zeroed());
        // Backwards, to start with the columns that are still in the cache.
        dispatch!(simd => for (column, &v) in v[next..].iter().enumerate().rev() {
            add_multiple(simd, &mut y[next..], -right_taus[step] * v, &rest.view().column(column)[1..]);
        });
    }
    Ok(right)
}

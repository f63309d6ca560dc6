use num_complex::{Complex32, Complex64};

use super::*;
use crate::work::Work;

/// The numbers are small and whole, so that the sums are exact in any order.
fn check<T: Scalar>([rows, steps, columns]: [usize; 3], flags: usize) {
    let flag = |bit: usize| flags >> bit & 1 == 1;
    let entry = |i: usize, j: usize, salt: usize| {
        let part = |shift: usize| ((i * 31 + j * 17 + i * j + salt) >> shift & 7) as f64 - 3.0;
        T::narrow(Complex64::new(part(0), part(2)))
    };
    let stored = |rows, columns, salt: usize| match flag(salt) {
        true => Work::of(columns, rows, |j, i| entry(i, j, salt)).unwrap(),
        false => Work::of(rows, columns, |i, j| entry(i, j, salt)).unwrap(),
    };
    let operands = [stored(rows, steps, 0), stored(steps, columns, 1)];
    let [left, right] = [0, 1].map(|side| {
        let own = Operand { matrix: operands[side].view(), conjugates: flag(3 + side) };
        if flag(side) { own.transposed() } else { own }
    });
    let mut target = stored(rows, columns, 2);
    let mut target = if flag(2) { target.view_mut().transposed() } else { target.view_mut() };
    subtract_product(target.reborrow(), left, right);
    let at = |own: Operand<T>, place| match own.conjugates {
        true => own.matrix[place].widen().conj(),
        false => own.matrix[place].widen(),
    };
    for (i, j) in (0..rows).flat_map(|i| (0..columns).map(move |j| (i, j))) {
        let sum = (0..steps).map(|k| at(left, (i, k)) * at(right, (k, j))).sum::<Complex64>();
        let sizes = [rows, steps, columns];
        assert_eq!(target[(i, j)].widen(), entry(i, j, 2).widen() - sum, "{sizes:?}, {flags}");
    }
}

#[test]
fn every_layout_and_edge() {
    let sizes =
        [[1, 1, 1], [3, 0, 2], [0, 2, 2], [64, 5, 6], [201, 3, 13], [7, 259, 5], [9, 2, 389]];
    for (sizes, flags) in sizes.into_iter().flat_map(|own| (0..32).map(move |n| (own, n))) {
        check::<f32>(sizes, flags);
        check::<f64>(sizes, flags);
        check::<Complex32>(sizes, flags);
        check::<Complex64>(sizes, flags);
    }
}

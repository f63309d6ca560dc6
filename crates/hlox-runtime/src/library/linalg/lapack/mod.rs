//! Factorisations under the names and conventions of jaxlib's LAPACK calls.
//!
//! Each takes column-major matrices, and returns first what LAPACK would leave in their place.

mod call;
mod general;

use std::sync::Arc;

use bytemuck::from_bytes_mut;
use hlox_ir::{CustomCall, Diagnostic, ElementType, Layout, Shape};
use hlox_linalg::Matrix;

use self::call::Call;
pub use self::general::permutation;
use crate::custom::{Handler, register_fallback};
use crate::library::Result;

/// Checks a call of one routine, and makes its handler.
type Prepare = fn(&Call) -> Result<Box<dyn Handler>>;

/// Each routine, after the letters of the types that have it, and the operand with its matrices.
const ROUTINES: [(&str, &str, Prepare, usize); 16] = [
    ("sdcz", "geqrf", qr, 0),
    ("sdcz", "geqp3", pivoted_qr, 0),
    ("sd", "orgqr", multiply_reflectors, 0),
    ("cz", "ungqr", multiply_reflectors, 0),
    ("sd", "ormqr", times_q, 2),
    ("cz", "unmqr", times_q, 2),
    ("sd", "syevd", eigh, 0),
    ("cz", "heevd", eigh, 0),
    ("sdcz", "gesdd", svd, 0),
    ("sdcz", "gesvd", svd, 0),
    ("sd", "sytrd", general::tridiagonal, 0),
    ("cz", "hetrd", general::tridiagonal, 0),
    ("sdcz", "gehrd", general::hessenberg, 0),
    ("sdcz", "gees", general::schur, 0),
    ("sdcz", "geev", general::eig, 0),
    ("sdcz", "gtsv", general::solve_tridiagonal, 3),
];

/// LAPACK's letter for each type.
const TYPES: [(char, ElementType); 4] = [
    ('s', ElementType::F32),
    ('d', ElementType::F64),
    ('c', ElementType::C64),
    ('z', ElementType::C128),
];

pub fn register() {
    for (types, routine, prepare, main) in ROUTINES {
        for (letter, element) in TYPES.into_iter().filter(|&(letter, _)| types.contains(letter)) {
            let target = move |call: &CustomCall, operands: &[Shape]| {
                prepare(&Call::new(call, element, operands, main)?)
            };
            register_fallback(&format!("lapack_{letter}{routine}_ffi"), Arc::new(target));
        }
    }
}

fn qr(call: &Call) -> Result<Box<dyn Handler>> {
    let Matrix { rows, columns, .. } = call.matrices.matrix;
    call.expect(&[], &[call.vector(rows.min(columns))])?;
    call.handler(&[0], |batch, workers, _, [a, taus]| {
        batch.for_each(workers, [], [a, taus], |[], [a, taus], threads| {
            batch.matrix.qr(a, taus, threads)
        })
    })
}

fn multiply_reflectors(call: &Call) -> Result<Box<dyn Handler>> {
    let Matrix { rows, columns, .. } = call.matrices.matrix;
    let count = call.operands.last().and_then(|taus| taus.dims().last().copied()).unwrap_or(0);
    call.expect(&[call.vector(count)], &[])?;
    if !(count..=rows).contains(&columns) {
        let message = format!("{count} reflectors of length {rows} cannot make {columns} columns");
        return Err(Diagnostic::invalid(message));
    }
    call.handler(&[0], |batch, workers, operands, [a]| {
        batch.for_each(workers, [operands[1]], [a], |[taus], [a], threads| {
            batch.matrix.multiply_reflectors(a, taus, threads)
        })
    })
}

fn pivoted_qr(call: &Call) -> Result<Box<dyn Handler>> {
    let Matrix { rows, columns, .. } = call.matrices.matrix;
    let order = call.array(ElementType::S32, &[columns]);
    call.expect(std::slice::from_ref(&order), &[order.clone(), call.vector(rows.min(columns))])?;
    call.handler(&[0, 1], |batch, workers, _, results| {
        batch.for_each(workers, [], results, |[], [a, order, taus], _| {
            batch.matrix.pivoted_qr(a, bytemuck::cast_slice_mut(order), taus);
            Ok(())
        })
    })
}

fn times_q(call: &Call) -> Result<Box<dyn Handler>> {
    let Matrix { rows, columns, .. } = call.matrices.matrix;
    let flags = [call.number("left")? != 0, call.number("transpose")? != 0];
    let length = if flags[0] { rows } else { columns };
    let size = |number: usize, back| call.operands[number].dims().iter().nth_back(back).copied();
    let (stored, count) = (size(0, 1).unwrap_or(0), size(1, 0).unwrap_or(0));
    call.expect_all(
        &[call.matrix(length, stored), call.vector(count), call.main()],
        &[call.main()],
    )?;
    if count > length.min(stored) {
        let message = format!("a matrix of {length} by {stored} cannot hold {count} reflectors");
        return Err(Diagnostic::invalid(message));
    }
    call.handler(&[2], move |batch, workers, operands, results| {
        batch.for_each(workers, [operands[0], operands[1]], results, |reflectors, [c], _| {
            batch.matrix.times_q(reflectors, c, flags);
            Ok(())
        })
    })
}

fn eigh(call: &Call) -> Result<Box<dyn Handler>> {
    let rows = call.order()?;
    let wants_vectors = call.letter("mode", "NV")? == 'V';
    let is_lower = call.letter("uplo", "LU")? == 'L';
    call.expect(&[], &[call.array(call.element.real(), &[rows]), call.status()])?;
    call.handler(&[0], move |batch, workers, _, [a, values, info]| {
        batch.for_each(workers, [], [a, values, info], |[], [a, values, info], threads| {
            let is_solved = batch.matrix.eigh(a, is_lower, wants_vectors, values, threads)?;
            *from_bytes_mut(info) = i32::from(!is_solved);
            Ok(())
        })
    })
}

fn svd(call: &Call) -> Result<Box<dyn Handler>> {
    let Matrix { rows, columns, .. } = call.matrices.matrix;
    let (mode, count) = (call.letter("mode", "ANS")?, rows.min(columns));
    let [u, vh] = match (mode, &call.call.result_shapes[..]) {
        // They are left as they are, so their sizes do not matter.
        ('N', [_, _, u, vh, _]) => [u, vh].map(|x| (x.clone(), Layout::column_major(x.rank()))),
        ('A', _) => [call.matrix(rows, rows), call.matrix(columns, columns)],
        _ => [call.matrix(rows, count), call.matrix(count, columns)],
    };
    let values = call.array(call.element.real(), &[count]);
    call.expect(&[], &[values, u, vh, call.status()])?;
    call.handler(&[0], move |batch, workers, _, [a, values, u, vh, info]| {
        batch.for_each(
            workers,
            [a],
            [values, u, vh, info],
            |[a], [values, u, vh, info], threads| {
                let is_solved =
                    batch.matrix.svd(a, values, (mode != 'N').then_some([u, vh]), threads)?;
                *from_bytes_mut(info) = i32::from(!is_solved);
                Ok(())
            },
        )
    })
}

//! Each routine against the interpreter, on one thread and on several.

use std::f64::consts::TAU;

use hlox_ir::ElementType::{self, *};
use hlox_ir::compare::{Tolerance, within};
use hlox_ir::{
    Builder, Check, Diagnostic, Direction, FftKind, Literal, MatrixOp, Module, Op, Shape,
    TriangularSolve,
};
use num_complex::Complex64;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::{Comparator, Routine};
use crate::{Buffer, Context, FloatMode, Subnormals, ThreadPool};

fn run_with(
    module: &Module,
    op: &Op,
    operands: &[Literal],
    comparator: Option<Comparator>,
) -> Result<Vec<Literal>, Diagnostic> {
    let mut b = Builder::new("main");
    let parameters: Vec<_> = operands.iter().map(|x| b.parameter(x.shape().clone())).collect();
    let results = b.add(module, op.clone(), &parameters)?;
    let routine = Routine::new(module, &b, &b.nodes()[operands.len()], comparator)?;
    let [alone, shared] = [1, 3].map(|threads| {
        let shapes = results.iter().map(|value| b.shape(value));
        let inputs = operands.iter().map(|x| Buffer::from_bytes(x.bytes()));
        let outputs = shapes.clone().map(|shape| Buffer::from_bytes(&vec![0xAA; shape.bytes()]));
        let buffers = inputs.chain(outputs).collect::<Result<Vec<_>, _>>()?;
        let addresses: Vec<_> = buffers.iter().map(Buffer::address).collect();
        // SAFETY: each buffer is new, and has its array's size.
        unsafe { routine.run(&ThreadPool::new(threads), Default::default(), &addresses) }?;
        let outputs = shapes.zip(&buffers[operands.len()..]);
        Ok(outputs.map(|(shape, bytes)| Literal::new(shape.clone(), bytes.to_vec())).collect())
    });
    assert!(alone.as_ref().ok() == shared.as_ref().ok(), "{op:?} depends on the threads");
    alone
}

/// The results of the routine, and the interpreter's.
fn both(module: &Module, op: &Op, operands: &[Literal]) -> [Vec<Literal>; 2] {
    [run_with(module, op, operands, None), hlox_interp::evaluate_op(module, op, operands)]
        .map(Result::unwrap)
}

fn check_close(op: Op, operands: &[Literal]) {
    let [actual, expected] = both(&Module::default(), &op, operands);
    let shape = expected[0].shape();
    if let Err(mismatch) = within(Tolerance::of(shape.element()), &actual[0], &expected[0]) {
        panic!("{op:?} giving {shape}: {mismatch}");
    }
}

/// Random bits under a mask.
fn random_bits(element: ElementType, dims: &[usize], mask: u128) -> Literal {
    let (shape, mut random) = (Shape::new(element, dims), SmallRng::seed_from_u64(1));
    Literal::from_bits(shape.clone(), (0..shape.count()).map(|_| random.random::<u128>() & mask))
}

/// Numbers whose parts are within `spread` of `centre(position)` and of zero.
fn random_numbers(shape: Shape, spread: f64, centre: impl Fn(usize) -> f64) -> Literal {
    let (real, mut random) = (shape.element().real(), SmallRng::seed_from_u64(2));
    let format = real.float_format().unwrap();
    let mut part =
        |centre| u128::from(format.encode(centre + random.random_range(-spread..spread)));
    let count = shape.count();
    Literal::from_bits(shape, (0..count).map(|at| part(centre(at)) | part(0.0) << real.bits()))
}

/// A sort by one relation on the first operand.
fn sort(operands: &[Literal], axis: usize, direction: Direction) -> (Module, Op) {
    let (mut module, mut b) = (Module::default(), Builder::new("comparator"));
    let elements = operands.iter().flat_map(|x| [x.shape().element(); 2]);
    let parameters: Vec<_> = elements.map(|element| b.parameter(Shape::scalar(element))).collect();
    let test = b.add(&module, Op::Compare(direction.into()), &parameters[..2]).unwrap().get(0);
    let comparator = module.add(b.finish(vec![test]));
    (module, Op::Sort { axis, comparator })
}

#[test]
fn sorts_by_keys_of_each_width_along_each_axis() {
    for (key, mask) in [(U8, !0), (U16, 0x0f0f), (U32, !0), (U64, 3 << 62 | 0x1ff)] {
        for (dims, axis) in [(&[3, 200, 2][..], 1), (&[5, 7], 0), (&[40, 30], 1), (&[1], 0)] {
            let payloads = [S8, F16, F32, C64, C128].map(|element| random_bits(element, dims, !0));
            let operands = [&[random_bits(key, dims, mask)], &payloads[..]].concat();
            let (module, op) = sort(&operands, axis, Direction::Lt);
            let [actual, expected] = both(&module, &op, &operands);
            assert!(actual == expected, "{key} {dims:?}");
        }
    }
}

#[test]
fn short_rows_of_each_length_are_sorted_stably() {
    for length in 2..=65 {
        for (key, mask) in [(U8, 3), (U32, !0), (U64, !0), (U64, 7), (U64, 1 << 63 | 0x43)] {
            let operands =
                [random_bits(key, &[19, length], mask), random_bits(F32, &[19, length], !0)];
            let (module, op) = sort(&operands, 1, Direction::Lt);
            let [actual, expected] = both(&module, &op, &operands);
            assert!(actual == expected, "{length} of {key} under {mask:x}");
        }
    }
}

#[test]
fn long_sorts_are_stable() {
    const LENGTH: usize = 70_001;
    let positions = Literal::from_bits(Shape::new(S32, &[LENGTH]), 0..LENGTH as u128);
    for (key, mask) in
        [(U32, !0), (U32, 0), (U8, 7), (U32, 1 << 31 | 0xfff), (U64, 1 << 63 | 0xffff)]
    {
        let operands = [random_bits(key, &[LENGTH], mask), positions.clone()];
        let (module, op) = sort(&operands, 0, Direction::Lt);
        let actual = run_with(&module, &op, &operands, None).unwrap();
        let mut expected: Vec<_> =
            (0..LENGTH).map(|at| (operands[0].bits(at), at as u128)).collect();
        expected.sort();
        let actual = (0..LENGTH).map(|at| (actual[0].bits(at), actual[1].bits(at)));
        assert!(actual.eq(expected), "{key} under {mask:x}");
    }
}

/// `!=` or `>` on the first of two operands, a `u8`.
unsafe extern "C" fn compare_bytes<const ORDERS: bool>(
    _: *const Context,
    buffers: *const *mut u8,
    _: *mut u8,
    _: u64,
    _: u64,
) -> u64 {
    // SAFETY: there are four elements, and then the result.
    unsafe {
        let (x, y) = (**buffers, **buffers.add(1));
        **buffers.add(4) = u8::from(if ORDERS { x > y } else { x != y });
    }
    0
}

#[test]
fn comparators_need_not_be_orders() {
    let operands = [random_bits(U8, &[4, 150, 3], 15), random_bits(F64, &[4, 150, 3], !0)];
    let kernels: [crate::KernelFn; 2] = [compare_bytes::<true>, compare_bytes::<false>];
    for (direction, kernel) in [Direction::Gt, Direction::Ne].into_iter().zip(kernels) {
        let (module, op) = sort(&operands, 1, direction);
        // SAFETY: the function does what the comparator says.
        let actual = run_with(&module, &op, &operands, Some(unsafe { Comparator::new(kernel) }));
        assert!(actual.unwrap() == hlox_interp::evaluate_op(&module, &op, &operands).unwrap());
        assert!(run_with(&module, &op, &operands, None).is_err());
    }
}

#[test]
fn top_k_of_every_type_with_and_without_ties() {
    for &element in ElementType::ALL.iter().filter(|element| !element.is_complex()) {
        let ties = 1 << (element.bits() - 1) | 3;
        for (length, k, mask) in [
            (1, 1, !0),
            (9, 9, ties),
            (16, 3, !0),
            (17, 17, ties),
            (1500, 7, !0),
            (700, 40, ties),
            (300, 290, !0),
        ] {
            let operand =
                [random_bits(element, &[2, length], if element == Pred { 1 } else { mask })];
            for largest in [false, true] {
                let [actual, expected] =
                    both(&Module::default(), &Op::TopK { k, largest }, &operand);
                assert!(actual == expected, "{k} of {length} {element}, largest: {largest}");
            }
        }
    }
}

#[test]
fn fourier_transforms_of_each_kind_and_rank() {
    let cases: [(usize, &[usize]); 14] = [
        (1, &[1]),
        (20, &[1]),
        (33, &[2]),
        (17, &[105]),
        (19, &[112]),
        (2, &[11, 22]),
        (3, &[2]),
        (2, &[97]),
        (600, &[30]),
        (2, &[1, 6]),
        (2, &[6, 1]),
        (1, &[64, 135]),
        (3, &[3, 4, 5]),
        (1, &[5, 2, 20]),
    ];
    for (batch, lengths) in cases {
        for (&kind, complex) in FftKind::ALL.iter().flat_map(|kind| [(kind, C64), (kind, C128)]) {
            let mut dims = [&[batch], lengths].concat();
            if kind == FftKind::RealInverse {
                dims[lengths.len()] = dims[lengths.len()] / 2 + 1;
            }
            let element = if kind == FftKind::RealForward { complex.real() } else { complex };
            let operand = random_numbers(Shape::new(element, &dims), 1.0, |_| 0.0);
            check_close(Op::Fft { kind, lengths: lengths.into() }, &[operand]);
        }
    }
}

/// The definition would take too long, but a few spikes have a transform that is easy to write down.
#[test]
fn long_fourier_transforms() {
    let spikes = [(0, 0.5), (1, -2.0), (12_345, 1.0), (40_001, 3.0)];
    for (length, complex) in [(1 << 16, C64), (2 * 3 * 5 * 7 * 9 * 35, C128)] {
        let signal = |at: usize| {
            Complex64::from(spikes.iter().find(|own| own.0 == at).map_or(0.0, |own| own.1))
        };
        let spectrum = |at: usize| {
            let turn = |place: usize| -TAU * (place * at % length) as f64 / length as f64;
            spikes.iter().map(|&(place, size)| Complex64::from_polar(size, turn(place))).sum()
        };
        let array = |element: ElementType, count: usize, number: &dyn Fn(usize) -> Complex64| {
            let part = |x: f64| Literal::float(element.real(), x).bits(0);
            let bits = |x: Complex64| {
                part(x.re)
                    | if element.is_complex() { part(x.im) << element.real().bits() } else { 0 }
            };
            Literal::from_bits(Shape::new(element, &[count]), (0..count).map(number).map(bits))
        };
        let (whole, half) =
            (array(complex, length, &spectrum), array(complex, length / 2 + 1, &spectrum));
        let [real, widened] =
            [complex.real(), complex].map(|element| array(element, length, &signal));
        for (kind, from, to) in [
            (FftKind::Forward, &widened, &whole),
            (FftKind::Inverse, &whole, &widened),
            (FftKind::RealForward, &real, &half),
            (FftKind::RealInverse, &half, &real),
        ] {
            let op = Op::Fft { kind, lengths: [length][..].into() };
            let found =
                run_with(&Module::default(), &op, std::slice::from_ref(from), None).unwrap();
            within(Tolerance::of(to.shape().element()), &found[0], to)
                .unwrap_or_else(|error| panic!("{op:?}: {error}"));
        }
    }
}

/// Matrices with a heavy diagonal and unrelated triangles. The second is not definite.
fn matrices(element: ElementType, batch: usize, order: usize) -> Literal {
    let centre = |position: usize| {
        let (matrix, row, column) =
            (position / order / order, position / order % order, position % order);
        let diagonal = if matrix == 1 && row == order / 2 { -3.0 } else { 3.0 };
        if row == column { diagonal } else { 0.0 }
    };
    random_numbers(Shape::new(element, &[batch, order, order]), 1.0 / order as f64, centre)
}

const INEXACT: [ElementType; 6] = [Bf16, F16, F32, F64, C64, C128];

#[test]
fn cholesky_factors() {
    for (batch, order) in [(1, 1), (2, 3), (11, 2), (77, 8), (3, 31), (2, 50), (2, 67)] {
        for (element, lower) in INEXACT.into_iter().flat_map(|it| [(it, true), (it, false)]) {
            check_close(Op::Cholesky { lower }, &[matrices(element, batch, order)]);
        }
    }
}

#[test]
fn a_large_cholesky_factor_is_shared_among_threads() {
    check_close(Op::Cholesky { lower: true }, &[matrices(F64, 1, 230)]);
}

#[test]
fn triangular_solves_with_every_option() {
    let check = |element, [batch, order, systems]: [usize; 3], flags: u8, matrix_op| {
        let [left_side, lower, unit_diagonal] = [1, 2, 4].map(|bit| flags & bit != 0);
        let dims = if left_side { [batch, order, systems] } else { [batch, systems, order] };
        let b = random_numbers(Shape::new(element, &dims), 1.0, |_| 0.0);
        let solve = TriangularSolve { left_side, lower, unit_diagonal, matrix_op };
        check_close(Op::TriangularSolve(solve), &[matrices(element, batch, order), b]);
    };
    for element in INEXACT {
        for (flags, &matrix_op) in (0..8).flat_map(|n| MatrixOp::ALL.iter().map(move |op| (n, op)))
        {
            for sizes in [[1, 1, 1], [11, 3, 2], [2, 9, 5], [3, 13, 19]] {
                check(element, sizes, flags, matrix_op);
            }
        }
        check(element, [1, 50, 70], 1, MatrixOp::Adjoint);
        check(element, [1, 6, 1030], 1, MatrixOp::None);
    }
    for (flags, &matrix_op) in (0..8).flat_map(|n| MatrixOp::ALL.iter().map(move |op| (n, op))) {
        for element in [F32, F64, C64, C128] {
            check(element, [1, 66, 3], flags, matrix_op);
            check(element, [1, 66, 7], flags, matrix_op);
        }
    }
    check(F32, [1, 110, 100], 3, MatrixOp::None);
    check(C64, [2, 70, 37], 0, MatrixOp::Adjoint);
    check(F64, [1, 32, 1100], 1, MatrixOp::None);
}

#[test]
fn a_large_solve_is_right_where_subnormals_are_flushed() {
    let _mode = FloatMode::enter(Subnormals::Flush);
    let diagonal = u128::from(0.9f32.to_bits()) * (1 << 32 | 1);
    let bits = (0..65 * 65).map(|at| if at % 66 == 0 { diagonal } else { 0 });
    let a = Literal::from_bits(Shape::new(C64, &[65, 65]), bits);
    let b = random_numbers(Shape::new(C64, &[65, 1]), 1.0, |_| 0.0);
    let matrix_op = MatrixOp::None;
    let solve = TriangularSolve { left_side: true, lower: true, unit_diagonal: false, matrix_op };
    check_close(Op::TriangularSolve(solve), &[a, b]);
}

#[test]
fn lu_factors_and_pivots() {
    let check = |a: Literal| {
        let [actual, expected] = both(&Module::default(), &Op::Lu, &[a]);
        let shape = expected[0].shape();
        assert!(actual[1..] == expected[1..], "the pivots of {shape}");
        if let Err(mismatch) = within(Tolerance::of(shape.element()), &actual[0], &expected[0]) {
            panic!("the factors of {shape}: {mismatch}");
        }
    };
    let random =
        |element, dims: [usize; 3]| random_numbers(Shape::new(element, &dims), 1.0, |_| 0.0);
    for element in [F32, F64, C64, C128] {
        for dims in [[1, 1, 1], [300, 3, 3], [2, 7, 4], [2, 4, 7], [1, 18, 17]] {
            check(random(element, dims));
        }
    }
    for (element, dims) in [(C128, [2, 40, 35]), (F64, [1, 35, 50]), (F64, [1, 110, 165])] {
        check(random(element, dims));
    }
    // Columns of zeros, one in each half.
    let a = random(F64, [1, 20, 20]);
    let bits = (0..400).map(|at| if [2, 17].contains(&(at % 20)) { 0 } else { a.bits(at) });
    check(Literal::from_bits(a.shape().clone(), bits));
}

#[test]
fn checks_fail_on_a_difference() {
    let [one, two] = [1, 2].map(|number| Literal::integer(F32, number));
    let check = |operands: &[Literal]| {
        run_with(&Module::default(), &Op::Check(Check::Equal), operands, None)
    };
    assert!(check(&[one.clone(), one.clone()]).is_ok());
    assert!(check(&[one, two]).is_err());
}

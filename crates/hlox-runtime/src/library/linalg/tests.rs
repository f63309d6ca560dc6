//! The factors that the LAPACK targets give must multiply back to their matrix.

use hlox_ir::ElementType::{self, C64, C128, F32, F64, S32, U8};
use hlox_ir::{Alias, ConfigValue, CustomCall, Diagnostic, Layout, Literal, Shape, Slot};
use num_complex::Complex64;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::{FloatMode, Subnormals, ThreadPool, custom};

const TYPES: [ElementType; 4] = [F32, F64, C64, C128];

/// One column-major matrix, of a batch of one.
#[derive(Clone)]
struct Dense {
    rows: usize,
    columns: usize,
    entries: Vec<Complex64>,
}

impl Dense {
    fn new(rows: usize, columns: usize, mut entry: impl FnMut(usize, usize) -> Complex64) -> Self {
        let entries = (0..rows * columns).map(|at| entry(at % rows, at / rows)).collect();
        Self { rows, columns, entries }
    }

    fn random(element: ElementType, rows: usize, columns: usize) -> Self {
        let mut random = SmallRng::seed_from_u64((rows * 1000 + columns) as u64);
        let mut part = || random.random_range(-1.0..1.0);
        Self::new(rows, columns, |_, _| {
            Complex64::new(part(), if element.is_complex() { part() } else { 0.0 })
        })
    }

    fn diagonal(rows: usize, columns: usize, entry: impl Fn(usize) -> Complex64) -> Self {
        Self::new(rows, columns, |i, j| if i == j { entry(i) } else { Complex64::ZERO })
    }

    fn read(array: &Literal) -> Self {
        let (shape, real) = (array.shape(), array.shape().element().real());
        let part = |bits: u128| {
            real.float_format().unwrap().decode(bits as u64 & !0 >> (64 - real.bits()))
        };
        let (columns, rows) = (shape.dims()[1], shape.dims().get(2).copied().unwrap_or(1));
        let entry = |bits| Complex64::new(part(bits), part(bits >> real.bits()));
        Self::new(rows, columns, |i, j| entry(array.bits(j * rows + i)))
    }

    fn write(&self, element: ElementType) -> Literal {
        let part = |x| u128::from(element.real().float_format().unwrap().encode(x));
        let imaginary = |x| if element.is_complex() { part(x) << element.real().bits() } else { 0 };
        let bits = self.entries.iter().map(|z| part(z.re) | imaginary(z.im));
        Literal::from_bits(Shape::new(element, &[1, self.columns, self.rows]), bits)
    }

    fn at(&self, row: usize, column: usize) -> Complex64 {
        self.entries[column * self.rows + row]
    }

    fn adjoint(&self) -> Self {
        Self::new(self.columns, self.rows, |i, j| self.at(j, i).conj())
    }

    fn times(&self, other: &Self) -> Self {
        Self::new(self.rows, other.columns, |i, j| {
            (0..self.columns).map(|k| self.at(i, k) * other.at(k, j)).sum()
        })
    }

    /// Allows the error of a stable algorithm: a few roundings of the largest entry for each row.
    #[track_caller]
    fn assert_near(&self, expected: &Self, element: ElementType) {
        let epsilon = if element.real() == F32 { f32::EPSILON.into() } else { f64::EPSILON };
        let largest = expected.entries.iter().map(|z| z.norm()).fold(0.0, f64::max);
        let bound = 4.0 * (4 + self.rows.max(self.columns)) as f64 * epsilon * largest;
        for (actual, expected) in self.entries.iter().zip(&expected.entries) {
            let sizes = (element, self.rows, self.columns);
            assert!((actual - expected).norm() <= bound, "{actual}, not {expected}, in {sizes:?}");
        }
    }

    #[track_caller]
    fn assert_orthonormal(&self, element: ElementType) {
        let identity = Self::diagonal(self.columns, self.columns, |_| Complex64::ONE);
        self.adjoint().times(self).assert_near(&identity, element);
    }
}

/// Matrices of these sizes: random, of low rank, tiny, huge, nearly diagonal, all ones, and zero.
fn matrices(element: ElementType, rows: usize, columns: usize) -> [Dense; 7] {
    let random = Dense::random(element, rows, columns);
    let extreme = if element.real() == F32 { 1e25 } else { 1e200 };
    let scaled = |factor: f64| Dense::new(rows, columns, |i, j| random.at(i, j) * factor);
    let low_rank = Dense::random(element, rows, 2).times(&Dense::random(element, 2, columns));
    let ones = Dense::new(rows, columns, |_, _| Complex64::ONE);
    let diagonal = Dense::new(rows, columns, |i, j| {
        random.at(i, j) * 1e-9 + if i == j { (i + 1) as f64 / 3.0 } else { 0.0 }
    });
    [scaled(1.0), low_rank, scaled(1.0 / extreme), scaled(extreme), diagonal, ones, scaled(0.0)]
}

/// Square matrices on which iterations stall, overflow, or lose the orthogonality of close values.
fn hard_matrices(element: ElementType, order: usize, seed: u64) -> Vec<Dense> {
    let mut random = SmallRng::seed_from_u64(seed);
    let dense = Dense::random(element, order, order);
    let digits = if element.real() == F32 { 15.0 } else { 140.0 };
    let banded = |diagonal: &mut dyn FnMut(usize) -> f64, beside: &dyn Fn(usize) -> f64| {
        let near = |i: usize, j| if i.abs_diff(j) == 1 { beside(i.min(j)) } else { 0.0 };
        Dense::new(order, order, |i, j| if i == j { diagonal(i) } else { near(i, j) }.into())
    };
    let upper = |a: Dense| Dense::new(order, order, |i, j| a.at(i, j) * f64::from(i <= j));
    let graded = |power: &dyn Fn(usize) -> f64| {
        Dense::new(order, order, |i, j| dense.at(i, j) * 10f64.powf(-power(i) - power(j)))
    };
    let (slope, glue) = (random.random_range(0.0..digits), 0.1f64.powi(random.random_range(0..18)));
    let place = |i: usize| i as f64 / order as f64;
    let wild = Vec::from_iter((0..2 * order).map(|_| 10f64.powf(-random.random_range(0.0..slope))));
    let mut matrices = vec![
        banded(&mut |_| 2.0, &|_| -1.0),
        banded(&mut |_| 0.0, &|_| 1.0),
        banded(&mut |_| 1.0, &|_| glue),
        // Wilkinson's, whose values come in close pairs, and copies of it glued together.
        banded(&mut |i| i.abs_diff(order / 2) as f64, &|_| 1.0),
        banded(&mut |i| (i % 21).abs_diff(10) as f64, &|i| if i % 21 == 20 { glue } else { 1.0 }),
        banded(&mut |i| wild[i], &|i| wild[order + i]),
        banded(&mut |_| 0.0, &|i| wild[i].powi(2)),
        upper(banded(&mut |i| wild[i].powi(2), &|i| wild[order + i].powi(2))),
        upper(banded(&mut |_| random.random_range(0..3).into(), &|_| 1.0)),
        upper(banded(&mut |_| 1.0, &|_| glue)),
        graded(&|i| slope * place(i)),
        graded(&|i| slope * (1.0 - place(i))),
        graded(&|i| slope * (2.0 * place(i) - 1.0).abs()),
        graded(&|i| slope * (1.0 - (2.0 * place(i) - 1.0).abs())),
        graded(&|i| -wild[i].log10()),
        Dense::new(order, order, |i, j| (1.0 / (1 + i + j) as f64).into()),
        Dense::new(order, order, |i, j| dense.at(i, j) * glue + f64::from(i == j)),
    ];
    matrices.push(Dense::new(order, order, |_, _| f64::from(random.random_ratio(1, 20)).into()));
    // Three values, each repeated.
    let q = Dense::read(&eigh_of(&dense.write(element), 'L')[0]);
    let values = Dense::diagonal(order, order, |i| ((i % 3) as f64).into());
    matrices.push(q.times(&values).times(&q.adjoint()));
    matrices
}

/// Calls a routine in place on one thread, and out of place on several.
fn call(
    routine: &str,
    letters: &[(&str, char)],
    operands: &[Literal],
    more_results: &[Shape],
) -> Result<Vec<Literal>, Diagnostic> {
    let first = operands[0].shape();
    let prefix = ['s', 'd', 'c', 'z'][TYPES.iter().position(|&it| it == first.element()).unwrap()];
    let slot = |shape: &Shape| match shape.rank() {
        3 => Slot::Array(Layout::column_major(3)),
        rank => Slot::Array(Layout::row_major(rank)),
    };
    let letter = |&(key, letter): &(&str, char)| {
        (key.to_owned(), ConfigValue::Numbers(Literal::integer(U8, letter as i128)))
    };
    let result_shapes = [std::slice::from_ref(first), more_results].concat();
    let mut call = CustomCall {
        target: format!("lapack_{prefix}{routine}_ffi"),
        config: letters.iter().map(letter).collect(),
        operand_slots: operands.iter().map(Literal::shape).map(slot).collect(),
        result_slots: result_shapes.iter().map(slot).collect(),
        result_shapes,
        ..CustomCall::default()
    };
    let _mode = FloatMode::enter(Subnormals::Flush);
    let shared = custom::evaluate(&call, operands, &ThreadPool::new(3), Default::default())?;
    call.aliases.push(Alias { result: 0, operand: 0 });
    let alone = custom::evaluate(&call, operands, &ThreadPool::new(1), Default::default())?;
    assert!(alone == shared, "{} depends on the threads", call.target);
    Ok(alone)
}

fn check_qr(element: ElementType, a: &Dense) {
    let count = a.rows.min(a.columns);
    let found =
        call("geqrf", &[], &[a.write(element)], &[Shape::new(element, &[1, count])]).unwrap();
    let packed = Dense::read(&found[0]);
    let r = Dense::new(count, a.columns, |i, j| if i <= j { packed.at(i, j) } else { 0.0.into() });
    assert!((0..count).all(|i| r.at(i, i).im == 0.0));
    let reflectors = Dense::new(a.rows, count, |i, j| packed.at(i, j)).write(element);
    let routine = if element.is_complex() { "ungqr" } else { "orgqr" };
    let q = Dense::read(&call(routine, &[], &[reflectors, found[1].clone()], &[]).unwrap()[0]);
    q.assert_orthonormal(element);
    q.times(&r).assert_near(a, element);
}

#[test]
fn qr() {
    for element in TYPES {
        for (rows, columns) in [(1, 1), (2, 2), (7, 3), (3, 7)] {
            matrices(element, rows, columns).iter().for_each(|a| check_qr(element, a));
        }
    }
    // Columns whose length is subnormal.
    let fading = |i, j| if j == 0 { f64::from(i == 0) } else { 1e-43 * (i + j) as f64 }.into();
    check_qr(F32, &Dense::new(4, 3, fading));
    for (element, rows, columns) in [(C64, 70, 67), (F64, 90, 135)] {
        check_qr(element, &Dense::random(element, rows, columns));
    }
}

fn eigh_of(a: &Literal, uplo: char) -> Vec<Literal> {
    let (element, dims) = (a.shape().element(), a.shape().dims());
    let routine = if element.is_complex() { "heevd" } else { "syevd" };
    let results = [Shape::new(element.real(), &dims[..2]), Shape::new(S32, &dims[..1])];
    call(routine, &[("mode", 'V'), ("uplo", uplo)], std::slice::from_ref(a), &results).unwrap()
}

/// The other triangle, and the imaginary part of the diagonal, must not count.
fn check_eigh(element: ElementType, a: &Dense, uplo: char) {
    let meant = Dense::new(a.rows, a.rows, |i, j| match (i > j) == (uplo == 'L') {
        _ if i == j => a.at(i, i).re.into(),
        true => a.at(i, j),
        false => a.at(j, i).conj(),
    });
    let found = eigh_of(&a.write(element), uplo);
    let (vectors, values) = (Dense::read(&found[0]), Dense::read(&found[1]));
    assert!(values.entries.iter().map(|z| z.re).is_sorted());
    assert_eq!(found[2].integer_at(0), Some(0));
    vectors.assert_orthonormal(element);
    let values = Dense::diagonal(a.rows, a.rows, |i| values.entries[i]);
    vectors.times(&values).times(&vectors.adjoint()).assert_near(&meant, element);
}

#[test]
fn eigenvalues() {
    for element in TYPES {
        for (order, uplo) in [(1, 'L'), (2, 'L'), (2, 'U'), (3, 'U'), (9, 'L'), (18, 'U')] {
            matrices(element, order, order).iter().for_each(|a| check_eigh(element, a, uplo));
        }
    }
}

fn svd_of(a: &Literal, mode: char) -> Vec<Literal> {
    let (element, &[batch, columns, rows]) = (a.shape().element(), a.shape().dims()) else {
        panic!("a batch of matrices");
    };
    let count = rows.min(columns);
    let (left, right) = if mode == 'A' { (rows, columns) } else { (count, count) };
    let results = [
        Shape::new(element.real(), &[batch, count]),
        Shape::new(element, &[batch, left, rows]),
        Shape::new(element, &[batch, columns, right]),
        Shape::new(S32, &[batch]),
    ];
    let routine = if mode == 'A' { "gesvd" } else { "gesdd" };
    call(routine, &[("mode", mode)], std::slice::from_ref(a), &results).unwrap()
}

fn check_svd(element: ElementType, a: &Dense, mode: char) {
    let found = svd_of(&a.write(element), mode);
    let [values, u, vh] = [1, 2, 3].map(|number| Dense::read(&found[number]));
    assert!([0.0].into_iter().chain(values.entries.iter().rev().map(|z| z.re)).is_sorted());
    assert_eq!(found[4].integer_at(0), Some(0));
    u.assert_orthonormal(element);
    vh.adjoint().assert_orthonormal(element);
    let values = Dense::diagonal(u.columns, vh.rows, |i| values.entries[i]);
    u.times(&values).times(&vh).assert_near(a, element);
}

#[test]
fn singular_values() {
    for (element, mode) in TYPES.into_iter().flat_map(|element| [(element, 'A'), (element, 'S')]) {
        for (rows, columns) in [(1, 1), (2, 2), (1, 4), (9, 3), (5, 7), (19, 17)] {
            matrices(element, rows, columns).iter().for_each(|a| check_svd(element, a, mode));
        }
    }
}

#[test]
fn hard_spectra() {
    for (seed, (element, order)) in
        (0..).zip([(F64, 2), (F32, 5), (C128, 11), (F64, 22), (F64, 53)])
    {
        for a in hard_matrices(element, order, seed) {
            check_eigh(element, &a, 'U');
            check_svd(element, &a, 'S');
        }
    }
}

#[test]
fn large_spectra_are_shared_among_threads() {
    check_eigh(F64, &Dense::random(F64, 230, 230), 'L');
    check_eigh(C64, &Dense::random(C64, 100, 100), 'U');
    for (element, rows, columns, mode) in
        [(F64, 110, 100, 'S'), (C128, 70, 33, 'A'), (F32, 35, 80, 'S')]
    {
        check_svd(element, &Dense::random(element, rows, columns), mode);
    }
}

#[test]
fn a_block_of_small_entries_keeps_its_digits() {
    let (order, small) = (60, 1e-200);
    let a = Dense::new(order + 1, order + 1, |i, j| {
        match (i.max(j) == order, i.abs_diff(j)) {
            (true, 0) => 1.0,
            (false, 0) => 2.0 * small,
            (false, 1) => -small,
            _ => 0.0,
        }
        .into()
    });
    let angle = |k: usize| (k + 1) as f64 * std::f64::consts::PI / (order + 1) as f64;
    let expected = Dense::new(1, order, |_, k| (small * (2.0 - 2.0 * angle(k).cos())).into());
    let values = Dense::read(&eigh_of(&a.write(F64), 'L')[1]);
    Dense::new(1, order, |_, k| values.entries[k]).assert_near(&expected, F64);
    let values = Dense::read(&svd_of(&a.write(F64), 'S')[1]);
    Dense::new(1, order, |_, k| values.entries[order - k]).assert_near(&expected, F64);
}

#[test]
fn a_matrix_that_is_not_finite_fails_alone() {
    for bad in [f64::NAN, f64::INFINITY] {
        let mut batch = Dense::random(F32, 4, 12);
        batch.entries[17] = bad.into();
        let batch = batch.write(F32).reinterpret(Shape::new(F32, &[3, 4, 4]));
        for found in [eigh_of(&batch, 'L'), svd_of(&batch, 'S')] {
            let info = found.last().unwrap();
            assert_eq!([0, 1, 2].map(|at| info.integer_at(at).unwrap()), [0, 1, 0]);
            assert!((0..12).all(|at| found[1].float_at(at).unwrap().is_nan() == (at / 4 == 1)));
        }
    }
}

#[test]
fn no_reflectors_make_the_identity() {
    let taus = Literal::new(Shape::new(F64, &[1, 0]), Vec::new());
    let q = call("orgqr", &[], &[Dense::random(F64, 3, 2).write(F64), taus], &[]).unwrap();
    assert!(q[0] == Dense::diagonal(3, 2, |_| Complex64::ONE).write(F64));
}

#[test]
fn malformed_calls_are_refused() {
    let a = [Dense::random(F32, 3, 2).write(F32)];
    let message = |routine, letters| call(routine, letters, &a, &[]).unwrap_err().to_string();
    assert!(
        message("geqrf", &[]).contains("expected the results (f32[1,3,2]{1,2,0}, f32[1,2]{1,0})")
    );
    assert!(message("syevd", &[]).contains("3 by 2 is not square"));
    assert!(message("gesdd", &[("mode", 'O')]).contains("`mode` must be"));
    assert!(message("heevd", &[]).contains("not supported"));
}

//! One reflector `H = I - τ v vᴴ`, for the algorithms that take them one at a time.

use crate::householder::make_reflector;
use crate::scalar::Scalar;
use crate::view::ViewMut;

pub struct Reflector<T> {
    /// It starts with 1.
    v: Vec<T>,
    pub tau: T,
}

impl<T: Scalar> Reflector<T> {
    /// The one for which `Hᴴ x` is a real number and then zeros. `x` becomes that number and then
    /// the rest of `v`, as LAPACK stores it.
    pub fn of(x: &mut [T]) -> Self {
        let tau = make_reflector(x);
        Self::stored(x[1..].iter().copied(), tau)
    }

    pub fn stored(rest: impl Iterator<Item = T>, tau: T) -> Self {
        Self { v: [T::of(1.0)].into_iter().chain(rest).collect(), tau }
    }

    pub fn adjoint(self) -> Self {
        Self { tau: self.tau.conjugate(), ..self }
    }

    /// Replaces the first rows of `a` with `Hᴴ a`.
    pub fn on_rows(&self, mut a: ViewMut<T>) {
        for column in (0..a.columns()).filter(|_| self.tau.size() != 0.0) {
            let terms = self.v.iter().enumerate().map(|(row, v)| v.conjugate() * a[(row, column)]);
            let factor = self.tau.conjugate() * terms.fold(T::of(0.0), |sum, term| sum + term);
            self.v.iter().enumerate().for_each(|(row, &v)| a[(row, column)] -= factor * v);
        }
    }

    /// Replaces the first columns of `a` with `a H`.
    pub fn on_columns(&self, mut a: ViewMut<T>) {
        if self.tau.size() == 0.0 {
            return;
        }
        let mut sums = vec![T::of(0.0); a.rows()];
        for (column, &v) in self.v.iter().enumerate() {
            sums.iter_mut().enumerate().for_each(|(row, sum)| *sum += a[(row, column)] * v);
        }
        for (column, v) in self.v.iter().enumerate() {
            let factor = self.tau * v.conjugate();
            sums.iter().enumerate().for_each(|(row, &sum)| a[(row, column)] -= sum * factor);
        }
    }
}

//! What the algorithms need of a real or a complex number.

use std::ops::{Add, AddAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use bytemuck::Pod;
use fearless_simd::SimdFloatElement;
use num_complex::{Complex32, Complex64};

pub trait Scalar:
    Pod
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
{
    /// The type of the real part.
    type Part: Scalar + SimdFloatElement;
    /// The type of this kind in double precision.
    type Wide: Scalar;
    /// A power of two, above which a number's rounding error is still normal.
    const TINY: f64;
    /// The real numbers in one of these.
    const PARTS: usize = size_of::<Self>() / size_of::<Self::Part>();
    const IS_REAL: bool = Self::PARTS == 1;

    /// The nearest value. A real type drops the imaginary part.
    fn narrow(number: Complex64) -> Self;
    fn widen(self) -> Complex64;
    fn conjugate(self) -> Self;
    fn over(self, divisor: Self) -> Self;
    /// `|re| + |im|`, by which LAPACK chooses pivots.
    fn size(self) -> f64;

    fn of(real: f64) -> Self {
        Self::narrow(real.into())
    }

    fn nan() -> Self {
        Self::narrow(Complex64::new(f64::NAN, f64::NAN))
    }
}

macro_rules! real_and_complex {
    ($real:ty, $complex:ty) => {
        impl Scalar for $real {
            type Part = Self;
            type Wide = f64;
            const TINY: f64 = (Self::MIN_POSITIVE / Self::EPSILON) as f64;

            fn narrow(number: Complex64) -> Self {
                number.re as Self
            }

            fn widen(self) -> Complex64 {
                f64::from(self).into()
            }

            fn conjugate(self) -> Self {
                self
            }

            fn over(self, divisor: Self) -> Self {
                self / divisor
            }

            fn size(self) -> f64 {
                self.abs().into()
            }
        }

        impl Scalar for $complex {
            type Part = $real;
            type Wide = Complex64;
            const TINY: f64 = <$real>::TINY;

            fn narrow(number: Complex64) -> Self {
                Self::new(number.re as $real, number.im as $real)
            }

            fn widen(self) -> Complex64 {
                Complex64::new(self.re.into(), self.im.into())
            }

            fn conjugate(self) -> Self {
                self.conj()
            }

            /// Smith's method, which squares nothing and so does not overflow early.
            #[inline(always)]
            fn over(self, Self { re, im }: Self) -> Self {
                if im == 0.0 {
                    self / re
                } else if re.abs() >= im.abs() {
                    self * Self::new(1.0, -im / re) / (re + im * (im / re))
                } else {
                    self * Self::new(re / im, -1.0) / (im + re * (re / im))
                }
            }

            fn size(self) -> f64 {
                self.widen().l1_norm()
            }
        }
    };
}
real_and_complex!(f32, Complex32);
real_and_complex!(f64, Complex64);

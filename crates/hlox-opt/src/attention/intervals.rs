//! Interval arithmetic: bounds on all elements of an array, none of which is NaN.
//!
//! Rounding is monotonic, so bounds that are rounded as the elements are still hold. A boolean is
//! 0 or 1.

use hlox_ir::{BinaryOp, Direction, ElementKind, ElementType, Op, UnaryOp};

/// Below this, an exponential is zero in every type and base, with a wide margin.
const VANISHING: f64 = -2000.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    pub const ZERO: Self = Self::point(0.0);
    pub const BOOLEAN: Self = Self { low: 0.0, high: 1.0 };

    pub const fn point(value: f64) -> Self {
        Self { low: value, high: value }
    }

    pub fn around_zero(size: f64) -> Self {
        Self { low: -size, high: size }
    }

    /// The greatest absolute value.
    pub fn size(self) -> f64 {
        self.high.max(-self.low)
    }

    fn has_zero(self) -> bool {
        self.low <= 0.0 && 0.0 <= self.high
    }

    /// What a function that is monotonic in each operand gives.
    fn corners(self, other: Self, f: fn(f64, f64) -> f64) -> Option<Self> {
        let all = [self.low, self.high].map(|x| [other.low, other.high].map(|y| f(x, y)));
        let all = all.as_flattened().iter().copied();
        let (low, high) = (
            all.clone().fold(f64::INFINITY, f64::min),
            all.clone().fold(f64::NEG_INFINITY, f64::max),
        );
        (!all.clone().any(f64::is_nan)).then_some(Self { low, high })
    }

    /// The same as elements of a type, unless they could wrap around or become NaN there.
    pub fn within(self, element: ElementType) -> Option<Self> {
        let Self { low, high } = self;
        if let Some(format) = element.float_format() {
            let [low, high] = [low, high].map(|bound| format.decode(format.encode(bound)));
            return (low <= high).then_some(Self { low, high });
        }
        let half = 2f64.powi(element.bits().min(32) as i32 - 1);
        let range = match element.kind() {
            ElementKind::Signed => -half..half,
            ElementKind::Complex => return None,
            _ => 0.0..2.0 * half,
        };
        (range.contains(&low) && range.contains(&high)).then_some(self)
    }

    /// The result of an elementwise op on operands of this type, before it is rounded.
    pub fn of(op: &Op, element: ElementType, operands: &[Self]) -> Option<Self> {
        use BinaryOp::*;
        let is_boolean = element == ElementType::Pred;
        match (op, operands) {
            (&Op::Convert(to), &[x])
                if to != ElementType::Pred && (to.is_float() || !element.is_float()) =>
            {
                Some(x)
            }
            (Op::Convert(ElementType::Pred), &[x]) if !x.has_zero() => Some(Self::point(1.0)),
            (Op::Convert(ElementType::Pred), &[Self::ZERO]) => Some(Self::ZERO),
            (Op::Unary(UnaryOp::Negate), &[x]) => Self::ZERO.corners(x, |x, y| x - y),
            (Op::Unary(UnaryOp::Not), &[x]) if is_boolean => {
                Self::point(1.0).corners(x, |x, y| x - y)
            }
            (Op::Unary(UnaryOp::Abs), &[x]) => {
                Some(Self { low: x.low.max(-x.high).max(0.0), high: x.size() })
            }
            (Op::Unary(UnaryOp::Tanh), _) => Some(Self::around_zero(1.0)),
            (Op::Unary(UnaryOp::Exp | UnaryOp::Exp2), &[x]) => {
                (x.high < VANISHING).then_some(Self::ZERO)
            }
            (Op::Select, &[_, x, y]) => {
                Some(Self { low: x.low.min(y.low), high: x.high.max(y.high) })
            }
            (Op::Compare(how), &[x, y]) if !how.total_order => x.compare(how.direction, y),
            (&Op::Binary(op), &[x, y]) => match op {
                Maximum | Or if op == Maximum || is_boolean => x.corners(y, f64::max),
                Minimum | And if op == Minimum || is_boolean => x.corners(y, f64::min),
                Add => x.corners(y, |x, y| x + y),
                Subtract => x.corners(y, |x, y| x - y),
                Multiply
                    if x.has_zero() && y.size().is_infinite()
                        || y.has_zero() && x.size().is_infinite() =>
                {
                    None
                }
                Multiply => x.corners(y, |x, y| x * y),
                Divide if element.is_float() && !y.has_zero() => x.corners(y, |x, y| x / y),
                _ => None,
            },
            _ => None,
        }
    }

    fn compare(self, direction: Direction, other: Self) -> Option<Self> {
        let (is_less, is_at_most) = (self.high < other.low, self.high <= other.low);
        let (is_more, is_at_least) = (self.low > other.high, self.low >= other.high);
        let (holds, fails) = match direction {
            Direction::Lt => (is_less, is_at_least),
            Direction::Le => (is_at_most, is_more),
            Direction::Gt => (is_more, is_at_most),
            Direction::Ge => (is_at_least, is_less),
            Direction::Eq => (is_at_most && is_at_least, is_less || is_more),
            Direction::Ne => (is_less || is_more, is_at_most && is_at_least),
        };
        (holds || fails).then_some(Self::point(f64::from(holds)))
    }
}

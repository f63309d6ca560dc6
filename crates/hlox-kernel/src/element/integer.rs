//! Integer ops. They wrap, and every pair of operands has a result.

use hlox_ir::{BinaryOp, ElementKind, ElementType, UnaryOp};

use crate::BinaryOp as Instruction;
use crate::math::Expr;

pub(super) fn is_signed(ty: ElementType) -> bool {
    ty.kind() == ElementKind::Signed
}

/// Cuts a register down to a type's width, and extends it again.
pub(super) fn wrap(ty: ElementType, x: Expr) -> Expr {
    if is_signed(ty) { sign_extend(ty, x) } else { zero_extend(ty, x) }
}

fn sign_extend(ty: ElementType, x: Expr) -> Expr {
    let spare = spare_bits(ty);
    if spare == 0 { x } else { (x << spare).shr_signed(spare) }
}

pub(super) fn zero_extend(ty: ElementType, x: Expr) -> Expr {
    if spare_bits(ty) == 0 { x } else { x & ((1 << ty.bits()) - 1) }
}

/// How many bits of its register a type leaves unused.
fn spare_bits(ty: ElementType) -> i64 {
    32u32.saturating_sub(ty.bits()).into()
}

pub(super) fn unary(op: UnaryOp, ty: ElementType, x: Expr) -> Expr {
    match op {
        UnaryOp::Abs => wrap(ty, x.max_signed(-x)),
        UnaryOp::Negate => wrap(ty, -x),
        UnaryOp::Not if is_signed(ty) => !x,
        UnaryOp::Not => zero_extend(ty, !x),
        UnaryOp::Sign => x.max_signed(-1).min_signed(1),
        // A count of all the bits is negative in the narrowest types.
        UnaryOp::Clz => wrap(ty, zero_extend(ty, x).leading_zeros() - spare_bits(ty)),
        UnaryOp::Popcnt => wrap(ty, zero_extend(ty, x).count_ones()),
        _ => unreachable!("{} is not defined on {ty}", op.name()),
    }
}

pub(super) fn binary<'a>(op: BinaryOp, ty: ElementType, x: Expr<'a>, y: Expr<'a>) -> Expr<'a> {
    let last_bit = i64::from(ty.bits()) - 1;
    let unless_oversized = |shifted: Expr<'a>| y.le_unsigned(last_bit).select(shifted, 0);
    match op {
        BinaryOp::Add => wrap(ty, x + y),
        BinaryOp::Subtract => wrap(ty, x - y),
        BinaryOp::Multiply => wrap(ty, x * y),
        BinaryOp::And => x & y,
        BinaryOp::Or => x | y,
        BinaryOp::Xor => x ^ y,
        BinaryOp::Maximum if is_signed(ty) => x.max_signed(y),
        BinaryOp::Maximum => x.max_unsigned(y),
        BinaryOp::Minimum if is_signed(ty) => x.min_signed(y),
        BinaryOp::Minimum => x.min_unsigned(y),
        BinaryOp::ShiftLeft => unless_oversized(wrap(ty, x << y)),
        BinaryOp::ShiftRightLogical if !is_signed(ty) => unless_oversized(x.shr_unsigned(y)),
        BinaryOp::ShiftRightLogical => {
            unless_oversized(wrap(ty, zero_extend(ty, x).shr_unsigned(y)))
        }
        BinaryOp::ShiftRightArithmetic if is_signed(ty) => x.shr_signed(y.min_unsigned(last_bit)),
        BinaryOp::ShiftRightArithmetic => {
            wrap(ty, sign_extend(ty, x).shr_signed(y.min_unsigned(last_bit)))
        }
        BinaryOp::MulHigh => multiply_high(ty, x, y),
        BinaryOp::Divide => wrap(ty, divide(ty, x, y)),
        BinaryOp::Remainder => remainder(ty, x, y),
        BinaryOp::Power => wrap(ty, power(ty, x, y)),
        _ => unreachable!("{} is not defined on {ty}", op.name()),
    }
}

/// All ones where a register is negative, and zero elsewhere.
fn sign_fill(x: Expr) -> Expr {
    x.shr_signed(x.by_width(31, 63))
}

fn multiply_high<'a>(ty: ElementType, x: Expr<'a>, y: Expr<'a>) -> Expr<'a> {
    match (spare_bits(ty), is_signed(ty)) {
        (0, false) => x.mul_high_unsigned(y),
        (0, true) => x.mul_high_unsigned(y) - (sign_fill(x) & y) - (sign_fill(y) & x),
        (_, false) => (x * y).shr_unsigned(i64::from(ty.bits())),
        (_, true) => (x * y).shr_signed(i64::from(ty.bits())),
    }
}

/// The value of a constant.
fn known(ty: ElementType, x: Expr) -> Option<i128> {
    let bits = x.known_bits()?;
    let signed = x.by_width((bits as i32).into(), bits as i64);
    Some(if is_signed(ty) { signed.into() } else { bits.into() })
}

/// Division by zero gives all ones, and the least integer divided by -1 gives itself.
fn divide<'a>(ty: ElementType, x: Expr<'a>, y: Expr<'a>) -> Expr<'a> {
    let op = if is_signed(ty) { Instruction::DivS } else { Instruction::DivU };
    y.eq(0).select(-1, x.binary(op, safe_divisor(ty, x, y)))
}

/// The remainder by zero is the dividend.
fn remainder<'a>(ty: ElementType, x: Expr<'a>, y: Expr<'a>) -> Expr<'a> {
    let op = if is_signed(ty) { Instruction::RemS } else { Instruction::RemU };
    y.eq(0).select(x, x.binary(op, safe_divisor(ty, x, y)))
}

/// One in place of a divisor that would trap.
fn safe_divisor<'a>(ty: ElementType, x: Expr<'a>, y: Expr<'a>) -> Expr<'a> {
    let can_overflow = is_signed(ty) && spare_bits(ty) == 0;
    let traps = if can_overflow { y.eq(0) | (x.eq(x.sign_mask()) & y.eq(-1)) } else { y.eq(0) };
    traps.select(1, y)
}

/// A negative power is zero, unless the base is 1 or -1.
fn power<'a>(ty: ElementType, x: Expr<'a>, y: Expr<'a>) -> Expr<'a> {
    match known(ty, y) {
        Some(0) => x.constant(1),
        Some(exponent @ 1..) => x.repeated_product(exponent as u64),
        _ if is_signed(ty) => {
            let vanishes = y.lt(0) & !(x + 1).le_unsigned(2);
            let exponent = y.lt(0).select((y & 1) | 2, y);
            vanishes.select(0, power_by_squaring(x, exponent))
        }
        _ => power_by_squaring(x, y),
    }
}

/// Loops over the bits of the largest exponent in any lane.
fn power_by_squaring<'a>(x: Expr<'a>, y: Expr<'a>) -> Expr<'a> {
    let (x, y) = (x.splat_like(y), y.splat_like(x));
    let initial = [x.constant(1).value, x.value, y.value];
    let carried = x.with_builder(|b| b.begin_loop(&initial));
    let [product, square, exponent] = [0, 1, 2].map(|number| x.sibling(carried[number]));
    let unfinished = exponent.ne(0).any();
    x.with_builder(|b| b.exit_unless(unfinished.value));
    let next = [
        (exponent & 1).ne(0).select(product * square, product),
        square * square,
        exponent.shr_unsigned(1),
    ];
    x.with_builder(|b| b.repeat(&next.map(|carry| carry.value)));
    product
}

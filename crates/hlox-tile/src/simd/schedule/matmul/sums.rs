//! How the passes of a matmul add up.
//!
//! Many passes take Knuth's two-sum, which finds exactly what an addition lost: in `f32`, `1e8 + 1`
//! gives the sum `1e8` and the error `1`. The errors are added up apart, and join the sum last.

use hlox_ir::BinaryOp::{Add, Subtract};
use hlox_ir::Direction;

use super::axes::Matmul;
use crate::body::{Body, OpId, View};
use crate::domain::Cover;
use crate::walk::Walk;

/// Has a walk compute its point's sum for one pass, and store it or add it to the block's.
pub fn store_pass(matmul: &Matmul, walk: &mut Walk, covers: &[Cover], adds_up: bool) {
    let sums = matmul.sums_view(covers, &walk.point).expect("the sums are in memory");
    let pass = walk.sum_of_products(matmul.node);
    if adds_up {
        add_pass(&mut walk.body, sums, matmul.errors_view(covers, &walk.point), pass);
    } else {
        walk.body.stores.push((sums, pass));
    }
}

fn add_pass(body: &mut Body, sums: View, errors: Option<View>, pass: OpId) {
    let earlier = body.copy(sums.clone());
    let sum = body.binary(Add, earlier, pass);
    body.stores.push((sums, sum));
    let Some(errors) = errors else { return };
    let kept_of_pass = body.binary(Subtract, sum, earlier);
    let kept_of_earlier = body.binary(Subtract, sum, kept_of_pass);
    let lost_of_pass = body.binary(Subtract, pass, kept_of_pass);
    let lost_of_earlier = body.binary(Subtract, earlier, kept_of_earlier);
    let (so_far, lost) =
        (body.copy(errors.clone()), body.binary(Add, lost_of_earlier, lost_of_pass));
    let error = body.binary(Add, so_far, lost);
    body.stores.push((errors, error));
}

/// The body that adds a block's errors to its sums. An infinite sum stays so: its error is NaN.
pub fn corrected(matmul: &Matmul, block: &[Cover]) -> Body {
    let Walk { mut body, point, .. } = matmul.walk(block, &matmul.result_loops());
    let [sums, errors] = [matmul.sums_view(block, &point), matmul.errors_view(block, &point)]
        .map(|view| view.expect("compensated sums are in memory"));
    let (sum, error) = (body.copy(sums.clone()), body.copy(errors));
    let (is_number, total) =
        (body.compare(Direction::Eq, error, error), body.binary(Add, sum, error));
    let total = body.select(is_number, total, sum);
    body.stores.push((sums, total));
    body
}

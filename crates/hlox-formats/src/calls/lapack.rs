//! The LAPACK calls of jaxlib that are ops of the IR, so that passes can expand and fold them.

use hlox_ir::{
    BinaryOp, ConfigValue, Diagnostic, Direction, ElementType, Graph, Layout, Literal, MatrixOp,
    Op, SliceRange, Slot, TriangularSolve, Value, ValueList,
};
use smallvec::smallvec;

use super::{Convention, Request};
use crate::Result;

const TYPES: [(char, ElementType); 4] = [
    ('s', ElementType::F32),
    ('d', ElementType::F64),
    ('c', ElementType::C64),
    ('z', ElementType::C128),
];

/// The letter that the names of the routines for a type start with.
pub fn letter_of(element: ElementType) -> Option<char> {
    TYPES.into_iter().find(|own| own.1 == element).map(|own| own.0)
}

/// The results of a call, if it is one of these routines on column-major matrices.
pub fn translate(
    graph: &mut Graph,
    request: &Request,
    convention: &Convention,
) -> Option<Result<ValueList>> {
    let name = request.target.strip_prefix("lapack_")?.strip_suffix("_ffi")?;
    let (element, name) =
        TYPES.into_iter().find_map(|(letter, ty)| Some((ty, name.strip_prefix(letter)?)))?;
    let (translate, matrices): (fn(&mut Graph, &Request) -> _, _) = match name {
        "potrf" => (cholesky, 1),
        "trsm" => (solve, 2),
        "getrf" => (lu, 1),
        _ => return None,
    };
    let are_laid_out = |slots: &[Slot], matrices: usize| {
        slots.iter().enumerate().all(|(number, slot)| {
            let usual = if number < matrices { Layout::column_major } else { Layout::row_major };
            slot.layout().is_some_and(|layout| *layout == usual(layout.0.len()))
        })
    };
    if !(are_laid_out(&convention.operands, matrices) && are_laid_out(&convention.results, 1)) {
        return None;
    }
    let results = match request.operands.iter().find(|&&x| graph.shape(x).element() != element) {
        Some(&x) => Err(Diagnostic::invalid(format!("{} has the wrong type", graph.shape(x)))),
        None => translate(graph, request),
    };
    Some(results.map_err(|error: Diagnostic| {
        error.within(format_args!("custom call `{}`", request.target))
    }))
}

/// `info` is 1 for any matrix that is not definite, whose factor is then all NaN.
fn cholesky(graph: &mut Graph, request: &Request) -> Result<ValueList> {
    let lower = letter(request, "uplo", "LU")? == 'L';
    let factors = graph.add(Op::Cholesky { lower }, request.operands)?;
    let dims = graph.shape(factors).dims().to_vec();
    let batch = &dims[..dims.len() - 2];
    if dims[batch.len()] == 0 {
        let zero = graph.constant(Literal::integer(ElementType::S32, 0));
        return Ok(smallvec![factors, graph.broadcast(zero, batch, &[])?]);
    }
    let ranges =
        batch.iter().chain(&[1, 1]).map(|&limit| SliceRange { start: 0, limit, stride: 1 });
    let corners = graph.add(Op::Slice(ranges.collect()), &[factors])?;
    let corners = graph.reshape(corners, batch)?;
    let failed = graph.compare(Direction::Ne, corners, corners)?;
    Ok(smallvec![factors, graph.convert(failed, ElementType::S32)?])
}

fn solve(graph: &mut Graph, request: &Request) -> Result<ValueList> {
    let solve = TriangularSolve {
        left_side: letter(request, "side", "LR")? == 'L',
        lower: letter(request, "uplo", "LU")? == 'L',
        unit_diagonal: letter(request, "diag", "NU")? == 'U',
        matrix_op: match letter(request, "trans_x", "NTC")? {
            'N' => MatrixOp::None,
            'T' => MatrixOp::Transpose,
            _ => MatrixOp::Adjoint,
        },
    };
    let operands: &[Value] = match *request.operands {
        // Older versions of JAX pass a factor for `b`.
        [a, b, alpha] => &[a, graph.binary(BinaryOp::Multiply, b, alpha)?],
        _ => request.operands,
    };
    graph.add_all(Op::TriangularSolve(solve), operands)
}

fn lu(graph: &mut Graph, request: &Request) -> Result<ValueList> {
    graph.add_all(Op::Lu, request.operands)
}

fn letter(request: &Request, key: &str, choices: &str) -> Result<char> {
    ConfigValue::letter(request.config.as_ref().map_err(Diagnostic::clone)?, key, choices)
}

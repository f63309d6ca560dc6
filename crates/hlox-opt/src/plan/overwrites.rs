//! Which operands a kernel may write its results over.

use hlox_ir::{Computation, Module, Node, Op, Value};

use crate::fusion::untouched_rows;

/// For each parameter of a loop fusion's body, whether any result of the same size may be written
/// over it: each element is then read only to make the one that replaces it.
pub fn overwritable_parameters(body: &Computation) -> Vec<bool> {
    let keeps_positions = |op: &Op| op.is_elementwise() || matches!(op, Op::Reshape(_));
    let mut is_moved = vec![false; body.value_count()];
    for node in body.nodes().iter().rev() {
        if revisits_elements(&node.op) {
            return vec![false; body.parameters().len()];
        }
        if !keeps_positions(&node.op) || is_moved[node.results.get(0).index()] {
            node.operands.iter().for_each(|operand| is_moved[operand.index()] = true);
        }
    }
    let is_elementwise = |mut value: Value| {
        while let Node { op: Op::Reshape(_), operands, .. } = body.node(value) {
            value = operands[0];
        }
        body.node(value).op.is_elementwise()
    };
    let is_overwritable = |&parameter: &Value| {
        let shape = body.shape(parameter);
        let mut rivals = body.results().iter().filter(|&&r| body.shape(r).bytes() == shape.bytes());
        !is_moved[parameter.index()]
            && rivals.all(|&r| body.shape(r).count() == shape.count() && is_elementwise(r))
    };
    body.parameters().iter().map(is_overwritable).collect()
}

/// Whether a kernel with this op may write a result's element before it has read all that it needs.
fn revisits_elements(op: &Op) -> bool {
    matches!(op, Op::DynamicUpdateSlice) || !op.callees().is_empty()
}

/// The same for a fusion of so many rows. A block must read only its own rows of the parameter, and
/// do so before it writes any result of that size.
pub fn overwritable_rows(module: &Module, body: &Computation, rows: usize) -> Vec<bool> {
    let mut is_overwritable = vec![true; body.value_count()];
    let mut written = Vec::new();
    for node in body.nodes() {
        let Op::Fusion { body: member, .. } = node.op else { continue };
        let results = node.results.iter().filter(|result| body.results().contains(result));
        let own = Vec::from_iter(results.map(|result| body.shape(result).bytes()));
        let reads = overwritable_parameters(&module[member])
            .into_iter()
            .zip(read_by_rows(&module[member], rows));
        for (&operand, (is_in_step, is_by_rows)) in node.operands.iter().zip(reads) {
            let bytes = body.shape(operand).bytes();
            is_overwritable[operand.index()] &=
                is_by_rows && !written.contains(&bytes) && (is_in_step || !own.contains(&bytes));
        }
        written.extend(own);
    }
    body.parameters().iter().map(|parameter| is_overwritable[parameter.index()]).collect()
}

/// For each parameter of a loop fusion, whether each row of the results reads only that row of it.
fn read_by_rows(body: &Computation, rows: usize) -> Vec<bool> {
    let mut is_by_rows = vec![true; body.value_count()];
    for node in body.nodes().iter().rev() {
        let is_own = node.results.iter().all(|result| is_by_rows[result.index()]);
        for &operand in &node.operands {
            let keeps_rows = node.op.is_elementwise()
                || untouched_rows(body, node, operand).is_multiple_of(rows);
            is_by_rows[operand.index()] &= is_own && keeps_rows;
        }
    }
    body.parameters().iter().map(|parameter| is_by_rows[parameter.index()]).collect()
}

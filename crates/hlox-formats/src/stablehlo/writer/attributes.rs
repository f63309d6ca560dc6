//! The name and the attributes that each op has in StableHLO.

use std::fmt::Display;

use hlox_ir::{
    BinaryOp, Collective, CollectiveKind, Convolution, ConvolutionAxes, ElementType, Grid,
    Indexing, Literal, Op, Order, Shape, UnaryOp, WindowAxis, joined,
};

use super::tensor;
use crate::stablehlo::kind::OpKind;

/// The full name of an op, and its attributes.
pub fn describe(op: &Op, operands: &[&Shape], grid: Grid) -> (String, String) {
    if let Op::Call(callee) | Op::Fusion { body: callee, .. } = op {
        return ("func.call".into(), format!("callee = @region_{}", callee.index()));
    }
    match native(op, operands, grid) {
        Some((name, attributes)) => (format!("stablehlo.{name}"), attributes.join(", ")),
        None => {
            let (target, has_effect) = match op {
                Op::CustomCall(call) => (&call.target[..], call.has_effect()),
                _ => (op.name(), matches!(op, Op::Check(_))),
            };
            let target = target.replace(|c: char| !c.is_ascii_graphic() || "\"\\".contains(c), "_");
            let attributes =
                format!("call_target_name = \"{target}\", has_side_effect = {has_effect}");
            ("stablehlo.custom_call".into(), attributes)
        }
    }
}

fn native(op: &Op, operands: &[&Shape], grid: Grid) -> Option<(String, Vec<String>)> {
    let usual = op.name().replace('-', "_");
    let named = |name: &str, attributes| Some((name.to_owned(), attributes));
    let attributes = match op {
        Op::Unary(UnaryOp::Log1p) => return named("log_plus_one", Vec::new()),
        // These are newer than some clients.
        Op::Unary(UnaryOp::Exp2 | UnaryOp::Log2) | Op::Binary(BinaryOp::MulHigh) => return None,
        Op::Unary(_) | Op::Binary(_) => {
            OpKind::from_name(&format!("stablehlo.{usual}")).ok().map(|_| Vec::new())?
        }
        Op::Select | Op::Convert(_) | Op::BitcastConvert(_) | Op::Reshape(_) => Vec::new(),
        Op::DynamicUpdateSlice | Op::While { .. } | Op::Conditional(_) => Vec::new(),
        Op::ReplicaId | Op::PartitionId => Vec::new(),
        Op::Barrier => return named("optimization_barrier", Vec::new()),
        Op::Constant(literal) => vec![format!("value = {}", dense(literal))],
        Op::Iota { axis, .. } => vec![integer("iota_dimension", axis)],
        Op::Compare(how) => {
            let order = how.total_order && operands[0].element().is_float();
            let order = order.then(|| member("compare_type", "comparison_type", "TOTALORDER"));
            let key = "comparison_direction";
            [member(key, key, how.direction.name())].into_iter().chain(order).collect()
        }
        Op::ReducePrecision { exponent_bits, mantissa_bits } => {
            vec![format!(
                "exponent_bits = {exponent_bits} : i32, mantissa_bits = {mantissa_bits} : i32"
            )]
        }
        Op::Broadcast { axes, .. } => {
            return named("broadcast_in_dim", vec![array("broadcast_dimensions", axes)]);
        }
        Op::Transpose(axes) => vec![array("permutation", axes)],
        Op::Reverse(axes) | Op::Reduce { axes, .. } => vec![array("dimensions", axes)],
        Op::Map(_) => vec![array("dimensions", 0..operands[0].rank())],
        Op::Concatenate(axis) => vec![integer("dimension", axis)],
        Op::Sort { axis, .. } => vec![integer("dimension", axis), "is_stable = true".into()],
        Op::Slice(ranges) => vec![
            array("start_indices", ranges.iter().map(|range| range.start)),
            array("limit_indices", ranges.iter().map(|range| range.limit)),
            array("strides", ranges.iter().map(|range| range.stride)),
        ],
        Op::Pad(padding) => vec![
            array("edge_padding_low", padding.iter().map(|axis| axis.low)),
            array("edge_padding_high", padding.iter().map(|axis| axis.high)),
            array("interior_padding", padding.iter().map(|axis| axis.interior)),
        ],
        Op::DynamicSlice(sizes) => vec![array("slice_sizes", sizes)],
        Op::Gather(gather) => vec![
            format!(
                "dimension_numbers = #stablehlo.gather<{}>",
                indexing(&gather.indexing, Indexing::GATHER_KEYS)
            ),
            array("slice_sizes", &gather.slice_sizes),
        ],
        Op::Scatter { indexing: axes, .. } => {
            vec![format!(
                "scatter_dimension_numbers = #stablehlo.scatter<{}>",
                indexing(axes, Indexing::SCATTER_KEYS)
            )]
        }
        Op::ReduceWindow { window: axes, .. } => {
            window(axes, ["window_dimensions", "base_dilations", "window_dilations"])
        }
        Op::SelectAndScatter { window: axes, .. } => window(axes, ["window_dimensions", "", ""]),
        Op::Dot(dot) => {
            let lists = [
                list("lhs_batching_dimensions", &dot.lhs_batch),
                list("rhs_batching_dimensions", &dot.rhs_batch),
                list("lhs_contracting_dimensions", &dot.lhs_contracting),
                list("rhs_contracting_dimensions", &dot.rhs_contracting),
            ];
            return named(
                "dot_general",
                vec![format!("dot_dimension_numbers = #stablehlo.dot<{}>", lists.join(", "))],
            );
        }
        Op::Convolution(attributes) => convolution(attributes),
        Op::Fft { kind, lengths } => {
            vec![member("fft_type", "fft_type", kind.name()), array("fft_length", lengths)]
        }
        Op::Cholesky { lower } => vec![format!("lower = {lower}")],
        Op::TriangularSolve(solve) => vec![
            format!("left_side = {}, lower = {}", solve.left_side, solve.lower),
            format!("unit_diagonal = {}", solve.unit_diagonal),
            member("transpose_a", "transpose", solve.matrix_op.name()),
        ],
        Op::Permute(sources) if operands.len() == 1 => permute(sources, grid)?,
        Op::Collective(attributes) => collective(attributes, operands, grid)?,
        _ => return None,
    };
    let are_alike = |starts: &[&Shape]| starts.iter().all(|start| *start == starts[0]);
    match op {
        // StableHLO's starts are all of one type.
        Op::DynamicSlice(_) if !are_alike(&operands[1..]) => None,
        Op::DynamicUpdateSlice if !are_alike(&operands[2..]) => None,
        _ => Some((usual, attributes)),
    }
}

fn integer(key: &str, value: impl Display) -> String {
    format!("{key} = {value} : i64")
}

fn member(key: &str, enumeration: &str, name: &str) -> String {
    format!("{key} = #stablehlo<{enumeration} {name}>")
}

fn array(key: &str, items: impl IntoIterator<Item: Display> + Clone) -> String {
    let items = joined(items, ", ").to_string();
    format!("{key} = array<i64{}{items}>", if items.is_empty() { "" } else { ": " })
}

fn list(key: &str, items: &[usize]) -> String {
    format!("{key} = [{}]", joined(items, ", "))
}

/// Rows that are shorter than the longest end in -1.
fn table(key: &str, rows: &[Vec<i64>], width: usize) -> String {
    let row = |row: &Vec<i64>| {
        format!("[{}]", joined((0..width).map(|at| row.get(at).unwrap_or(&-1)), ", "))
    };
    let all = if rows.is_empty() {
        String::new()
    } else {
        format!("[{}]", joined(rows.iter().map(row), ", "))
    };
    format!("{key} = dense<{all}> : tensor<{}x{width}xi64>", rows.len())
}

/// A literal's bytes, or else each element, for the types that MLIR may store otherwise.
fn dense(literal: &Literal) -> String {
    let shape = literal.shape();
    let elements = match shape.element() {
        _ if shape.count() == 0 => String::new(),
        ElementType::Pred => {
            let mut items =
                Vec::from_iter(literal.bytes().iter().map(|&bit| (bit != 0).to_string()));
            for &size in shape.dims().iter().rev() {
                items = items.chunks(size).map(|row| format!("[{}]", row.join(", "))).collect();
            }
            items.concat()
        }
        _ => {
            let digit = |half: u8| char::from(b"0123456789ABCDEF"[usize::from(half)]);
            let digits = literal.bytes().iter().flat_map(|byte| [byte >> 4, byte & 15].map(digit));
            format!("\"0x{}\"", String::from_iter(digits))
        }
    };
    format!("dense<{elements}> : {}", tensor(shape))
}

fn indexing(indexing: &Indexing, keys: [&str; 5]) -> String {
    let Indexing {
        window_axes,
        collapsed_axes,
        operand_batch_axes,
        indices_batch_axes,
        start_axes,
        ..
    } = indexing;
    let lists = [window_axes, collapsed_axes, operand_batch_axes, indices_batch_axes, start_axes];
    let lists = joined(keys.into_iter().zip(lists).map(|(key, axes)| list(key, axes)), ", ");
    format!("{lists}, index_vector_dim = {}", indexing.index_vector_axis)
}

/// The keys are those of the sizes and of the two dilations, or empty for what an op lacks.
fn window(axes: &[WindowAxis], keys: [&str; 3]) -> Vec<String> {
    let fields: [fn(&WindowAxis) -> usize; 3] =
        [|axis| axis.size, |axis| axis.padding.interior + 1, |axis| axis.dilation];
    let named = keys.into_iter().zip(fields).filter(|(key, _)| !key.is_empty());
    let edges = Vec::from_iter(axes.iter().map(|axis| vec![axis.padding.low, axis.padding.high]));
    let common =
        [array("window_strides", axes.iter().map(|axis| axis.stride)), table("padding", &edges, 2)];
    named.map(|(key, field)| array(key, axes.iter().map(field))).chain(common).collect()
}

fn convolution(convolution: &Convolution) -> Vec<String> {
    let labels = |axes: &ConvolutionAxes, [batch, feature]: [&str; 2]| {
        let mut labels = vec![batch.to_owned(); axes.spatial.len() + 2];
        labels[axes.feature] = feature.into();
        axes.spatial.iter().enumerate().for_each(|(at, &axis)| labels[axis] = at.to_string());
        labels.join(", ")
    };
    let (input, kernel) =
        (labels(&convolution.input, ["b", "f"]), labels(&convolution.kernel, ["o", "i"]));
    let output = labels(&convolution.output, ["b", "f"]);
    let mut attributes = window(&convolution.window, ["", "lhs_dilation", "rhs_dilation"]);
    attributes.extend([
        format!("dimension_numbers = #stablehlo.conv<[{input}]x[{kernel}]->[{output}]>"),
        integer("feature_group_count", convolution.feature_groups),
        integer("batch_group_count", convolution.batch_groups),
    ]);
    attributes
}

/// With it, ids are those of partitions or of devices, and without it those of replicas.
fn channel(grid: Grid) -> Option<String> {
    (grid.partitions > 1)
        .then(|| "channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>".into())
}

/// StableHLO's has no device send to several.
fn permute(sources: &[Option<usize>], grid: Grid) -> Option<Vec<String>> {
    let pairs = sources
        .iter()
        .zip(0..)
        .filter_map(|(source, target)| Some(vec![(*source)? as i64, target]));
    let mut pairs = Vec::from_iter(pairs);
    pairs.order();
    let is_one_to_one = pairs.is_sorted_by(|a, b| a[0] < b[0]);
    is_one_to_one.then(|| {
        channel(grid).into_iter().chain([table("source_target_pairs", &pairs, 2)]).collect()
    })
}

fn collective(
    Collective { kind, groups, .. }: &Collective,
    operands: &[&Shape],
    grid: Grid,
) -> Option<Vec<String>> {
    let by_device = channel(grid).map(|_| "use_global_device_ids".to_owned());
    let mut attributes: Vec<_> = match (*kind, operands.len()) {
        (CollectiveKind::AllReduce, 1..) => by_device.into_iter().collect(),
        (CollectiveKind::AllGather { axis }, 1..) => {
            by_device.into_iter().chain([integer("all_gather_dim", axis)]).collect()
        }
        (CollectiveKind::ReduceScatter { axis }, 1) => {
            by_device.into_iter().chain([integer("scatter_dimension", axis)]).collect()
        }
        (CollectiveKind::AllToAll { split, joined }, 1) => {
            let keys = [
                ("split_dimension", split),
                ("concat_dimension", joined),
                ("split_count", groups.longest()),
            ];
            keys.map(|(key, value)| integer(key, value)).into()
        }
        (CollectiveKind::Broadcast { has_roots: false }, 1) => Vec::new(),
        _ => return None,
    };
    let rows = groups.lists().iter().map(|list| list.iter().map(|&id| id as i64).collect());
    attributes.extend(channel(grid));
    attributes.push(table("replica_groups", &Vec::from_iter(rows), groups.longest()));
    Some(attributes)
}

//! The attributes of an instruction, as HLO text spells them.

use std::fmt::Display;

use hlox_ir::{Diagnostic, Indexing, Order};

use super::names::{FFT_TYPES, RNG_ALGORITHMS, RNG_DISTRIBUTIONS, TRANSPOSES};
use super::program::{Instruction, Module};
use super::text::{Names, join, shape, word};
use super::{Result, data};
use crate::hlo::COLLECTIVES;

/// Keys and values.
#[derive(Default)]
struct Attributes(Vec<(&'static str, String)>);

pub fn of(
    i: &Instruction,
    module: &Module,
    callees: &Names,
) -> Result<Vec<(&'static str, String)>> {
    let mut a = Attributes::default();
    let callee_keys: &[_] = match i.opcode.as_str() {
        "while" => &["body", "condition"],
        "select-and-scatter" => &["select", "scatter"],
        "fusion" | "async-start" => &["calls"],
        "conditional" | "custom-call" => &[],
        _ => &["to_apply"],
    };
    for (key, &id) in callee_keys.iter().zip(&i.callee_ids) {
        a.add(key, callees.get(id)?);
    }
    i.window.iter().for_each(|window| a.window(&window.axes));
    i.padding.iter().for_each(|padding| a.padding(&padding.axes));
    i.dot.iter().for_each(|dot| a.dot(dot));
    i.ragged_dot.iter().for_each(|axes| a.ragged_dot(axes));
    i.gather.iter().for_each(|axes| a.indexing(i, axes, Indexing::GATHER_KEYS));
    i.scatter.iter().for_each(|axes| a.indexing(i, axes, Indexing::SCATTER_KEYS));
    i.convolution.iter().for_each(|axes| a.convolution(i, axes));
    i.triangular_solve.iter().for_each(|options| a.triangular_solve(options));
    i.cholesky.iter().for_each(|options| a.add("lower", options.lower));

    i.sharding.iter().for_each(|sharding| a.add("sharding", sharding.spell()));
    let of_shardy = i.frontend_attributes.as_ref().and_then(|all| all.spell());
    of_shardy.iter().for_each(|attributes| a.add("frontend_attributes", attributes));

    match i.opcode.as_str() {
        "broadcast" | "concatenate" | "get-dimension-size" | "reduce" | "reverse"
        | "set-dimension-size" | "sort" | "transpose" => a.list("dimensions", &i.dimensions),
        "batch-norm-grad" | "batch-norm-inference" | "batch-norm-training" => {
            a.add("epsilon", i.epsilon);
            a.add("feature_index", i.feature_index);
        }
        "compare" => a.comparison(i),
        "conditional" => a.list("branch_computations", [callees.list(&i.callee_ids)?]),
        "custom-call" => {
            a.custom_call(i, module)?;
            if !i.callee_ids.is_empty() {
                a.list("called_computations", [callees.list(&i.callee_ids)?]);
            }
        }
        "dynamic-slice" => a.list("dynamic_slice_sizes", &i.dynamic_slice_sizes),
        "fft" => {
            a.member("fft_type", i.fft_type, FFT_TYPES);
            a.list("fft_length", &i.fft_length);
        }
        "gather" => a.list("slice_sizes", &i.gather_slice_sizes),
        "get-tuple-element" => a.add("index", i.tuple_index),
        "iota" => a.add("iota_dimension", i.dimensions.first().unwrap_or(&0)),
        "reduce-precision" => {
            a.add("exponent_bits", i.exponent_bits);
            a.add("mantissa_bits", i.mantissa_bits);
        }
        "rng" => {
            a.member("distribution", i.distribution, RNG_DISTRIBUTIONS);
        }
        "rng-bit-generator" => {
            a.member("algorithm", i.rng_algorithm, RNG_ALGORITHMS);
        }
        "scan" => {
            a.list("dimensions", &i.dimensions);
            a.add("num_carries", i.num_carries);
            a.add("is_reverse", i.is_reverse);
        }
        "slice" => a.list(
            "slice",
            i.slice.iter().map(|r| format!("[{}:{}:{}]", r.start, r.limit, r.stride)),
        ),
        "topk" => {
            a.add("k", i.k);
            a.add("largest", i.largest);
        }
        opcode if COLLECTIVES.contains(&opcode.trim_end_matches("-start")) => a.collective(i),
        _ if i.is_host_transfer => a.add("is_host_transfer", true),
        "send" | "send-done" | "recv" | "recv-done" => a.add("channel_id", i.channel_id),
        "ragged-all-to-all" => a.collective(i),
        _ => {}
    }
    Ok(a.0)
}

impl Attributes {
    fn add(&mut self, key: &'static str, value: impl Display) {
        self.0.push((key, value.to_string()));
    }

    fn list(&mut self, key: &'static str, items: impl IntoIterator<Item = impl Display>) {
        self.add(key, format_args!("{{{}}}", join(items, ",")));
    }

    fn string(&mut self, key: &'static str, bytes: &[u8]) {
        self.add(key, format_args!("\"{}\"", bytes.escape_ascii()));
    }

    /// A member of an enumeration. The reader refuses one that is only a number.
    fn member(&mut self, key: &'static str, number: i64, names: &[&str]) {
        match usize::try_from(number).ok().and_then(|number| names.get(number)) {
            Some(name) => self.add(key, name),
            None => self.add(key, number),
        }
    }

    fn collective(&mut self, i: &Instruction) {
        if i.channel_id > 0 {
            self.add("channel_id", i.channel_id);
        }
        self.add("use_global_device_ids", i.use_global_device_ids);
        if i.opcode.starts_with("collective-permute") {
            let pairs =
                i.source_target_pairs.iter().map(|p| format!("{{{},{}}}", p.first, p.second));
            if !i.dynamic_slice_sizes.is_empty() {
                self.list("slice_sizes", &i.dynamic_slice_sizes);
            }
            return self.list("source_target_pairs", pairs);
        }
        self.add("has_dynamic_root", i.has_dynamic_root);
        if !i.dimensions.is_empty() {
            self.list("dimensions", &i.dimensions);
        }
        let listed = i.listed_groups.as_ref().map_or(&i.groups, |listed| &listed.groups);
        match (&i.iota_groups, &i.mesh_groups) {
            (Some(groups), _) => self.add("replica_groups", groups.spell()),
            (_, Some(groups)) => self.add("replica_groups", groups.spell()),
            _ => self.list("replica_groups", listed.iter().map(|group| group.spell())),
        }
    }

    fn comparison(&mut self, i: &Instruction) {
        let words = [
            ("direction", &i.comparison_direction),
            ("type", &i.comparison_type),
            ("order", &i.comparison_order),
        ];
        for (key, value) in words.into_iter().filter(|(_, value)| !value.is_empty()) {
            self.add(key, word(value));
        }
    }

    fn window(&mut self, axes: &[data::WindowAxis]) {
        let each = |field: fn(&data::WindowAxis) -> String| join(axes.iter().map(field), "x");
        let fields = [
            ("size", each(|axis| axis.size.to_string())),
            ("stride", each(|axis| axis.stride.to_string())),
            ("pad", each(|axis| format!("{}_{}", axis.low, axis.high))),
            ("lhs_dilate", each(|axis| axis.base_dilation.to_string())),
            ("rhs_dilate", each(|axis| axis.dilation.to_string())),
            ("rhs_reversal", each(|axis| u8::from(axis.is_reversed).to_string())),
        ];
        if !axes.is_empty() {
            self.list("window", [join(fields.map(|(key, value)| format!("{key}={value}")), " ")]);
        }
    }

    fn padding(&mut self, axes: &[data::PaddingAxis]) {
        let spell =
            |axis: &data::PaddingAxis| format!("{}_{}_{}", axis.low, axis.high, axis.interior);
        if !axes.is_empty() {
            self.add("padding", join(axes.iter().map(spell), "x"));
        }
    }

    fn dot(&mut self, axes: &data::Dot) {
        self.list("lhs_batch_dims", &axes.lhs_batch);
        self.list("rhs_batch_dims", &axes.rhs_batch);
        self.list("lhs_contracting_dims", &axes.lhs_contracting);
        self.list("rhs_contracting_dims", &axes.rhs_contracting);
    }

    fn ragged_dot(&mut self, axes: &data::RaggedDot) {
        axes.dot.iter().for_each(|dot| self.dot(dot));
        self.list("lhs_ragged_dims", &axes.ragged);
        self.list("rhs_group_dims", &axes.group);
    }

    fn indexing(&mut self, i: &Instruction, axes: &data::Indexing, keys: [&'static str; 5]) {
        let lists =
            [&axes.window, &axes.collapsed, &axes.operand_batch, &axes.indices_batch, &axes.start];
        keys.into_iter().zip(lists).for_each(|(key, list)| self.list(key, list));
        self.add("index_vector_dim", axes.index_vector);
        self.add("indices_are_sorted", i.indices_are_sorted);
    }

    fn convolution(&mut self, i: &Instruction, axes: &data::Convolution) {
        let labels = |named: [(i64, char); 2], spatial: &[i64]| -> String {
            let mut all: Vec<_> = spatial.iter().copied().zip('0'..='9').chain(named).collect();
            all.order();
            // A gap or a repeat becomes a label that the reader refuses.
            (0..).zip(all).map(|(at, (axis, label))| if at == axis { label } else { 'x' }).collect()
        };
        let input =
            labels([(axes.input_batch, 'b'), (axes.input_feature, 'f')], &axes.input_spatial);
        let kernel =
            labels([(axes.kernel_input, 'i'), (axes.kernel_output, 'o')], &axes.kernel_spatial);
        let output =
            labels([(axes.output_batch, 'b'), (axes.output_feature, 'f')], &axes.output_spatial);
        self.add("dim_labels", format_args!("{input}_{kernel}->{output}"));
        self.add("feature_group_count", i.feature_group_count.max(1));
        self.add("batch_group_count", i.batch_group_count.max(1));
    }

    fn triangular_solve(&mut self, options: &data::TriangularSolve) {
        self.add("left_side", options.left_side);
        self.add("lower", options.lower);
        self.add("unit_diagonal", options.unit_diagonal);
        self.member("transpose_a", options.transpose, TRANSPOSES);
    }

    fn custom_call(&mut self, i: &Instruction, module: &Module) -> Result<()> {
        const TYPED_FFI: i64 = 4;
        self.string("custom_call_target", &i.custom_call_target);
        self.add("custom_call_has_side_effect", i.has_side_effect);
        if i.api_version == TYPED_FFI {
            self.add("api_version", "API_VERSION_TYPED_FFI");
        }
        if !i.operand_layouts.is_empty() {
            let layouts = i.operand_layouts.iter().map(shape).collect::<Result<Vec<_>>>()?;
            self.list("operand_layout_constraints", layouts);
        }
        let aliases = i.aliases.iter().map(|alias| {
            let (result, operand) = (join(&alias.result_path, ","), join(&alias.operand_path, ","));
            format!("{{{result}}}: ({}, {{{operand}}})", alias.operand)
        });
        self.list("output_to_operand_aliasing", aliases);
        let config = match i.payload.as_deref() {
            None => Some(&i.backend_config),
            Some(payload) => {
                payload.id.map_or(Some(&payload.value), |id| module.payloads.get(id as usize))
            }
        };
        let missing = || Diagnostic::invalid("a custom call refers to a payload that is missing");
        self.string("backend_config", config.ok_or_else(missing)?);
        Ok(())
    }
}

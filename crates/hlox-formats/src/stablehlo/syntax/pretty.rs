//! The pretty forms of ops. Most are a list of operands and `key = value` clauses, then types.

use smallvec::smallvec;

use super::Parser;
use crate::stablehlo::Result;
use crate::stablehlo::kind::OpKind;
use crate::stablehlo::program::{Attribute, Fields, Integers, Operation, Types};

impl<'a> Parser<'a> {
    /// Reads all that follows an op's name, and returns its result types.
    pub(super) fn pretty(&mut self, operation: &mut Operation<'a>) -> Result<Types> {
        match operation.kind {
            OpKind::Module => self.module(operation),
            OpKind::Function => self.function(operation),
            OpKind::While => self.while_loop(operation),
            OpKind::Reduce => self.reduce(operation),
            OpKind::Scan => self.scan(operation),
            OpKind::Mesh => self.mesh(operation),
            OpKind::ManualComputation | OpKind::NamedComputation => self.inline_region(operation),
            OpKind::Constant if self.cursor.peek() == b'(' => self.generic(operation),
            OpKind::Constant | OpKind::CheckConstant(_) => self.with_value(operation),
            OpKind::Return => self.terminator(operation),
            _ => {
                self.before_types(operation)?;
                self.optional_dictionary(&mut operation.attributes)?;
                self.pretty_types(operation)
            }
        }
    }

    fn before_types(&mut self, operation: &mut Operation<'a>) -> Result<()> {
        match operation.kind {
            OpKind::Call | OpKind::CustomCall => {
                let key =
                    if operation.kind == OpKind::Call { "callee" } else { "call_target_name" };
                operation.attributes.push((key, Attribute::Name(self.cursor.symbol()?)));
                self.operand_list(operation)
            }
            OpKind::Composite => {
                operation.attributes.push(("name", Attribute::Name(self.cursor.string()?)));
                self.clauses(operation)
            }
            OpKind::Convolution => {
                self.operand_list(operation)?;
                self.clauses(operation)
            }
            OpKind::TopK => self.list(["(", ")"], |parser| parser.clause(operation)),
            OpKind::Slice => self.slice(operation),
            OpKind::GetTupleElement => {
                self.operand(operation)?;
                self.cursor.expect("[")?;
                operation.attributes.push(("index", Attribute::Integer(self.cursor.integer()?)));
                self.cursor.expect("]")
            }
            OpKind::Identity | OpKind::ShardingGroup => self.among_shardings(operation),
            OpKind::OptimizationBarrier => {
                self.optional_dictionary(&mut operation.attributes)?;
                self.clauses(operation)
            }
            _ => self.clauses(operation),
        }
    }

    fn clauses(&mut self, operation: &mut Operation<'a>) -> Result<()> {
        while !matches!(self.cursor.peek(), b':' | b'{' | b'(') {
            self.clause(operation)?;
            if !self.cursor.eat(",") {
                break;
            }
        }
        Ok(())
    }

    /// An operand, a `key = value`, or one of a comparison's keywords.
    fn clause(&mut self, operation: &mut Operation<'a>) -> Result<()> {
        if self.cursor.peek() == b'%' {
            return self.operand(operation);
        }
        let word = self.cursor.word()?;
        let attributes = &mut operation.attributes;
        if operation.kind == OpKind::Compare {
            let key = if attributes.is_empty() { "comparison_direction" } else { "compare_type" };
            attributes.push((key, Attribute::Name(word)));
            return Ok(());
        }
        self.cursor.expect("=")?;
        match word {
            "batching_dims" | "contracting_dims" => self.dot_axes(word, attributes)?,
            "dim_numbers" => attributes.push(("dimension_numbers", self.convolution_axes()?)),
            "window" => {
                self.list(["{", "}"], |parser| parser.nested(|parser| parser.clause(operation)))?
            }
            "format" => self.float_format(attributes)?,
            _ => attributes.push((generic_name(operation.kind, word), self.attribute()?)),
        }
        Ok(())
    }

    /// `[0] x [1]`, which adds to the op's dimension numbers.
    fn dot_axes(&mut self, key: &str, attributes: &mut Fields<'a>) -> Result<()> {
        let [lhs, rhs] = match key {
            "batching_dims" => ["lhs_batching_dimensions", "rhs_batching_dimensions"],
            _ => ["lhs_contracting_dimensions", "rhs_contracting_dimensions"],
        };
        let lhs = (lhs, self.attribute()?);
        self.cursor.expect_word("x")?;
        let pair = [lhs, (rhs, self.attribute()?)];
        match attributes.iter_mut().find(|(name, _)| *name == "dot_dimension_numbers") {
            Some((_, Attribute::Record(fields))) => fields.extend(pair),
            _ => attributes.push(("dot_dimension_numbers", Attribute::Record(pair.into()))),
        }
        Ok(())
    }

    /// `e5m10`
    fn float_format(&mut self, attributes: &mut Fields<'a>) -> Result<()> {
        for (letter, key) in [("e", "exponent_bits"), ("m", "mantissa_bits")] {
            self.cursor.expect(letter)?;
            attributes.push((key, Attribute::Integer(self.cursor.integer()?)));
        }
        Ok(())
    }

    /// `%x [start:limit:stride, ...]`
    fn slice(&mut self, operation: &mut Operation<'a>) -> Result<()> {
        self.operand(operation)?;
        let [mut starts, mut limits, mut strides] = <[Integers; 3]>::default();
        self.list(["[", "]"], |Self { cursor, .. }| {
            starts.push(cursor.integer()?);
            cursor.expect(":")?;
            limits.push(cursor.integer()?);
            strides.push(if cursor.eat(":") { cursor.integer()? } else { 1 });
            Ok(())
        })?;
        let lists = [("start_indices", starts), ("limit_indices", limits), ("strides", strides)];
        operation.attributes.extend(lists.map(|(key, list)| (key, Attribute::Integers(list))));
        Ok(())
    }

    /// `dense<...> : type` for a constant, after `%x,` for a check.
    fn with_value(&mut self, operation: &mut Operation<'a>) -> Result<Types> {
        if operation.kind != OpKind::Constant {
            self.operand(operation)?;
            self.cursor.expect(",")?;
        }
        self.optional_dictionary(&mut operation.attributes)?;
        let (id, value) = self.elements()?;
        operation.attributes.push(("value", value));
        if operation.kind == OpKind::Constant {
            return Ok(smallvec![id]);
        }
        if self.cursor.eat(",") {
            self.clause(operation)?;
        }
        self.optional_dictionary(&mut operation.attributes)?;
        Ok(Types::new())
    }

    /// `%x, %y : types`, or nothing.
    fn terminator(&mut self, operation: &mut Operation<'a>) -> Result<Types> {
        self.optional_dictionary(&mut operation.attributes)?;
        if self.cursor.peek() == b'%' {
            self.clauses(operation)?;
            self.optional_dictionary(&mut operation.attributes)?;
            self.cursor.expect(":")?;
            let types = self.bare_types()?;
            self.check_operands(operation, &types)?;
        }
        Ok(Types::new())
    }

    /// `: (types) -> types`, `: types -> types`, or a short form that leaves out repeats.
    fn pretty_types(&mut self, operation: &mut Operation<'a>) -> Result<Types> {
        if operation.kind == OpKind::OptimizationBarrier && self.cursor.eat("()") {
            return Ok(Types::new());
        }
        self.cursor.expect(":")?;
        self.optional_dictionary(&mut operation.attributes)?;
        let listed = if self.cursor.peek() == b'(' { self.type_list() } else { self.bare_types() }?;
        let count = operation.operands.len();
        let (operands, results) = match (operation.kind, listed.as_slice()) {
            _ if self.cursor.eat("->") || self.cursor.eat_word("to") => {
                (listed, self.result_types()?)
            }
            // The import checks these operands, whose types follow from the result's.
            (OpKind::Tuple | OpKind::Binary(hlox_ir::BinaryOp::Complex), _) => return Ok(listed),
            (OpKind::Select, &[predicate, id]) => (smallvec![predicate, id, id], smallvec![id]),
            (OpKind::Check(_), &[id]) => (smallvec![id; count], Types::new()),
            (OpKind::Check(_) | OpKind::ShardingGroup, _) => (listed, Types::new()),
            (_, &[id]) => (smallvec![id; count], listed),
            _ => (listed.clone(), listed),
        };
        self.check_operands(operation, &operands)?;
        Ok(results)
    }
}

/// The name in the generic form of a pretty form's key.
fn generic_name(kind: OpKind, key: &str) -> &str {
    match (kind, key) {
        (OpKind::BroadcastInDim | OpKind::DynamicBroadcastInDim, "dims") => "broadcast_dimensions",
        (OpKind::Transpose, "dims") => "permutation",
        (OpKind::Reverse, "dims") => "dimensions",
        (OpKind::Iota | OpKind::DynamicIota, "dim") => "iota_dimension",
        (OpKind::Concatenate | OpKind::GetDimensionSize | OpKind::SetDimensionSize, "dim") => {
            "dimension"
        }
        (OpKind::Broadcast, "sizes") => "broadcast_sizes",
        (OpKind::DynamicSlice, "sizes") => "slice_sizes",
        (OpKind::Pad, "low") => "edge_padding_low",
        (OpKind::Pad, "high") => "edge_padding_high",
        (OpKind::Pad, "interior") => "interior_padding",
        (OpKind::Fft, "type") => "fft_type",
        (OpKind::Fft, "length") => "fft_length",
        (OpKind::Rng, "distribution") => "rng_distribution",
        (OpKind::RngBitGenerator, "algorithm") => "rng_algorithm",
        (OpKind::Convolution, "stride") => "window_strides",
        (OpKind::Convolution, "pad") => "padding",
        (OpKind::Convolution, "lhs_dilate") => "lhs_dilation",
        (OpKind::Convolution, "rhs_dilate") => "rhs_dilation",
        (OpKind::Convolution, "reverse") => "window_reversal",
        _ => key,
    }
}

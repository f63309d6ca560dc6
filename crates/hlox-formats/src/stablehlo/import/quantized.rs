//! Ops on quantized types. As the specification defines them, they dequantize their operands,
//! compute in floating point, and quantize their results. Those that only move elements do not.

use hlox_ir::BinaryOp::{Add, Divide, Multiply, Subtract};
use hlox_ir::{Diagnostic, ElementType, Literal, Op, Shape, UnaryOp, Value, ValueList};

use super::translate::Translation;
use crate::stablehlo::Result;
use crate::stablehlo::kind::OpKind::*;
use crate::stablehlo::program::{Operation, Program, ValueId};
use crate::stablehlo::quantized::Quantization;

/// Refuses a fold whose function, or whose result, has another scale than its operands. Such a
/// function takes and gives integers, which would change their meaning.
pub fn check_regions(program: &Program, operation: &Operation) -> Result<()> {
    if program.quantizations.is_empty()
        || !matches!(
            operation.kind,
            Reduce | ReduceWindow | Scatter | SelectAndScatter | Collective(_)
        )
    {
        return Ok(());
    }
    let of = |value: ValueId| program.quantization(program.type_of(value));
    let is_given = |own: &Quantization| {
        operation.operands.iter().filter_map(|&x| of(x)).any(|given| given.agrees_with(own))
    };
    let arguments = operation.regions.iter().flat_map(|region| region.arguments.iter());
    let mut all = arguments.chain(operation.results.iter()).filter_map(of);
    if all.all(|own| is_given(own) && own.axis.is_none()) {
        return Ok(());
    }
    let name = operation.name;
    Err(Diagnostic::unsupported(format!(
        "a `{name}` that changes a quantized type is not supported"
    )))
}

impl<'t> Translation<'t> {
    /// [`Translation::results`], in a program that has quantized types.
    pub fn with_quantized_types(&mut self) -> Result<ValueList> {
        let (program, operation) = (self.program, self.operation);
        let of = |value: ValueId| program.quantization(program.type_of(value));
        let all = Vec::from_iter(
            operation.operands.iter().copied().chain(operation.results.iter()).filter_map(of),
        );
        self.is_dequantized = match operation.kind {
            _ if all.is_empty() => false,
            Constant => {
                let integers = self.constant()?;
                return self.graph.add_all(Op::BitcastConvert(all[0].storage), &[integers]);
            }
            Tuple | Identity | OptimizationBarrier | CustomCall | BitcastConvert
            | GetDimensionSize => false,
            Reduce | ReduceWindow | Scatter | Sort | Map | Check(_) | CheckConstant(_) => false,
            Broadcast
            | BroadcastInDim
            | DynamicBroadcastInDim
            | Reshape
            | DynamicReshape
            | Transpose
            | Reverse => false,
            Slice | RealDynamicSlice | DynamicSlice | Gather | DynamicGather | SetDimensionSize => {
                false
            }
            Concatenate | Pad | DynamicPad | DynamicUpdateSlice | Select => {
                !all.iter().all(|own| own.agrees_with(all[0]))
            }
            Requantize | Unary(_) | Binary(_) | Compare | Clamp | Dot | DotGeneral
            | Convolution | DynamicConv => true,
            Cholesky | TriangularSolve | BatchNormInference | BatchNormTraining | BatchNormGrad
            | ReducePrecision => true,
            _ => {
                return Err(Diagnostic::unsupported(format!(
                    "`{}` on a quantized type is not supported",
                    operation.name
                )));
            }
        };
        if !self.is_dequantized {
            return self.results();
        }
        if self.operands.len() != operation.operands.len() {
            return Err(self.invalid("takes only tensors"));
        }
        for (number, &operand) in operation.operands.iter().enumerate() {
            if let Some(own) = of(operand) {
                self.operands[number] = self.dequantize(self.operands[number], own)?;
            }
        }
        let mut results = self.results()?;
        for (result, declared) in results.iter_mut().zip(operation.results.iter()) {
            if let Some(own) = of(declared) {
                *result = self.quantize(*result, own)?;
            }
        }
        Ok(results)
    }

    /// `(x - zero point) * scale`. The difference is exact.
    fn dequantize(&mut self, x: Value, own: &Quantization) -> Result<Value> {
        let wide = if own.storage.bits() < 32 { ElementType::S32 } else { ElementType::S64 };
        let integers = self.graph.convert(x, wide)?;
        let zero_points =
            self.spread(own, integers, own.zero_points.iter().map(|&zero| zero as f64))?;
        let centred = self.graph.binary(Subtract, integers, zero_points)?;
        let numbers = self.graph.convert(centred, own.expressed)?;
        let scales = self.spread(own, numbers, own.scales.iter().copied())?;
        self.graph.binary(Multiply, numbers, scales)
    }

    /// `x / scale + zero point`, clamped to the range and rounded to even.
    fn quantize(&mut self, x: Value, own: &Quantization) -> Result<Value> {
        let element = self.graph.shape(x).element();
        if element != own.expressed {
            return Err(self.invalid(format_args!(
                "gives {element}, but its quantized type expresses {}",
                own.expressed
            )));
        }
        let scales = self.spread(own, x, own.scales.iter().copied())?;
        let zero_points = self.spread(own, x, own.zero_points.iter().map(|&zero| zero as f64))?;
        let scaled = self.graph.binary(Divide, x, scales)?;
        let shifted = self.graph.binary(Add, scaled, zero_points)?;
        let [low, high] = own.range.map(|bound| self.graph.number(x, bound as f64));
        let clamped = self.graph.clamp(low, shifted, high)?;
        let rounded = self.graph.unary(UnaryOp::RoundEven, clamped)?;
        self.graph.convert(rounded, own.storage)
    }

    /// The scales or the zero points, with the type of another array.
    fn spread(
        &mut self,
        own: &Quantization,
        like: Value,
        numbers: impl Iterator<Item = f64>,
    ) -> Result<Value> {
        let shape = self.graph.shape(like).clone();
        let bits =
            Vec::from_iter(numbers.map(|number| Literal::float(shape.element(), number).bits(0)));
        let axis = own.axis.filter(|_| bits.iter().any(|&other| other != bits[0]));
        let dims = Vec::from_iter(axis.map(|_| bits.len()));
        let table = Literal::from_bits(
            Shape::new(shape.element(), &dims),
            bits.into_iter().take(dims.iter().product()),
        );
        let table = self.graph.constant(table);
        self.graph.broadcast(table, shape.dims(), axis.as_slice())
    }
}

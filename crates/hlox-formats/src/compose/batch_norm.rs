//! Batch normalisation and its gradient.

use hlox_ir::BinaryOp::{self, Add, Divide, Multiply, Subtract};
use hlox_ir::{Axes, ComputationId, Diagnostic, Op, UnaryOp, Value};

use super::{Graph, Result};

/// The attributes that the three batch normalisation ops share.
#[derive(Clone, Copy)]
pub struct BatchNorm {
    /// The axis with one scale, offset, mean and variance for each position.
    pub feature_axis: usize,
    /// What is added to the variance.
    pub epsilon: f64,
    /// The computation from [`BatchNorm::adder`].
    pub adder: ComputationId,
}

impl BatchNorm {
    /// `(x - mean) / sqrt(variance + epsilon) * scale + offset`.
    pub fn inference(self, graph: &mut Graph<'_>, operands: [Value; 5]) -> Result<Value> {
        let [x, scale, offset, mean, variance] = operands;
        let centred = self.by_feature(graph, Subtract, x, mean)?;
        let deviation = self.deviation(graph, variance)?;
        let normal = self.by_feature(graph, Divide, centred, deviation)?;
        let scaled = self.by_feature(graph, Multiply, normal, scale)?;
        self.by_feature(graph, Add, scaled, offset)
    }

    /// The normalised array, with the mean and the variance that it had.
    pub fn training(self, graph: &mut Graph<'_>, operands: [Value; 3]) -> Result<[Value; 3]> {
        let [x, scale, offset] = operands;
        let (_, mean) = self.sum_and_mean(graph, x)?;
        let centred = self.by_feature(graph, Subtract, x, mean)?;
        let squares = graph.binary(Multiply, centred, centred)?;
        let (_, variance) = self.sum_and_mean(graph, squares)?;
        Ok([self.inference(graph, [x, scale, offset, mean, variance])?, mean, variance])
    }

    /// The gradients of the operand, the scale and the offset. With `n` the normalised operand and
    /// `g` the result's gradient, the first is `(g - mean(g) - n mean(g n)) scale / deviation`.
    pub fn gradient(self, graph: &mut Graph<'_>, operands: [Value; 5]) -> Result<[Value; 3]> {
        let [x, scale, mean, variance, gradient] = operands;
        let centred = self.by_feature(graph, Subtract, x, mean)?;
        let deviation = self.deviation(graph, variance)?;
        let normal = self.by_feature(graph, Divide, centred, deviation)?;
        let weighted = graph.binary(Multiply, gradient, normal)?;
        let (scale_gradient, mean_weighted) = self.sum_and_mean(graph, weighted)?;
        let (offset_gradient, mean_gradient) = self.sum_and_mean(graph, gradient)?;

        let shifted = self.by_feature(graph, Subtract, gradient, mean_gradient)?;
        let projection = self.by_feature(graph, Multiply, normal, mean_weighted)?;
        let residual = graph.binary(Subtract, shifted, projection)?;
        let factor = graph.binary(Divide, scale, deviation)?;
        Ok([self.by_feature(graph, Multiply, residual, factor)?, scale_gradient, offset_gradient])
    }

    fn deviation(self, graph: &mut Graph<'_>, variance: Value) -> Result<Value> {
        let epsilon = graph.number(variance, self.epsilon);
        let shifted = graph.binary(Add, variance, epsilon)?;
        graph.unary(UnaryOp::Sqrt, shifted)
    }

    /// `f(x, y)`, where `y` has one element for each feature.
    fn by_feature(self, graph: &mut Graph<'_>, f: BinaryOp, x: Value, y: Value) -> Result<Value> {
        let (shape, axis) = (graph.shape(x).clone(), self.feature_axis);
        if shape.dims().get(axis).is_none_or(|&features| graph.shape(y).dims() != [features]) {
            let message = format!("{} does not match axis {axis} of {shape}", graph.shape(y));
            return Err(Diagnostic::invalid(message));
        }
        let y = graph.broadcast(y, shape.dims(), &[axis])?;
        graph.binary(f, x, y)
    }

    /// Reduces all axes but the features'.
    fn sum_and_mean(self, graph: &mut Graph<'_>, x: Value) -> Result<(Value, Value)> {
        let shape = graph.shape(x).clone();
        let axes: Axes = (0..shape.rank()).filter(|&axis| axis != self.feature_axis).collect();
        let count: usize = axes.iter().map(|&axis| shape.dims()[axis]).product();
        let (zero, count) = (graph.number(x, 0.0), graph.number(x, count as f64));
        let sum = graph.add(Op::Reduce { axes, reducer: self.adder }, &[x, zero])?;
        Ok((sum, graph.binary(Divide, sum, count)?))
    }
}

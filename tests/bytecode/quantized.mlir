module @quantized {
  func.func public @main(%x: tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<2x3x!quant.uniform<u8<1:200>:f32, 0.1:30>>) {
    %0 = stablehlo.uniform_quantize %x : (tensor<2x3xf32>) -> tensor<2x3x!quant.uniform<i8:f32:1, {0.1:-30, 0.5, 2.5:7}>>
    %1 = stablehlo.uniform_dequantize %0 : (tensor<2x3x!quant.uniform<i8:f32:1, {0.1:-30, 0.5, 2.5:7}>>) -> tensor<2x3xf32>
    %2 = stablehlo.uniform_quantize %1 : (tensor<2x3xf32>) -> tensor<2x3x!quant.uniform<u8<1:200>:f32, 0.1:30>>
    return %1, %2 : tensor<2x3xf32>, tensor<2x3x!quant.uniform<u8<1:200>:f32, 0.1:30>>
  }
}

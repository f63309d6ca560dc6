// Quantized types, per tensor and per axis.

func.func @quantizing_rounds_to_even_and_clamps() {
  %x = stablehlo.constant dense<[0.25, 0.75, -100.0, 100.0]> : tensor<4xf32>
  %q = stablehlo.uniform_quantize %x : (tensor<4xf32>) -> tensor<4x!quant.uniform<i8<-127:100>:f32, 5.000000e-01:2>>
  %bits = stablehlo.bitcast_convert %q : (tensor<4x!quant.uniform<i8<-127:100>:f32, 5.000000e-01:2>>) -> tensor<4xi8>
  check.expect_eq_const %bits, dense<[2, 4, -127, 100]> : tensor<4xi8>
  return
}

func.func @unsigned_constants_do_not_wrap() {
  %q = stablehlo.constant() <{value = dense<[0, -1]> : tensor<2xi8>}> : () -> tensor<2x!quant.uniform<u8:f32, 2.0:200>>
  %x = stablehlo.uniform_dequantize %q : (tensor<2x!quant.uniform<u8:f32, 2.0:200>>) -> tensor<2xf32>
  check.expect_eq_const %x, dense<[-400.0, 110.0]> : tensor<2xf32>
  return
}

func.func @weights_with_a_scale_for_each_column() {
  %x = stablehlo.constant dense<[[1.0, 2.0]]> : tensor<1x2xf32>
  %w = stablehlo.constant() <{value = dense<[[1, 3], [-2, 7]]> : tensor<2x2xi4>}> : () -> tensor<2x2x!quant.uniform<i4:f32:0, {0.5, 2.0:1}>>
  %t = stablehlo.transpose %w, dims = [1, 0] : (tensor<2x2x!quant.uniform<i4:f32:0, {0.5, 2.0:1}>>) -> tensor<2x2x!quant.uniform<i4:f32:1, {0.5, 2.0:1}>>
  %y = stablehlo.dot_general %x, %t, contracting_dims = [1] x [0] : (tensor<1x2xf32>, tensor<2x2x!quant.uniform<i4:f32:1, {0.5, 2.0:1}>>) -> tensor<1x2xf32>
  check.expect_eq_const %y, dense<[[3.5, 18.0]]> : tensor<1x2xf32>
  return
}

func.func @products_and_pieces_change_their_scales() {
  %x = stablehlo.constant() <{value = dense<[3, 5]> : tensor<2xi8>}> : () -> tensor<2x!quant.uniform<i8:f32, 0.5:1>>
  %y = stablehlo.dot_general %x, %x, contracting_dims = [0] x [0] : (tensor<2x!quant.uniform<i8:f32, 0.5:1>>, tensor<2x!quant.uniform<i8:f32, 0.5:1>>) -> tensor<!quant.uniform<i32:f32, 0.25>>
  %bits = stablehlo.bitcast_convert %y : (tensor<!quant.uniform<i32:f32, 0.25>>) -> tensor<i32>
  check.expect_eq_const %bits, dense<20> : tensor<i32>
  %z = stablehlo.constant() <{value = dense<[4]> : tensor<1xi8>}> : () -> tensor<1x!quant.uniform<i8:f32, 2.0>>
  %all = stablehlo.concatenate %x, %z, dim = 0 : (tensor<2x!quant.uniform<i8:f32, 0.5:1>>, tensor<1x!quant.uniform<i8:f32, 2.0>>) -> tensor<3x!quant.uniform<i8:f32, 1.0>>
  %joined = stablehlo.bitcast_convert %all : (tensor<3x!quant.uniform<i8:f32, 1.0>>) -> tensor<3xi8>
  check.expect_eq_const %joined, dense<[1, 2, 8]> : tensor<3xi8>
  return
}

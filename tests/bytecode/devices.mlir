// Meshes, shardings and collectives, in each of their forms.
module attributes {mhlo.num_partitions = 8 : i32} {
  sdy.mesh @m = <["i"=4, "j"=2], device_ids=[7, 6, 5, 4, 3, 2, 1, 0]>
  func.func @main(%x: tensor<4x8xf32> {sdy.sharding = #sdy.sharding<@m, [{"j", "i":(2)2}, {?}p1]>})
      -> (tensor<4x8xf32> {sdy.sharding = #sdy.sharding<@m, [{}, {"i"}], unreduced={"j"}>}, tensor<4x8xf32>) {
    %y = sdy.manual_computation(%x) in_shardings=[<@m, [{"j"}, {"i"}]>] out_shardings=[<@m, [{"j"}, {"i"}]>]
        manual_axes={"i", "j"} (%part: tensor<2x2xf32>) {
      %0 = "stablehlo.all_gather"(%part) {all_gather_dim = 1, use_global_device_ids,
        channel_handle = #stablehlo.channel_handle<handle = 1, type = 0>,
        replica_groups = #stablehlo.replica_group_mesh_axes<mesh = @m,
          axes = [#stablehlo.axis_ref<name = "i", sub_axis_info = (1)2>]>} : (tensor<2x2xf32>) -> tensor<2x4xf32>
      %1 = "stablehlo.all_to_all"(%0) {split_dimension = 0, concat_dimension = 1, split_count = 2,
        channel_handle = #stablehlo.channel_handle<handle = 1, type = 0>,
        replica_groups = #stablehlo.replica_group_mesh_axes<
          mesh = #stablehlo.mesh<axes = [<name = "k", size = 2>, <name = "l", size = 4>],
            device_ids = dense<[1, 0, 2, 3, 4, 5, 7, 6]> : tensor<8xi64>>,
          axes = [#stablehlo.axis_ref<name = "k">]>} : (tensor<2x4xf32>) -> tensor<1x8xf32>
      %2 = "stablehlo.reduce_scatter"(%1) ({
        ^bb0(%a: tensor<f32>, %b: tensor<f32>):
          %sum = stablehlo.add %a, %b : tensor<f32>
          stablehlo.return %sum : tensor<f32>
      }) {scatter_dimension = 1, use_global_device_ids,
        channel_handle = #stablehlo.channel_handle<handle = 1, type = 0>,
        replica_groups = dense<[[0, 1], [2, 3], [4, 5], [7, 6]]> : tensor<4x2xi64>} : (tensor<1x8xf32>) -> tensor<1x4xf32>
      %3 = "stablehlo.async_start"(%2) ({
        ^bb0(%sent: tensor<1x4xf32>):
          %got = "stablehlo.collective_permute"(%sent) {source_target_pairs = dense<[[0, 5]]> : tensor<1x2xi64>,
            channel_handle = #stablehlo.channel_handle<handle = 1, type = 0>} : (tensor<1x4xf32>) -> tensor<1x4xf32>
          stablehlo.return %got : tensor<1x4xf32>
      }) : (tensor<1x4xf32>) -> !stablehlo.future<tensor<1x4xf32>>
      %4 = "stablehlo.async_done"(%3) : (!stablehlo.future<tensor<1x4xf32>>) -> tensor<1x4xf32>
      %5 = stablehlo.reshape %4 : (tensor<1x4xf32>) -> tensor<2x2xf32>
      sdy.return %5 : tensor<2x2xf32>
    } : (tensor<4x8xf32>) -> tensor<4x8xf32>
    %z = sdy.sharding_constraint %x <mesh<["n"=8]>, [{}, {"n"}]> : tensor<4x8xf32>
    return %y, %z : tensor<4x8xf32>, tensor<4x8xf32>
  }
}

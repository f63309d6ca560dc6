//! What is refused, and how programs are shaped. Values are checked by the files in `tests/stablehlo`.

use hlox_ir::DiagnosticKind::{self, Invalid, Limit, Unsupported};
use hlox_ir::{Op, Program};

use super::{parse, parse_tests};

fn main_with(body: &str) -> String {
    format!("func.func @main(%x: tensor<2xf32>, %s: tensor<f32>) {{\n{body}\nreturn\n}}")
}

/// The text is refused with a message that holds `words`, at a place that begins with `place`.
#[track_caller]
fn assert_refused(text: &str, kind: DiagnosticKind, words: &str, place: &str) {
    let error = parse(text).expect_err(text);
    assert!(error.kind == kind && error.message.contains(words), "{error:?}");
    assert!(text[error.span.start as usize..].starts_with(place), "{error:?}");
}

#[test]
fn invalid_ops_are_refused_at_their_place() {
    for (body, words, place) in [
        ("stablehlo.relu %x : tensor<2xf32>", "unknown op `stablehlo.relu`", "stablehlo.relu"),
        ("stablehlo.abs %y : tensor<2xf32>", "`%y` is not defined", "%y"),
        ("stablehlo.abs %x#1 : tensor<2xf32>", "no result 1", "%x#1"),
        ("%x = stablehlo.abs %s : tensor<f32>", "already defined", "%x ="),
        ("%0:2 = stablehlo.abs %s : tensor<f32>", "names for 2", "stablehlo.abs"),
        ("stablehlo.abs %x : tensor<3xf32>", "f32[2], but is declared f32[3]", "stablehlo.abs"),
        ("stablehlo.abs %s : (tensor<f32>) -> tensor<f64>", "type is f64[]", "stablehlo.abs"),
        ("stablehlo.iota : tensor<2xi32>", "attribute `iota_dimension`", "stablehlo.iota"),
        ("stablehlo.reverse %x, dims = [-1] : tensor<2xf32>", "negative", "stablehlo.reverse"),
        ("call @other() : () -> ()", "`@other` is not defined", "call"),
        ("call @main(%x, %s) : (tensor<2xf32>, tensor<f32>) -> ()", "recursive", "call"),
        ("stablehlo.constant dense<[1]> : tensor<99999999999xi8>", "has 1 elements", "[1]"),
        ("stablehlo.constant dense<[256]> : tensor<1xui8>", "not a value of type u8", "256"),
        ("stablehlo.constant dense<\"0x000000\"> : tensor<2xi16>", "has 3 bytes", "\"0x"),
        ("stablehlo.constant dense_resource<__elided__> : tensor<2xi8>", "elided", "stablehlo"),
    ] {
        assert_refused(&main_with(body), Invalid, words, place);
    }
}

#[test]
fn faulty_quantized_types_are_refused_with_the_cause() {
    for (parameters, kind, words) in [
        ("i8:f32", Invalid, "expected a type such as"),
        ("i8:f32, 0.0", Invalid, "positive scales"),
        ("i8:f32, 1.0:128", Invalid, "zero point that"),
        ("i8<-200:5>:f32, 1.0", Invalid, "a range that"),
        ("i8:i32, 1.0", Invalid, "floating-point"),
        ("i8:f32:0, {1.0, 2.0, 3.0}", Invalid, "one for each index"),
        ("i8:f32:1, {1.0, 2.0}", Invalid, "one for each index"),
        ("i64:f32, 1.0", Unsupported, "quantized `i64`"),
        ("i8:f32:{0:1}, {1.0, 2.0}", Unsupported, "by blocks"),
    ] {
        let types = format!("(tensor<2xf32>) -> tensor<2x!quant.uniform<{parameters}>>");
        assert_refused(
            &main_with(&format!("stablehlo.uniform_quantize %x : {types}")),
            kind,
            words,
            "",
        );
    }
    let plain = main_with("stablehlo.uniform_quantize %x : tensor<2xf32>");
    assert_refused(&plain, Invalid, "must take or give a quantized type", "stablehlo.uniform");
}

#[test]
fn what_hlox_lacks_is_refused_by_name() {
    let capture = "stablehlo.reduce(%x init: %s) across dimensions = [0]
        : (tensor<2xf32>, tensor<f32>) -> tensor<f32>
        reducer(%a: tensor<f32>, %b: tensor<f32>) { stablehlo.return %s : tensor<f32> }";
    for (body, words, place) in [
        ("stablehlo.custom_call @f() : () -> tuple<tuple<tensor<f32>>>", "nests", "stablehlo"),
        ("\"stablehlo.infeed\"(%x)", "stablehlo.infeed", "\"stablehlo"),
        ("stablehlo.constant dense<1> : tensor<2xi3>", "`i3`", "tensor<2xi3>"),
        ("stablehlo.abs %x : (tensor<2xf32>) -> tensor<*xf32>", "unranked shape", "tensor<*"),
        (capture, "captures", "stablehlo.reduce"),
    ] {
        assert_refused(&main_with(body), Unsupported, words, place);
    }
}

#[test]
fn faults_among_devices_are_named() {
    let gather = |groups: &str| {
        let body = format!(
            "\"stablehlo.all_gather\"(%x) {{all_gather_dim = 0, replica_groups = {groups}}}
             : (tensor<2xf32>) -> tensor<2xf32>"
        );
        format!("module attributes {{mhlo.num_replicas = 3 : i32}} {{ {} }}", main_with(&body))
    };
    for (groups, words) in [
        ("dense<[[0, 3]]> : tensor<1x2xi64>", "there is no replica 3"),
        ("dense<[[0, 1], [2, -1]]> : tensor<2x2xi64>", "needs groups of one size"),
        ("dense<[[0, 1, 2]]> : tensor<1x3xi64>", "gives f32[6]"),
        (
            "#stablehlo.replica_group_mesh_axes<mesh = @m, axes = []>",
            "the mesh `@m` is not defined",
        ),
    ] {
        assert_refused(&gather(groups), Invalid, words, "\"stablehlo");
    }
}

#[test]
fn limits_hold_before_the_stack_or_the_memory_runs_out() {
    let deep = |open: &str| open.repeat(100_000);
    for body in [
        deep("\"stablehlo.case\"() ({"),
        format!("stablehlo.abs %x {{a = {}", deep("[")),
        format!("stablehlo.abs %x : {}", deep("tuple<")),
        "stablehlo.iota dim = 0 : tensor<4294967296x4294967296xi8>".into(),
    ] {
        assert_eq!(parse(&main_with(&body)).unwrap_err().kind, Limit);
    }
    let call = |n| format!("func.func @f{n}() {{ call @f{}() : () -> () return }}\n", n + 1);
    let chain: String = (0..5000).map(call).collect();
    let text = chain.replace("@f0(", "@main(") + "func.func @f5000() { return }";
    assert_eq!(parse(&text).unwrap_err().kind, Limit);
}

#[test]
fn regions_may_nest_up_to_the_limit() {
    let open = "stablehlo.while() cond { stablehlo.return %p : tensor<i1> } do {".repeat(98);
    let close = "stablehlo.return }".repeat(98);
    let text = format!("func.func @main(%p: tensor<i1>) {{ {open} {close} return }}");
    assert_eq!(parse(&text).unwrap().computations().len(), 2 * 98 + 1);
}

#[test]
fn a_splat_is_never_expanded() {
    let text = main_with("stablehlo.constant dense<1.0> : tensor<1000000x1000000xf32>");
    let module = parse(&text).unwrap();
    let [.., scalar, broadcast] = module.entry().nodes() else { panic!("{module}") };
    assert!(matches!(&scalar.op, Op::Constant(literal) if literal.shape().rank() == 0));
    assert!(matches!(broadcast.op, Op::Broadcast { .. }));
}

#[test]
fn a_loop_carries_captured_values_but_repeats_constants() {
    let text = main_with(
        "%no = stablehlo.constant dense<false> : tensor<i1>
        stablehlo.while(%a = %s) : tensor<f32> cond { stablehlo.return %no : tensor<i1> }
        do { %0 = stablehlo.abs %x : tensor<2xf32> stablehlo.return %a : tensor<f32> }",
    );
    let module = parse(&text).unwrap();
    let [x, s] = module.entry().parameters() else { panic!("{module}") };
    assert_eq!(module.entry().nodes().last().unwrap().operands[..], [*s, *x]);
}

#[test]
fn tests_are_the_uncalled_functions_that_reach_a_check() {
    let text = "func.func @no_check() { return }
        func.func @first() { call @helper() : () -> () return }
        func.func @helper() {
          %0 = stablehlo.constant dense<1> : tensor<i8>
          check.expect_eq %0, %0 : tensor<i8>
          return
        }
        // -----
        broken";
    let [first, broken] = &parse_tests(text)[..] else { panic!("expected two tests") };
    assert_eq!(first.as_ref().unwrap().module.entry().name(), "first");
    assert_eq!(&text[broken.as_ref().unwrap_err().span.start as usize..], "broken");
}

#[test]
fn damaged_text_gives_a_valid_module_or_a_placed_error() {
    let files = [
        include_str!("../../../../tests/stablehlo/composed_ops.mlir"),
        include_str!("../../../../tests/stablehlo/constants.mlir"),
        include_str!("../../../../tests/stablehlo/generic_form.mlir"),
        include_str!("../../../../tests/stablehlo/regions.mlir"),
    ];
    let verify =
        |Program { module, .. }| hlox_ir::verify(&module, hlox_ir::Level::AsWritten).unwrap();
    for text in files.iter().flat_map(|file| file.split("\n\n")) {
        for (position, insert) in (0..text.len()).zip(["", "9", "é", "-", ""].iter().cycle()) {
            let damaged = format!("{}{insert}{}", &text[..position], &text[position + 1..]);
            for error in parse_tests(&damaged).into_iter().filter_map(|test| test.map(verify).err())
            {
                let place = damaged.get(error.span.start as usize..error.span.end as usize);
                assert!(error.span.is_known() && place.is_some(), "{error:?} in {damaged}");
            }
        }
    }
}

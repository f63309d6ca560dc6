//! The schedules of matmuls, quantised weights, and weights that are packed once.

use std::num::NonZeroUsize;
use std::sync::Arc;

use hlox_cpu::Cpu;
use hlox_engine::{Build, Isa, Module, Settings, Stage};
use hlox_ir::{Caches, ElementType};
use hlox_runtime::with_guard_pages;

use crate::exact::{self, module};
use crate::on_each_isa;

/// Ways to make `w`, of `R` rows and `C` columns, from parameters 1 and 2.
const WEIGHTS: [&str; 7] = [
    "w = T[R,C] parameter(1)  unused = T[] parameter(2)",
    "codes = s8[R,C] parameter(1)  s = T[R] parameter(2)  numbers = T[R,C] convert(codes)
     scales = T[R,C] broadcast(s), dimensions={0}  w = multiply(numbers, scales)",
    "codes = s8[R,C/16,16] parameter(1)  s = T[R,C/16] parameter(2)  numbers = T[R,C/16,16] convert(codes)
     scales = T[R,C/16,16] broadcast(s), dimensions={0,1}  all = multiply(numbers, scales)  w = T[R,C] reshape(all)",
    "bytes = u8[R,C/2,1] parameter(1)  NIBBLES(u8,R,C/2,1)  codes = u8[R,C/2,2] concatenate(low, high), dimensions={2}
     flat = u8[R,C] reshape(codes)  SCALED",
    "bytes = u8[R/2,1,C] parameter(1)  NIBBLES(u8,R/2,1,C)  codes = u8[R/2,2,C] concatenate(low, high), dimensions={1}
     flat = u8[R,C] reshape(codes)  SCALED",
    "bytes = s8[R,C/16,8] parameter(1)  NIBBLES(s8,R,C/16,8)  codes = s8[R,C/16,16] concatenate(high, low), dimensions={2}
     flat = s8[R,C] reshape(codes)  SCALED",
    "words = s32[R,C/8] parameter(1)  codes = s4[R,C/8,8] bitcast-convert(words)  flat = s4[R,C] reshape(codes)  SCALED",
];

fn weights(spelling: &str, [rows, columns]: [usize; 2]) -> String {
    let mut text = spelling.replace(
        "SCALED",
        "s = T[C] parameter(2)  numbers = T[R,C] convert(flat)
         scales = T[R,C] broadcast(s), dimensions={1}  w = multiply(numbers, scales)",
    );
    if let Some((before, rest)) = text.split_once("NIBBLES(") {
        let (arguments, after) = rest.split_once(')').unwrap();
        let (ty, dims) = arguments.split_once(',').unwrap();
        let (low, high) = match ty {
            "u8" => ("low = and(bytes, masks)", "logical"),
            _ => (
                "up = shift-left(bytes, fours)  low = shift-right-arithmetic(up, fours)",
                "arithmetic",
            ),
        };
        text = format!(
            "{before} four = {ty}[] constant(4)  fours = {ty}[{dims}] broadcast(four), dimensions={{}}
             mask = {ty}[] constant(15)  masks = {ty}[{dims}] broadcast(mask), dimensions={{}}
             {low}  high = shift-right-{high}(bytes, fours) {after}"
        );
    }
    for (name, size) in [("R", rows), ("C", columns)] {
        for divisor in [16, 8, 2] {
            text = text.replace(&format!("{name}/{divisor}"), &(size / divisor).to_string());
        }
        text = text.replace(name, &size.to_string());
    }
    text
}

/// `x[rows, depth]` by `w`, which is stored `[depth, columns]` or else the other way.
fn product(
    element: &str,
    spelling: &str,
    [rows, depth, columns]: [usize; 3],
    is_transposed: bool,
) -> Module {
    let w = weights(spelling, if is_transposed { [columns, depth] } else { [depth, columns] });
    let axis = usize::from(is_transposed);
    let text = format!(
        "ENTRY e {{ x = T[{rows},{depth}] parameter(0)  {w}  bias = T[{rows},{columns}] parameter(3)
           y = T[{rows},{columns}] dot(x, w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{{axis}}}  z = add(y, bias) }}"
    );
    module(element, &text)
}

/// With such caches, small products take the schedules of large ones.
fn check_as_if_large(module: &Module, keeps_packed: bool, donated: &[usize]) {
    for settings in
        on_each_isa(Settings { threads: NonZeroUsize::new(3), keeps_packed, ..Settings::default() })
    {
        let isa = settings.isa.unwrap();
        let mut cpu = Cpu { target: hlox_codegen::target(isa, true), ..isa.into() };
        (cpu.target.caches, cpu.target.launch_cost) =
            (Caches { line: 64, first: 2048, second: 8192, shared: 1 << 14 }, 16);
        let mut all = vec![cpu.clone()];
        let pairs = cpu.target.products.iter().position(|mma| mma.factors[0] == ElementType::S16);
        if let Some(at) = pairs.filter(|_| module.results()[0].element().is_integer()) {
            cpu.target.products = &cpu.target.products[at..=at];
            all.push(cpu);
        }
        for cpu in all {
            let build = Build { backend: Some(Arc::new(cpu)), donated, ..Build::default() };
            with_guard_pages(|| {
                exact::compare(&settings, module, &module.build(&settings, build).unwrap())
            });
        }
    }
}

#[test]
fn every_spelling_of_weights_is_right_in_every_schedule() {
    let rows = [1, 3, 8, 13, 37].into_iter().cycle();
    let elements = ["f32", "f32", "bf16", "f64"].into_iter().cycle();
    let cases = WEIGHTS
        .iter()
        .flat_map(|&spelling| [[96, 272], [512, 48], [64, 640]].map(|dims| (spelling, dims)));
    let cases = cases.flat_map(|case| [(case, false), (case, true)]);
    for ((((spelling, [depth, columns]), is_transposed), rows), element) in
        cases.zip(rows).zip(elements)
    {
        check_as_if_large(
            &product(element, spelling, [rows, depth, columns], is_transposed),
            false,
            &[3],
        );
    }
}

#[test]
fn products_of_awkward_sizes_are_right() {
    for sizes in [
        [1, 700, 257],
        [5, 33, 769],
        [70, 100, 3],
        [41, 256, 8],
        [9, 4096, 7],
        [2, 1024, 50],
        [32, 70, 65],
    ] {
        for (element, is_transposed) in [("f32", false), ("f32", true), ("s32", true)] {
            check_as_if_large(&product(element, WEIGHTS[0], sizes, is_transposed), false, &[]);
        }
    }
}

#[test]
fn quantised_weights_are_never_stored() {
    for (spelling, rows) in
        WEIGHTS[1..].iter().flat_map(|spelling| [(spelling, 1), (spelling, 8), (spelling, 200)])
    {
        for is_transposed in [false, true] {
            let module = product("f32", spelling, [rows, 2048, 2048], is_transposed);
            let settings = Settings { threads: NonZeroUsize::new(1), ..Settings::default() };
            let bytes = module.compile(&settings).unwrap().temp_bytes();
            assert!(bytes < 1 << 20, "{bytes} bytes for\n{}", module.graph());
        }
    }
}

#[test]
fn integer_products_take_several_steps_at_once() {
    for [left, right] in
        [["s8", "s8"], ["u8", "s8"], ["s8", "u8"], ["u8", "u8"], ["s16", "s8"], ["s4", "s4"]]
    {
        let dot = format!(
            "x = {left}[19,70] parameter(0)  w = {right}[70,130] parameter(1)
             y = s32[19,130] dot(x, w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}"
        );
        let convolution = format!(
            "x = {left}[2,3,9,9] parameter(0)  w = {right}[20,3,3,3] parameter(1)
             y = s32[2,20,5,5] convolution(x, w), window={{size=3x3 stride=2x2 pad=1_1x1_1}}, dim_labels=bf01_oi01->bf01"
        );
        for text in [dot, convolution] {
            let module = module("s32", &format!("ENTRY e {{ {text} }}"));
            check_as_if_large(&module, false, &[]);
            let settings = Settings { isa: Some(Isa::Avx2), ..Settings::default() };
            let has_groups = module.emit(&settings, Stage::Tile).unwrap().contains("mma of groups");
            assert_eq!(has_groups, cfg!(target_arch = "x86_64"), "{text}");
        }
    }
}

/// Whether any product in a listing for AVX-512 packs its right operand.
fn packs(module: &Module, keeps_packed: bool) -> bool {
    let settings = Settings { isa: Some(Isa::Avx512), keeps_packed, ..Settings::default() };
    let listing = module.emit(&settings, Stage::Tile).unwrap();
    let mut programs = listing
        .split("program ")
        .filter(|program| program.starts_with("dot") || program.starts_with("convolution"));
    programs.any(|program| !program.lines().next().unwrap().ends_with("scratch=0"))
}

#[test]
fn kept_arguments_are_read_as_packed() {
    let convolution = "ENTRY e { x = T[1,8,8,16] parameter(0)  w = T[3,3,16,192] parameter(1)
        y = T[1,6,6,192] convolution(x, w), window={size=3x3}, dim_labels=b01f_01io->b01f }";
    let dots =
        [false, true].map(|is_transposed| product("f32", WEIGHTS[0], [40, 96, 192], is_transposed));
    for module in dots.into_iter().chain([module("f32", convolution)]) {
        assert!(packs(&module, false) && !packs(&module, true), "{}", module.graph());
        check_as_if_large(&module, true, &[]);
        check_as_if_large(&module, true, &[1]);
    }
    check_as_if_large(&product("bf16", WEIGHTS[0], [40, 96, 192], true), true, &[]);
}

#[test]
fn constants_are_packed_when_compiling() {
    let row = |row: usize| {
        Vec::from_iter((0..128).map(|column| ((row * 7 + column * 3) % 5).to_string())).join(",")
    };
    let rows = Vec::from_iter((0..96).map(|at| format!("{{{}}}", row(at)))).join(",");
    let text = format!(
        "ENTRY e {{ x = T[40,96] parameter(0)  w = T[96,128] constant({{{rows}}})
           y = T[40,128] dot(x, w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}} }}"
    );
    let module = module("f32", &text);
    assert!(!packs(&module, false));
    check_as_if_large(&module, false, &[]);
}

/// Each trip adds to `y` the product of `x` and one of `layers` matrices.
fn looped(layers: usize) -> Module {
    let carries = format!("(s32[], T[40,128], T[40,96], T[{layers},96,128])");
    let text = format!(
        "more {{ t = {carries} parameter(0)  i = s32[] get-tuple-element(t), index=0
           n = s32[] constant(3)  c = compare(i, n), direction=LT }}
         step {{ t = {carries} parameter(0)  i = s32[] get-tuple-element(t), index=0
           y = get-tuple-element(t), index=1  x = get-tuple-element(t), index=2  all = get-tuple-element(t), index=3
           zero = s32[] constant(0)  one = s32[] constant(1)  j = add(i, one)
           own = T[1,96,128] dynamic-slice(all, i, zero, zero), dynamic_slice_sizes={{1,96,128}}  w = T[96,128] reshape(own)
           p = T[40,128] dot(x, w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}
           z = add(y, p)  next = reverse(x), dimensions={{0}}  r = tuple(j, z, next, all) }}
         ENTRY e {{ y = T[40,128] parameter(0)  x = T[40,96] parameter(1)  all = T[{layers},96,128] parameter(2)
           zero = s32[] constant(0)  t = tuple(zero, y, x, all)
           w = {carries} while(t), condition=more, body=step  r = T[40,128] get-tuple-element(w), index=1 }}"
    );
    module("f32", &text)
}

#[test]
fn a_loop_packs_its_weights_before_it_starts() {
    assert!(!packs(&looped(1), false));
    // Each layer is used once, so only a copy that is kept can pay.
    assert!(packs(&looped(3), false) && !packs(&looped(3), true));
    for (layers, keeps_packed) in [(1, false), (1, true), (3, true)] {
        check_as_if_large(&looped(layers), keeps_packed, &[]);
    }
}

#[test]
fn a_product_is_added_into_a_carry_in_place() {
    let plan = looped(3).emit(&Settings::default(), Stage::Kernel).unwrap();
    let body = &plan[plan.find("= loop").unwrap()..plan.find("\n\n").unwrap()];
    assert!(body.contains("launch") && !body.contains("copy 20480 bytes"), "{plan}");
}

#[test]
fn a_batch_may_be_the_last_axis() {
    for (lhs, rhs, rhs_axes, result) in [
        ("5,2,7,40", "7,2,6,40", "3,1", "40,2,5,6"),
        ("50,2,7,17", "7,2,49,17", "3,1", "17,2,50,49"),
        ("5,2,7,40", "7,2,40,6", "2,1", "40,2,5,6"),
    ] {
        let text = format!(
            "ENTRY e {{ x = T[{lhs}] parameter(0)  w = T[{rhs}] parameter(1)  y = T[{result}] dot(x, w),
               lhs_batch_dims={{3,1}}, rhs_batch_dims={{{rhs_axes}}}, lhs_contracting_dims={{2}}, rhs_contracting_dims={{0}} }}"
        );
        ["f32", "bf16"]
            .into_iter()
            .for_each(|element| check_as_if_large(&module(element, &text), false, &[]));
    }
}

#[test]
fn packed_integers_stay_in_their_groups() {
    let text = "ENTRY e { x = s16[40,128] parameter(0)  w = s16[192,128] parameter(1)
        y = s32[40,192] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={1} }";
    let module = module("s32", text);
    let settings = Settings { isa: Some(Isa::Avx2), keeps_packed: true, ..Settings::default() };
    let listing = module.emit(&settings, Stage::Tile).unwrap();
    let is_direct = listing.contains("mma of groups") && !listing.contains("scratch+");
    assert_eq!(is_direct, cfg!(target_arch = "x86_64"), "{listing}");
    check_as_if_large(&module, true, &[]);
}

#[test]
fn a_gather_that_follows_a_product_may_have_unequal_pieces() {
    let text = "ENTRY e { x = T[24,30] parameter(0)  w = T[30,20] parameter(1)  table = T[9,8,7] parameter(2)
        i = s64[24,20,2] parameter(3)  j = s64[24,20,1] parameter(4)  all = s64[24,20,3] concatenate(i, j), dimensions={2}
        g = T[24,20] gather(table, all), offset_dims={}, collapsed_slice_dims={0,1,2}, start_index_map={0,1,2},
          index_vector_dim=2, slice_sizes={1,1,1}
        y = T[24,20] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}  z = add(y, g) }";
    check_as_if_large(&module("f32", text), false, &[]);
}

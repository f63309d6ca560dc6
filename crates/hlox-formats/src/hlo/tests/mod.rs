//! Text in, text out: each test reads HLO, and looks at the printed IR or at the error.

use hlox_ir::{DiagnosticKind, Module, verify};

use super::parse;

const EVERY_OP: &str = include_str!("every_op.hlo");

const PRELUDE: &str = "
sum {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[2,3] parameter(0)
  m = f32[3,3] parameter(1)
  z = f32[] parameter(2)
  i = s32[] parameter(3)
  pair = (f32[], f32[]) parameter(4)
";

/// Checks the nodes that some instructions become, after the prelude's parameters `p0` to `p5`.
#[track_caller]
fn becomes(instructions: &str, expected: &[&str]) {
    let module = parse(&format!("{PRELUDE}{instructions}\n}}")).unwrap();
    verify(&module, hlox_ir::Level::AsWritten).unwrap();
    let text = module.to_string();
    let body = text.lines().skip_while(|line| !line.contains("parameter(5)")).skip(1);
    assert_eq!(body.map(str::trim).filter(|&line| line != "}").collect::<Vec<_>>(), expected);
}

fn error(text: &str) -> String {
    parse(text).map(|module| module.to_string()).unwrap_err().to_string()
}

#[test]
fn every_op_prints_as_it_was_read() {
    let module = parse(EVERY_OP).unwrap();
    verify(&module, hlox_ir::Level::AsWritten).unwrap();
    assert_eq!(module.to_string(), EVERY_OP);
}

#[test]
fn each_fault_is_named_and_placed() {
    let is_case = |line: &&str| !line.is_empty() && !line.starts_with('#');
    let lines: Vec<_> = include_str!("refused.txt").lines().filter(is_case).collect();
    for [instruction, message] in lines.as_chunks().0 {
        let error = parse(&format!("{PRELUDE}{instruction}\n}}")).expect_err(instruction);
        assert_eq!(error.message, message.trim(), "{instruction}");
        assert!(error.span.start as usize >= PRELUDE.len(), "{instruction}");
    }
}

#[test]
fn a_cut_or_damaged_text_never_breaks_the_reader() {
    for cut in (0..EVERY_OP.len()).step_by(13) {
        let (head, tail) = (&EVERY_OP[..cut], &EVERY_OP[cut + 1..]);
        let noise = ["", "é", "\"", "9", "(", "/*", "-", "\\"][cut % 8];
        for text in [head.to_owned(), format!("{head}{noise}{tail}")] {
            match parse(&text) {
                Ok(module) => verify(&module, hlox_ir::Level::AsWritten).unwrap(),
                Err(error) => assert_ne!(error.kind, DiagnosticKind::Internal, "{text}"),
            }
        }
    }
}

#[test]
fn tuples_and_tokens_make_no_node() {
    becomes(
        "t = token[] after-all()
         u = (token[], (f32[], f32[]), s32[]) tuple(t, pair, i)
         v = (f32[], f32[]) get-tuple-element(u), index=1
         w = f32[] add-dependency(v#1, t)
         s = f32[] custom-call(w), custom_call_target=\"Sharding\", sharding={devices=[2,1]<=[2]}
         ROOT r = (f32[], (), f32[], s32[]) tuple(s, () tuple(), %u#1#0, copy(u#2))
         unused = () tuple()",
        &["ROOT results = (f32[], f32[], s32[]) tuple(p5, p4, p3)"],
    );
}

#[test]
fn a_bitcast_goes_through_memory_order() {
    becomes(
        "c = f32[2,3]{0,1} copy(x)
         y = u16[2,3,2]{0,2,1:S(1)} bitcast(c)",
        &[
            "v0 = f32[3,2] transpose(p0), dimensions={1,0}",
            "v1 = u16[3,2,2] bitcast-convert(v0)",
            "ROOT v2 = u16[2,3,2] transpose(v1), dimensions={2,0,1}",
        ],
    );
    becomes(
        "y = f64[1,3] bitcast(x)",
        &[
            "v0 = f32[3,2] reshape(p0)",
            "v1 = f64[3] bitcast-convert(v0)",
            "ROOT v2 = f64[1,3] reshape(v1)",
        ],
    );
}

#[test]
fn scalars_are_broadcast() {
    becomes(
        "p = compare(z, z), direction=LT, order=TOTAL
         y = select(p, x, clamp(z, x, x))",
        &[
            "v0 = pred[] compare(p2, p2), direction=LT, type=TOTALORDER",
            "v1 = f32[2,3] broadcast(p2), dimensions={}",
            "v2 = f32[2,3] maximum(p0, v1)",
            "v3 = f32[2,3] minimum(v2, p0)",
            "v4 = pred[2,3] broadcast(v0), dimensions={}",
            "ROOT v5 = f32[2,3] select(v4, p0, v3)",
        ],
    );
}

#[test]
fn mixed_floats_are_converted() {
    becomes(
        "h = bf16[2,3] convert(x)
         a = f32[2,3] add(h, x)
         y = f32[2] reduce(h, z), dimensions={1}, to_apply=sum",
        &[
            "v0 = bf16[2,3] convert(p0)",
            "v1 = f32[2,3] convert(v0)",
            "v2 = f32[2,3] add(v1, p0)",
            "v3 = f32[2,3] convert(v0)",
            "ROOT v4 = f32[2] reduce(v3, p2), dimensions={1}, to_apply=sum.0",
        ],
    );
}

#[test]
fn a_reversed_window_reverses_the_kernel() {
    becomes(
        "k = f32[3,2,1] reshape(x)
         y = f32[1,1,1] convolution(k, k), window={size=2 rhs_reversal=1}, dim_labels=f0b_i0o->0bf",
        &[
            "v0 = f32[3,2,1] reshape(p0)",
            "v1 = f32[3,2,1] reverse(v0), dimensions={1}",
            "ROOT v2 = f32[1,1,1] convolution(v0, v1), window={size=2}, dim_labels=f0b_i0o->0bf",
        ],
    );
}

#[test]
fn other_spellings_become_ops_of_the_ir() {
    becomes(
        "b = u32[] partition-id()
         c = (s8[2], c64[]) constant((s8[2]{0} {1, /*i0=1*/ -2}, (1.5e+1, -0)))
         d = (f32[2,1], s32[2,1]) custom-call(x), custom_call_target=\"TopK\"
         e = f32[] fusion(z, z), kind=kRows, row_axes=1, calls=sum",
        &[
            "v0 = u32[] partition-id()",
            "v1 = s8[2] constant({1, -2})",
            "v2 = c64[] constant((15.0, -0.0))",
            "v3 = (f32[2,1], s32[2,1]) topk(p0), k=1, largest=true",
            "ROOT v4 = f32[] call(p2, p2), to_apply=sum.0",
        ],
    );
}

#[test]
fn reads_a_dump_with_tables_signatures_and_any_order() {
    let text = r#"HloModule jit_f, is_scheduled=true, entry_computation_layout={(f32[2]{0})->f32[2]{0}}
        FileNames
        1 "a {.py"
        StackFrames
        1 {file_location_id=1 parent_frame_id=1}
        ENTRY %main.7 (x: f32[2]) -> f32[2]{0} { // a "note" }
          %x = f32[2]{0} parameter(0), metadata={op_name="x[\"a\"] // {" source_file="C:\\"}
          ROOT %y = f32[2]{0} call(f32[2]{0} %x, /*index=1*/%x), to_apply=%later
        }
        %later (a: f32[2], b: f32[2]) -> f32[2] {
          %b = f32[2] parameter(1)
          %a = f32[2] parameter(0)
          %d = f32[2] subtract(%a, %b), backend_config={"a":[{}]}
        }, execution_thread="main""#;
    let expected = "HloModule jit_f

later.0 {
  p0 = f32[2] parameter(0)
  p1 = f32[2] parameter(1)
  ROOT v0 = f32[2] subtract(p0, p1)
}

ENTRY main.1 {
  p0 = f32[2] parameter(0)
  ROOT v0 = f32[2] call(p0, p0), to_apply=later.0
}
";
    assert_eq!(parse(text).unwrap().to_string(), expected);
}

#[test]
fn faults_of_a_whole_module_are_named() {
    let body = "{ x = u32[] replica-id() }";
    for (text, expected) in [
        (format!("f {body} f {body}"), "computation `f` is defined twice"),
        (format!("ENTRY f {body} ENTRY g {body}"), "more than one ENTRY"),
        (
            format!("HloModule m, entry_computation_layout={{()->f32[]}} f {body}"),
            "expected the ENTRY",
        ),
        (format!("HloModule m, replica_count=9999 f {body}"), "4096 devices at most"),
        (format!("f () -> s32[] {body}"), "the body returns u32[], but the signature says s32[]"),
        (format!("ENTRY f {body} g {{ y = u32[] call(), to_apply=f }}"), "the entry is called"),
        ("f { ROOT x = () tuple() ROOT y = () tuple() }".to_owned(), "more than one ROOT"),
    ] {
        assert!(error(&text).contains(expected), "{text}: {}", error(&text));
    }
}

#[test]
fn deep_nesting_is_read_or_refused() {
    let nest = |open: &str, core, close: &str| open.repeat(50_000) + core + &close.repeat(50_000);
    let config = nest("{\"a\":", "1", "}");
    assert!(parse(&format!("f {{ x = () tuple(), backend_config={config} }}")).is_ok());
    assert!(
        error(&format!("f {{ x = {} parameter(0) }}", nest("(", "s32[]", ")"))).contains("nest")
    );
    let negations = "negate(".repeat(1000) + "z" + &")".repeat(1000);
    assert!(error(&format!("{PRELUDE} y = {negations} }}")).contains("nested too deeply"));

    let calls = |depth: usize| {
        let callers = (1..=depth).map(|n| format!("g{n} {{ y = () call(), to_apply=g{} }}", n - 1));
        "g0 { y = () tuple() }".to_owned() + &callers.collect::<String>()
    };
    assert!(parse(&calls(Module::MAX_DEPTH)).is_ok());
    assert!(error(&calls(Module::MAX_DEPTH + 1)).contains("nested too deeply"));
}

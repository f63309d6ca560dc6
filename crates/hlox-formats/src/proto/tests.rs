//! The text form. The Python tests hold both forms to what jaxlib dumps.

use hlox_ir::{Diagnostic, Literal};

use crate::{Reading, Recorded, decode, read};

const MODULE: &str = r#"name: "m" entry_computation_id: 1
computations {
  name: "main" id: 1 root_id: 2
  instructions { name: "x" opcode: "parameter" id: 1 shape { element_type: F32 dimensions: 3 } }
  instructions { name: "y" opcode: "negate" id: 2 operand_ids: 1 shape { element_type: F32 dimensions: 3 } }
}"#;

fn printed(text: &str) -> Result<String, Diagnostic> {
    Ok(read(&decode("m", text)?, Reading::default())?.module.to_string())
}

fn recorded(fields: &str) -> Result<Recorded, Diagnostic> {
    let mut source = decode("m", format!("hlo {{ hlo_module {{ {MODULE} }} }}\n{fields}"))?;
    Ok(source.release_arrays().unwrap())
}

fn argument(element: &str, count: usize, fields: &str) -> Result<Literal, Diagnostic> {
    let shape = format!("shape {{ element_type: {element} dimensions: {count} }}");
    Ok(recorded(&format!("arguments {{ {shape} {fields} }}"))?.arguments[0][0].clone())
}

#[test]
fn every_message_and_spelling_gives_the_same_module() {
    let expected = printed(MODULE).unwrap();
    assert!(expected.contains("f32[3] negate("), "{expected}");
    for text in [
        format!("# proto-message: HloProto\nhlo_module {{ {MODULE} }} buffer_assignment {{ }}"),
        format!("execution_platform: 'cpu'; hlo: < hlo_module: < {MODULE} >, >"),
        format!("{MODULE} later {{ kind: NEW list: [-1.5e3, 'a}}'] [x.y/z] {{ a: [] }} }} # end"),
        MODULE.replace("dimensions: 3", "dimensions: [0x3]").replace("F32", "013"),
        MODULE.replace("\"negate\"", r#"'n\145' "\x67\u0061te""#).replace('\n', "\r\n"),
    ] {
        assert_eq!(printed(&text).unwrap(), expected, "{text}");
    }
}

#[test]
fn a_large_constant_is_never_text() {
    let shape = "shape { element_type: S32 dimensions: 100 }";
    let literal = format!("literal {{ {shape} s32s: {:?} }}", Vec::from_iter(1000..1100));
    let module = |shape: &str| {
        let constant = format!(r#"name: "c" opcode: "constant" id: 1 {shape} {literal}"#);
        format!(
            "entry_computation_id: 1 computations {{ id: 1 root_id: 1 instructions {{ {constant} }} }}"
        )
    };
    let source = decode("m", module(shape)).unwrap();
    assert!(!String::from_utf8_lossy(source.bytes()).contains("1099"));
    assert!(printed(&module(shape)).unwrap().contains("1098, 1099})"));
    let error = printed(&module(&shape.replace("100", "99"))).unwrap_err();
    assert_eq!(error.message, "there is no such constant of type s32[99]");
}

#[test]
fn a_computation_may_have_the_name_of_a_field() {
    assert!(printed("result { ROOT x = f32[3] parameter(0) }").unwrap().contains("parameter(0)"));
}

#[test]
fn elements_keep_their_bits() {
    // Through an f64, the last number would round down to 1.
    let floats = argument("F32", 5, "f32s: -0 f32s: [-inf, 1e-45, 2.5f, 1.00000005960464477540]");
    let expected = [-0.0, f32::NEG_INFINITY, f32::from_bits(1), 2.5, 1f32.next_up()];
    assert_eq!(floats.unwrap().bytes(), expected.map(f32::to_le_bytes).as_flattened());
    assert!(argument("F64", 1, "f64s: nan").unwrap().float_at(0).unwrap().is_nan());
    for (element, count, fields, bytes) in [
        ("U64", 1, "u64s: 18446744073709551615", &[255; 8][..]),
        ("S32", 1, "s32s: -2", &[254, 255, 255, 255]),
        ("PRED", 3, "preds: [true, f, 1]", &[1, 0, 1]),
        ("U8", 7, r#"u8s: "\0001\n\"\\\377#""#, b"\x001\n\"\\\xff#"),
    ] {
        assert_eq!(argument(element, count, fields).unwrap().bytes(), bytes, "{fields}");
    }
}

#[test]
fn the_empty_result_of_a_step_that_donates_is_none() {
    let x = "{ shape { element_type: F32 dimensions: 3 } f32s: [1, 2, 3] }";
    let results = |result| recorded(&format!("arguments {x} result {result}")).unwrap().results;
    assert_eq!(results(x).unwrap().len(), 1);
    assert!(results("{ shape { element_type: TUPLE } }").is_none());
}

#[test]
fn faults_are_named_with_their_line() {
    for (fields, cause) in [
        ("s32s: 2147483648", "an integer in its field's range, but found `2147483648`"),
        ("f32s: 1,5", "expected `:` or `{`"),
        ("f32s: one", "expected a number, but found `one`"),
        ("f32s: [1 2]", "expected `,` or `]`"),
        ("shape { element_type: F33 }", "found `F33`"),
        ("shape: 3", "expected `{`"),
        ("u8s: 3", "expected a string"),
        ("u8s: \"a", "a string has no end"),
        (r#"u8s: "\400""#, "unknown escape"),
        (r#"u8s: "\é""#, "unknown escape"),
        ("shape {", "expected a field, but found the end"),
        (&"tuple_literals {".repeat(100_000), "nest more than 100"),
    ] {
        let message = argument("S32", 1, fields).unwrap_err().to_string();
        assert!(message.starts_with("line 7 ") && message.contains(cause), "{message}");
    }
}

#[test]
fn a_text_that_is_cut_anywhere_is_refused() {
    for length in 0..MODULE.len() {
        assert!(printed(&MODULE[..length]).is_err(), "{length}");
    }
}

//! Bytecode against the text that it was made from, by `tools/write_bytecode.py`.

use hlox_ir::DiagnosticKind::{Invalid, Limit, Unsupported};
use hlox_ir::{Diagnostic, Op, Port, Program, Signature, UnaryOp};

use crate::{Reading, Source, decode, render};

macro_rules! file {
    ($name:literal) => {
        include_bytes!(concat!("../../../../../tests/bytecode/", $name)).as_slice()
    };
}

const OLD_TEXT: &[u8] = file!("old_ops.mlir");
const OLD: [&[u8]; 6] = [
    file!("old_ops.0.9.0.mlirbc"),
    file!("old_ops.0.12.0.mlirbc"),
    file!("old_ops.0.14.0.mlirbc"),
    file!("old_ops.0.15.0.mlirbc"),
    file!("old_ops.1.25.0.mlirbc"),
    file!("old_ops.1.27.0.mlirbc"),
];
const NEW_TEXT: &[u8] = file!("new_ops.mlir");
const NEW: &[u8] = file!("new_ops.1.25.0.mlirbc");

fn read_module(source: &Source) -> Result<Program, Diagnostic> {
    crate::read(source, Reading::default())
}

fn read(bytes: &[u8]) -> Result<Program, Diagnostic> {
    read_module(&decode("m", bytes)?)
}

fn printed(bytes: &[u8]) -> (String, Signature) {
    read(bytes).map(|Program { module, signature }| (module.to_string(), signature)).unwrap()
}

/// A file with a string replaced by another of the same length.
fn edited(file: &[u8], old: &str, new: &str) -> Vec<u8> {
    let start = file.windows(old.len()).position(|window| window == old.as_bytes()).unwrap();
    [&file[..start], new.as_bytes(), &file[start + old.len()..]].concat()
}

fn rendered_error(bytes: Vec<u8>) -> String {
    let source = decode("m", bytes).unwrap();
    render(&read_module(&source).unwrap_err(), Some(&source))
}

#[test]
fn meshes_and_shardings_read_as_their_text() {
    let (module, signature) = printed(file!("devices.1.25.0.mlirbc"));
    let tiles = |port: &Port| port.sharding.as_ref().map(|own| own.tiles().unwrap().to_vec());
    let ports = signature.parameters.iter().chain(&signature.results);
    assert_eq!(Vec::from_iter(ports.filter_map(tiles)), [[4, 1], [1, 4]]);
    assert!(module.contains(" manual("), "{module}");
    assert_eq!((module, signature), printed(file!("devices.mlir")));
}

#[test]
fn quantized_types_read_as_their_text() {
    assert_eq!(printed(file!("quantized.1.25.0.mlirbc")), printed(file!("quantized.mlir")));
}

#[test]
fn every_version_reads_as_its_text() {
    for file in OLD {
        assert_eq!(printed(file), printed(OLD_TEXT));
    }
    assert_eq!(printed(NEW), printed(NEW_TEXT));
}

#[test]
fn what_is_too_new_is_named() {
    for (old, new, name) in [
        ("StableHLO_v1.25", "StableHLO_v1.99", "StableHLO 1.99.0"),
        ("\rStableHLO", "\x0fStableHLO", "version 7 of MLIR bytecode"),
        ("fma_v1", "fma_v9", "`vhlo.fma_v9`"),
        ("fma_v1", "fms_v1", "`vhlo.fms_v1`"),
        ("sharding_constraint", "sharding_suggestion", "`sdy.sharding_suggestion`"),
    ] {
        let error = read(&edited(NEW, old, new)).unwrap_err();
        assert!(error.kind == Unsupported && error.message.contains(name), "{error:?}");
        assert!(error.help.clone().unwrap().contains("upgrade hlox"));
    }
    // Two ops trade their strings and the lengths of those, so that `infeed` is where `log2` was.
    let swapped = edited(NEW, "\x0f\x11\x15\x1b", "\x0f\x15\x11\x1b");
    let lacking = rendered_error(edited(&swapped, "negate_v1\0log2_v1", "log2_v1\0infeed_v1"));
    assert_eq!(lacking, "error: the op `stablehlo.infeed` is not supported\n --> train.py:3:1");
}

#[test]
fn errors_point_at_the_innermost_frame_outside_jax() {
    for file in [NEW, NEW_TEXT] {
        let source = decode("m", file).unwrap();
        let Program { module, .. } = read_module(&source).unwrap();
        for (op, place) in [(Op::Fma, "model.py:12:9"), (Op::Unary(UnaryOp::Log2), "train.py:3:1")]
        {
            let mut nodes = module.computations().iter().flat_map(|function| function.nodes());
            let span = nodes.find(|node| node.op == op).unwrap().span;
            let message = render(&Diagnostic::invalid("no").at(span), Some(&source));
            assert!(message.contains(&format!("--> {place}")), "{message}");
        }
    }
}

#[test]
fn every_truncation_is_refused() {
    for file in [OLD[0], NEW] {
        for length in super::MAGIC.len()..file.len() {
            let error = read(&file[..length]).unwrap_err();
            assert!(error.kind == Invalid && error.message.contains("truncated"), "{error:?}");
        }
    }
}

#[test]
fn damaged_bytes_give_a_valid_module_or_an_error() {
    let mut seed = 1u32;
    for file in [OLD[0], OLD[4], NEW] {
        for position in (super::MAGIC.len()..file.len()).step_by(5) {
            seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            // A nearby number passes more checks than a random one, and so reaches deeper.
            let nearby = file[position].wrapping_add((seed >> 16) as u8 & 6).wrapping_sub(4);
            let mut damaged = file.to_vec();
            damaged[position] = if seed >> 31 == 0 { nearby } else { (seed >> 20) as u8 };
            let source = decode("m", damaged).unwrap();
            match read_module(&source) {
                Ok(Program { module, .. }) => {
                    hlox_ir::verify(&module, hlox_ir::Level::AsWritten).unwrap()
                }
                Err(error) => assert!(render(&error, Some(&source)).starts_with("error: ")),
            }
        }
    }
}

/// A file whose one op is a module with the last of these attributes and types.
fn module_with(attributes: &[Vec<u8>], types: &[Vec<u8>]) -> Vec<u8> {
    let numbers = |numbers: &[usize]| -> Vec<u8> {
        numbers.iter().flat_map(|&number| ((number << 2 | 2) as u16).to_le_bytes()).collect()
    };
    let entries = [attributes, types].concat();
    let mut sizes = vec![attributes.len(), types.len(), 0, entries.len()];
    sizes.extend(entries.iter().map(|entry| entry.len() << 1 | 1));
    let (dictionary, result) = (attributes.len() - 1, types.len() - 1);
    let sections = [
        [&numbers(&[2, 7, 8]), &b"builtin\0module\0"[..]].concat(),
        numbers(&[1, 0, 0, 1, 1]),
        entries.concat(),
        numbers(&sizes),
        [numbers(&[2, 0]), vec![3], numbers(&[0, dictionary, 1, result])].concat(),
    ];
    let section = |(id, bytes): (u8, Vec<u8>)| [vec![id], numbers(&[bytes.len()]), bytes].concat();
    b"ML\xefR\x01\0".iter().copied().chain((0..).zip(sections).flat_map(section)).collect()
}

#[test]
fn shared_parts_cannot_expand_without_bound() {
    let entry = |numbers: &[u8]| numbers.iter().map(|number| number << 1 | 1).collect::<Vec<u8>>();
    // Each list, or tuple, holds the one before it twice.
    let doubling = |code| (0..60).map(move |before| entry(&[code, 2, before, before]));
    let (list, tuple) = (0, 15);
    let empty = |code| vec![entry(&[code, 0])];
    let lists = empty(list).into_iter().chain(doubling(list)).collect();
    let tuples = empty(tuple).into_iter().chain(doubling(tuple)).collect();
    for (attributes, types) in [
        (lists, empty(tuple)),
        (empty(list), tuples),
        (vec![entry(&[list, 1, 0])], empty(tuple)),
        (empty(list), vec![entry(&[tuple, 1, 0])]),
    ] {
        assert_eq!(read(&module_with(&attributes, &types)).unwrap_err().kind, Limit);
    }
}

//! Picks the reader for a program from its content.

use std::fs::File;
use std::io::{self, Read};

use hlox_ir::{Diagnostic, Program};

use crate::grammar::hlo_cursor::Cursor;
use crate::source::{self, Content, TOO_LARGE, refuse_known_binary};
use crate::stablehlo::bytecode;
use crate::{Reading, Source, hlo, libraries, proto, stablehlo};

/// The bytes of a file, for [`decode`]. A text past the limit is refused unread, or if
/// it comes through a pipe, on reaching the limit. Binary forms may be larger.
pub fn load(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    (&file).take(proto::SIGNATURE_BYTES as u64).read_to_end(&mut bytes)?;
    if bytes.starts_with(bytecode::MAGIC) || proto::is_proto(&bytes) {
        return file.read_to_end(&mut bytes).map(|_| bytes);
    }
    let (size, limit) = (file.metadata()?.len(), Source::MAX_BYTES as u64);
    if size <= limit {
        bytes.try_reserve_exact((size as usize).saturating_sub(bytes.len()))?;
        file.take(limit + 1 - bytes.len() as u64).read_to_end(&mut bytes)?;
    }
    if size.max(bytes.len() as u64) > limit {
        let cause = refuse_known_binary(&bytes).err().map_or(TOO_LARGE.into(), |e| e.to_string());
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
    }
    Ok(bytes)
}

/// The program in the bytes of a file, which messages call `name`. MLIR bytecode is kept as it is,
/// and a protocol buffer of XLA's, in either form, becomes HLO. Any other binary file is refused.
pub fn decode(name: &str, bytes: impl Into<Vec<u8>>) -> Result<Source, Diagnostic> {
    let bytes = bytes.into();
    if bytes.starts_with(bytecode::MAGIC) {
        return Ok(Source::new(name, Content::Bytecode(bytes)));
    }
    if proto::is_proto(&bytes) {
        return proto::decode(name, &bytes);
    }
    match source::text(bytes)? {
        text if proto::is_text_proto(&text) => proto::parse(name, &text),
        text => Ok(Source::new(name, Content::Text(text))),
    }
}

/// Reads HLO text, StableHLO text or StableHLO bytecode, whichever the source holds.
pub fn read(source: &Source, reading: Reading<'_>) -> Result<Program, Diagnostic> {
    let Program { module, signature } = as_written(source, reading)?;
    Ok(Program { module: libraries::spell_out(module, reading.has_stand_ins)?, signature })
}

fn as_written(source: &Source, reading: Reading<'_>) -> Result<Program, Diagnostic> {
    let text = match source.content() {
        Content::Text(text) => text,
        Content::Bytecode(file) => return stablehlo::read_bytecode(file, reading),
    };
    // The two formats agree on comments and, closely enough, on words.
    let mut cursor = Cursor::new(text);
    let first = cursor.word();
    let word = cursor.text(first);
    let is_mlir = match word {
        "module" | "func" => true,
        "" => starts_mlir(cursor.rest()),
        _ => ["func.", "builtin.", "sdy.", "stablehlo."].iter().any(|&name| word.starts_with(name)),
    };
    if is_mlir {
        return stablehlo::read(text, reading);
    }
    match (word, cursor.peek()) {
        ("HloModule" | "ENTRY", _) | ("", Some(b'%') | None) => {
            hlo::read(text, &source.constants, reading)
        }
        (_, Some(b'{' | b'(')) if !word.is_empty() => hlo::read(text, &source.constants, reading),
        _ => Err(unrecognised(text).at(first)),
    }
}

/// Whether a text starts with a quoted op name, or with the name of an alias.
fn starts_mlir(text: &str) -> bool {
    matches!(text.as_bytes(), [b'"' | b'#' | b'!', b'a'..=b'z' | b'A'..=b'Z' | b'_', ..])
}

fn unrecognised(text: &str) -> Diagnostic {
    let is_python = |line: &str| ["import ", "from ", "def "].iter().any(|it| line.starts_with(it));
    if text.lines().take(100).any(is_python) {
        Diagnostic::invalid("this is Python source, not HLO or StableHLO")
            .help("in JAX, save the text of `jax.jit(f).lower(*arguments).as_text()`")
    } else {
        Diagnostic::invalid("this is not HLO or StableHLO: expected `HloModule` or `module`")
    }
}

#[cfg(test)]
mod tests {
    use hlox_ir::{Donation, Grid, Module, Port, Signature};

    use super::*;

    fn program(text: &str) -> Result<Program, Diagnostic> {
        super::read(&decode("m.txt", text)?, Reading::default())
    }

    fn read(text: &str) -> Result<Module, Diagnostic> {
        program(text).map(|program| program.module)
    }

    fn signature(text: &str) -> Signature {
        program(text).unwrap().signature
    }

    #[test]
    fn both_readers_give_the_same_graph() {
        let hlo = "HloModule main
            ENTRY main {
              s = u64[2] parameter(0)
              ROOT r = (u64[2], u32[5]) rng-bit-generator(s), algorithm=rng_three_fry
            }";
        let mlir = "func.func @main(%s: tensor<2xui64>) -> (tensor<2xui64>, tensor<5xui32>) {
              %r:2 = stablehlo.rng_bit_generator %s, algorithm = THREE_FRY
                : (tensor<2xui64>) -> (tensor<2xui64>, tensor<5xui32>)
              return %r#0, %r#1 : tensor<2xui64>, tensor<5xui32>
            }";
        let (hlo, mlir) = (read(hlo).unwrap(), read(mlir).unwrap());
        assert_eq!(hlo.to_string(), mlir.to_string());
    }

    #[test]
    fn both_formats_give_tokens_donations_and_counts() {
        let hlo = "HloModule m, num_partitions=2, buffer_donor={ (1, {1}) },
              input_output_alias={ {1}: (1, {0}, may-alias) }
            ENTRY e {
              p = (f32[2], f32[2]) parameter(1)
              t = token[] parameter(0)
              x = f32[2] get-tuple-element(p), index=0
              ROOT r = (token[], f32[2]) tuple(t, x)
            }";
        let mlir = "module attributes {mhlo.num_partitions = 2 : i32} {
            func.func @main(%t: !stablehlo.token, %x: tensor<2xf32> {tf.aliasing_output = 1 : i32},
                %y: tensor<2xf32> {jax.buffer_donor = true}) -> (!stablehlo.token, tensor<2xf32>) {
              return %t, %x : !stablehlo.token, tensor<2xf32>
            } }";
        let token = Port { is_token: true, ..Port::default() };
        let donated = |donation| Port { donation: Some(donation), ..Port::default() };
        let expected = Signature {
            parameters: vec![token.clone(), donated(Donation::ToResult(1)), donated(Donation::Any)],
            results: vec![token, Port::default()],
            grid: Grid { replicas: 1, partitions: 2 },
            is_global: false,
            has_shardy_ops: false,
        };
        assert_eq!(signature(hlo), expected);
        assert_eq!(signature(mlir), expected);
    }

    #[test]
    fn memory_kinds_and_layouts_are_kept() {
        let Signature { parameters, results, .. } = signature(
            r#"func.func @main(%x: tensor<2x3xf32> {mhlo.layout_mode = "{0,1}"})
              -> (tensor<2x3xf32> {mhlo.layout_mode = "default", mhlo.memory_kind = "pinned_host"})
            { return %x : tensor<2x3xf32> }"#,
        );
        assert_eq!(parameters, [Port { layout: Some("{0,1}".into()), ..Port::default() }]);
        assert_eq!(results, [Port { memory_kind: Some("pinned_host".into()), ..Port::default() }]);
    }

    #[test]
    fn the_content_decides_the_format() {
        let function =
            "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }";
        for text in [
            "/* saved */ HloModule m ENTRY e { x = f32[2] parameter(0) }",
            "// no header\ne { x = f32[2] parameter(0) }",
            "%e (x: f32[2]) -> f32[2] { x = f32[2] parameter(0) }",
            function,
            &format!("#loc = loc(unknown)\nmodule {{ {function} }}"),
        ] {
            let module = read(text).unwrap();
            assert_eq!(module.entry().result_shapes().next().unwrap().to_string(), "f32[2]");
        }
    }

    #[test]
    fn other_texts_are_refused() {
        assert!(read("# model\nimport jax\n").unwrap_err().message.contains("Python"));
        assert!(read("dear reader").unwrap_err().message.contains("not HLO or StableHLO"));
    }
}

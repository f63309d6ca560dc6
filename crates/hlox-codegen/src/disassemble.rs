//! Machine code as text.

use std::fmt::Write;

use hlox_ir::Order;
use hlox_kernel::Callee;
use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};

use crate::{Backend, Code};

/// A listing of a function, with offsets for addresses.
///
/// x86-64 instructions are in Intel's syntax. Constants are shown as 32-bit words.
pub fn disassemble(code: &Code) -> String {
    let mut text = String::new();
    let end = match code.backend {
        #[cfg(target_arch = "aarch64")]
        Backend::Portable => list_arm(&mut text, code),
        #[cfg(not(target_arch = "aarch64"))]
        Backend::Portable if cfg!(not(target_arch = "x86_64")) => 0,
        _ => list_x86(&mut text, code),
    };
    list_words(&mut text, code, end);
    text
}

/// Returns where the instructions end. The address of a callee lies among them.
#[cfg(target_arch = "aarch64")]
fn list_arm(text: &mut String, code: &Code) -> usize {
    use yaxpeax_arch::{Decoder, U8Reader};
    let decoder = yaxpeax_arm::armv8::a64::InstDecoder::default();
    let mut callees = rustc_hash::FxHashMap::from_iter(
        code.relocations.iter().map(|own| (own.offset, own.callee)),
    );
    let mut offset = 0;
    while offset < code.constants_offset {
        let (callee, word) = (callees.remove(&offset), &code.bytes[offset..][..4]);
        _ = match (callee, decoder.decode(&mut U8Reader::new(word))) {
            (Some(_), _) => write!(text, "{offset:6x}:  .address"),
            (None, Ok(instruction)) => write!(text, "{offset:6x}:  {instruction}"),
            (None, Err(_)) => write!(
                text,
                "{offset:6x}:  .data {:08x}",
                bytemuck::pod_read_unaligned::<u32>(word)
            ),
        };
        end_line(text, callee);
        offset += if callee.is_some() { 8 } else { 4 };
    }
    offset
}

fn end_line(text: &mut String, callee: Option<Callee>) {
    _ = match callee {
        Some(Callee::Function(number)) => writeln!(text, "  ; function {number}"),
        Some(Callee::Host { name, .. }) => writeln!(text, "  ; {name}"),
        Some(Callee::Rare(_)) | None => writeln!(text),
    };
}

/// Returns where the instructions end.
fn list_x86(text: &mut String, code: &Code) -> usize {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    let mut relocations = code.relocations.clone();
    relocations.order_by_key(|relocation| relocation.offset);
    let mut relocations = relocations.into_iter().peekable();
    for instruction in Decoder::new(64, &code.bytes[..code.constants_offset], DecoderOptions::NONE)
    {
        _ = write!(text, "{:6x}:  ", instruction.ip());
        formatter.format(&instruction, text);
        let next = instruction.next_ip() as usize;
        end_line(text, relocations.next_if(|own| own.offset < next).map(|own| own.callee));
    }
    code.constants_offset
}

fn list_words(text: &mut String, code: &Code, start: usize) {
    const ROW_BYTES: usize = 32;
    for (number, row) in code.bytes[start..].chunks(ROW_BYTES).enumerate() {
        _ = write!(text, "{:6x}:  .data", start + number * ROW_BYTES);
        for word in row.chunks(4) {
            text.push(' ');
            word.iter().rev().for_each(|byte| _ = write!(text, "{byte:02x}"));
        }
        text.push('\n');
    }
}

//! Hugging Face's archive: a JSON header, then the data of each array.

use std::cmp::Reverse;
use std::io::{self, Write};

use hlox_ir::{Diagnostic, ElementType, Literal, Order, Shape};
use safetensors::{Dtype, SafeTensors};

use super::stored::{Stored, file_type};
use super::{Result, Role};

const TYPES: &[(Dtype, ElementType)] = &[
    (Dtype::BOOL, ElementType::Pred),
    (Dtype::I8, ElementType::S8),
    (Dtype::I16, ElementType::S16),
    (Dtype::I32, ElementType::S32),
    (Dtype::I64, ElementType::S64),
    (Dtype::U8, ElementType::U8),
    (Dtype::U16, ElementType::U16),
    (Dtype::U32, ElementType::U32),
    (Dtype::U64, ElementType::U64),
    (Dtype::F4, ElementType::F4E2M1Fn),
    (Dtype::F6_E2M3, ElementType::F6E2M3Fn),
    (Dtype::F6_E3M2, ElementType::F6E3M2Fn),
    (Dtype::F8_E4M3, ElementType::F8E4M3Fn),
    (Dtype::F8_E4M3FNUZ, ElementType::F8E4M3Fnuz),
    (Dtype::F8_E5M2, ElementType::F8E5M2),
    (Dtype::F8_E5M2FNUZ, ElementType::F8E5M2Fnuz),
    (Dtype::F8_E8M0, ElementType::F8E8M0Fnu),
    (Dtype::BF16, ElementType::Bf16),
    (Dtype::F16, ElementType::F16),
    (Dtype::F32, ElementType::F32),
    (Dtype::F64, ElementType::F64),
    (Dtype::C64, ElementType::C64),
];

fn written_type(element: ElementType) -> Option<Dtype> {
    let written = if element == ElementType::Bf16 { element } else { file_type(element) };
    TYPES.iter().find(|(_, ours)| *ours == written).map(|(theirs, _)| *theirs)
}

pub fn holds(element: ElementType) -> bool {
    written_type(element).is_some()
}

pub fn read(file: &[u8], role: Role, shapes: &[&Shape]) -> Result<Vec<Literal>> {
    each(file, role, shapes.len(), |number, name, stored, mut data| {
        stored.read(&mut data, name, shapes[number])
    })
}

/// Reads the array for each of `count` numbers, from its name, its header and its data.
pub fn each<T>(
    file: &[u8],
    role: Role,
    count: usize,
    read: impl Fn(usize, &str, Stored, &[u8]) -> Result<T>,
) -> Result<Vec<T>> {
    let archive = SafeTensors::deserialize(file).map_err(|error| {
        Diagnostic::invalid(format!("the .safetensors file is truncated or damaged: {error}"))
    })?;
    let mut tensors = archive.tensors();
    tensors.order_by(|(first, _), (second, _)| first.cmp(second));
    let names: Vec<&str> = tensors.iter().map(|(name, _)| name.as_str()).collect();
    let places = role.locate(&names, count)?;
    let member = |(number, place): (usize, usize)| {
        let (name, tensor) = &tensors[place];
        let Some((_, element)) = TYPES.iter().find(|(theirs, _)| *theirs == tensor.dtype()) else {
            let message = format!("{name}: the type {} is not supported", tensor.dtype());
            return Err(Diagnostic::unsupported(message));
        };
        let shape = Shape::new(*element, tensor.shape());
        let stored = Stored { shape, big_endian: false, column_major: false };
        match element.bits() {
            bits @ (4 | 6) => read(number, name, stored, &unpack(tensor.data(), bits as usize)),
            _ => read(number, name, stored, tensor.data()),
        }
    };
    places.into_iter().enumerate().map(member).collect()
}

/// A byte for each element of a stream of bits, which starts with the lowest of each byte.
fn unpack(packed: &[u8], bits: usize) -> Vec<u8> {
    let element = |start: usize| {
        let pair = [packed[start / 8], packed.get(start / 8 + 1).copied().unwrap_or(0)];
        (u16::from_le_bytes(pair) >> (start % 8)) as u8 & ((1 << bits) - 1)
    };
    (0..packed.len() * 8 / bits).map(|number| element(number * bits)).collect()
}

/// The crate writes only to a path, or to a copy of everything in memory, so this streams by hand.
pub fn write(role: Role, arrays: &[(&Shape, &[u8])], out: &mut impl Write) -> io::Result<()> {
    // With the widest types first, every array is aligned.
    let mut order: Vec<_> = arrays.iter().enumerate().collect();
    order.order_by_key(|(_, (shape, _))| Reverse(shape.element().bytes()));
    let (mut entries, mut end) = (Vec::new(), 0);
    for (number, (shape, bytes)) in &order {
        let dtype = written_type(shape.element()).ok_or(io::ErrorKind::Unsupported)?;
        let (name, dims, offsets) = (role.name(*number), shape.dims(), [end, end + bytes.len()]);
        let fields = format!(r#""dtype":"{dtype}","shape":{dims:?},"data_offsets":{offsets:?}"#);
        entries.push(format!(r#""{name}":{{{fields}}}"#));
        end += bytes.len();
    }
    let mut header = format!("{{{}}}", entries.join(",")).into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    order.iter().try_for_each(|(_, (_, bytes))| out.write_all(bytes))
}

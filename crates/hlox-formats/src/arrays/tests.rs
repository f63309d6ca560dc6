use std::fs;
use std::io::{self, Cursor, Write};

use hlox_ir::{ElementType, Literal, Shape};

use super::{Destination, Format, Role, read};

/// A .npy file with any header.
fn npy(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}}}\n");
    [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

/// A compressed .npz file.
fn npz(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// The bytes of each argument in a file, or the message.
fn load(file: &[u8], shapes: &[&Shape]) -> Result<Vec<Vec<u8>>, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("arrays.bin");
    fs::write(&path, file).unwrap();
    let arrays = read(&[path], Role::Arguments, shapes).map_err(|error| error.to_string())?;
    Ok(arrays.iter().map(|array| array.bytes().to_vec()).collect())
}

fn save(format: Format, arrays: &[Literal]) -> Vec<u8> {
    let views: Vec<_> = arrays.iter().map(|array| (array.shape(), array.bytes())).collect();
    let mut file = Cursor::new(Vec::new());
    format.write(Role::Arguments, &views, &mut file).unwrap();
    file.into_inner()
}

#[test]
fn every_type_survives_every_format() {
    for format in [Format::Npy, Format::Npz, Format::Safetensors] {
        for (&element, dims) in
            ElementType::ALL.iter().zip([&[][..], &[3], &[2, 0], &[2, 3]].iter().cycle())
        {
            let shape = Shape::new(element, dims);
            let array =
                Literal::from_bits(shape.clone(), (1..=shape.count() as u128).map(|n| n % 2));
            if format.check(&[&shape]).is_err() {
                assert_eq!((format, element), (Format::Safetensors, ElementType::C128));
                continue;
            }
            let file = save(format, std::slice::from_ref(&array));
            assert_eq!(load(&file, &[&shape]).unwrap(), [array.bytes()], "{format:?} {shape}");
        }
    }
}

#[test]
fn safetensors_have_types_of_their_own() {
    let file = |ty: &str, count: usize, data: &[u8]| {
        let fields =
            format!(r#""dtype":"{ty}","shape":[{count}],"data_offsets":[0,{}]"#, data.len());
        let header = format!(r#"{{"arg0":{{{fields}}}}}"#);
        [&(header.len() as u64).to_le_bytes()[..], header.as_bytes(), data].concat()
    };
    for (ty, element, data, elements) in [
        ("BF16", ElementType::Bf16, &[0x80, 0x3f][..], &[0x80, 0x3f][..]),
        // Earlier releases wrote this.
        ("U16", ElementType::Bf16, &[0x80, 0x3f], &[0x80, 0x3f]),
        ("F4", ElementType::F4E2M1Fn, &[0x21, 0xf3], &[1, 2, 3, 15]),
        ("F6_E2M3", ElementType::F6E2M3Fn, &[0x81, 0x30, 0xfc], &[1, 2, 3, 63]),
    ] {
        let shape = Shape::new(element, &[elements.len() / element.bytes()]);
        assert_eq!(load(&file(ty, shape.count(), data), &[&shape]).unwrap(), [elements], "{ty}");
    }
    let saved = save(Format::Safetensors, &[Literal::float(ElementType::Bf16, 1.0)]);
    assert!(String::from_utf8_lossy(&saved).contains(r#""dtype":"BF16""#));
}

#[test]
fn archives_keep_the_order_of_many_arrays() {
    let types = [ElementType::U8, ElementType::F64, ElementType::S16];
    let arrays: Vec<_> = (0..12).map(|n| Literal::integer(types[n % 3], n as i128)).collect();
    let shapes: Vec<_> = arrays.iter().map(Literal::shape).collect();
    let bytes: Vec<_> = arrays.iter().map(Literal::bytes).collect();
    for format in [Format::Npz, Format::Safetensors] {
        assert_eq!(load(&save(format, &arrays), &shapes).unwrap(), bytes);
    }
}

#[test]
fn other_orders_and_spellings_are_normalised() {
    let check = |file: Vec<u8>, element, dims: &[usize], expected: &[u8]| {
        assert_eq!(load(&file, &[&Shape::new(element, dims)]).unwrap(), [expected]);
    };
    let counting = [1, 2, 3, 4, 5, 6, 7, 8];
    let fortran = npy("'|u1'", "True", "(2L, 3L)", &counting[..6]);
    check(fortran, ElementType::U8, &[2, 3], &[1, 3, 5, 2, 4, 6]);
    check(npy("'>c8'", "False", "()", &counting), ElementType::C64, &[], &[4, 3, 2, 1, 8, 7, 6, 5]);
    check(npy("\"|b1\"", "False", "(3,)", &[0, 1, 255]), ElementType::Pred, &[3], &[0, 1, 1]);
    check(npy("'|V2'", "False", "(1,)", &[1, 2]), ElementType::Bf16, &[1], &[1, 2]);
    check(npy("'<f1'", "False", "(1,)", &[7]), ElementType::F8E5M2, &[1], &[7]);
}

#[test]
fn members_are_found_by_number() {
    let byte = Shape::scalar(ElementType::U8);
    let [one, two] = [1, 2].map(|value| npy("'|u1'", "False", "()", &[value]));
    let load = |members: &[(&str, &[u8])]| load(&npz(members), &[&byte, &byte]);
    let mixed = load(&[("arr_1.npy", &two), ("out0.npy", &two), ("arg0.npy", &one)]);
    assert_eq!(mixed.unwrap(), [[1], [2]]);
    for (second, cause) in [
        ("weights.npy", "arg1 is missing"),
        ("arg2.npy", "it holds arg2, but the program takes 2 arguments"),
        ("arr_0.npy", "both arg0 and arr_0"),
    ] {
        let message = load(&[("arg0.npy", &one), (second, &two)]).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn bad_files_are_refused_with_their_cause() {
    let pair = Shape::new(ElementType::F32, &[2]);
    for (file, cause) in [
        (Vec::new(), "empty"),
        (b"1.0, 2.0\n".to_vec(), "not a .npy"),
        (npy("'<f8'", "False", "(2,)", &[0; 16]), "arg0 is f64[2], but the program has f32[2]"),
        (npy("'<f4'", "False", "(1000000000000,)", &[]), "f32[1000000000000]"),
        (npy("'<f4'", "False", "(4294967296, 4294967296)", &[]), "too large"),
        (npy("'<f4'", "False", "(2,)", &[0; 7]), "7 of 8 bytes"),
        (npy("'<f4'", "False", "(2,)", &[0; 9]), "more data"),
        (npy("'<f4'", "False", "((((2,))))", &[]), "malformed"),
        (npy("'|O'", "False", "(2,)", &[]), "'|O' is not supported"),
        (npy("[('x', '<f4')]", "False", "(2,)", &[]), "structured"),
    ] {
        let message = load(&file, &[&pair]).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_truncated_file_or_a_flipped_bit_is_noticed() {
    let array = Literal::integer(ElementType::U32, 0x5555_5555);
    for format in [Format::Npy, Format::Npz, Format::Safetensors] {
        let file = save(format, std::slice::from_ref(&array));
        for length in 0..file.len() {
            assert!(load(&file[..length], &[array.shape()]).is_err(), "{format:?} at {length}");
        }
    }
    let mut file = save(Format::Npz, std::slice::from_ref(&array));
    let data = file.windows(4).position(|window| window == array.bytes()).unwrap();
    file[data] ^= 1;
    assert!(load(&file, &[array.shape()]).unwrap_err().contains("checksum"));
}

#[test]
fn a_failed_write_leaves_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.npz");
    let destination = Destination::new(&path).unwrap();
    assert!(!path.exists());
    destination.write(|out| out.write_all(b"old")).unwrap();
    let half = destination.write(|out| out.write_all(b"ne").and(Err(io::Error::other("full"))));
    assert!(half.unwrap_err().message.ends_with("out.npz: full"));
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    assert!(Destination::new(folder.path()).is_err());
    assert!(Destination::new(&folder.path().join("absent/out.npz")).is_err());
}

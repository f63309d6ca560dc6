//! Programs on small whole numbers, whose results are the same in any order.

use hlox_engine::{Array, Executable, Module, Settings, Stage};
use hlox_ir::{Literal, Shape};

const FUNCTIONS: &str = "
    add { a = T[] parameter(0)  b = T[] parameter(1)  c = T[] add(a, b) }
    max { a = T[] parameter(0)  b = T[] parameter(1)  c = T[] maximum(a, b) }
    last { a = T[] parameter(0)  ROOT b = T[] parameter(1) }";

/// A module that may use the functions above, with `T` for its element type.
pub fn module(element: &str, text: &str) -> Module {
    let text = format!("{FUNCTIONS}\n{text}").replace("T[", &format!("{element}["));
    Module::parse(&text).unwrap_or_else(|error| panic!("{error}"))
}

/// Small whole numbers, which sum exactly in any order. An `s64` is an index, and may be out of range.
pub fn arguments(module: &Module) -> Vec<Array> {
    let argument = |(number, shape): (usize, &Shape)| {
        let (least, count) = match shape.element() {
            hlox_ir::ElementType::S64 => (-2, 97),
            hlox_ir::ElementType::U8 => (126, 5),
            _ => (-2, 5),
        };
        let values = Vec::from_iter(
            (least..least + count).map(|value| Literal::integer(shape.element(), value).bits(0)),
        );
        let mixed =
            |at: usize| ((at + 7 * number).wrapping_mul(0x9e37_79b9) >> 7 ^ at >> 3) % values.len();
        Array::from_literal(&Literal::from_bits(
            shape.clone(),
            (0..shape.count()).map(|at| values[mixed(at)]),
        ))
        .unwrap()
    };
    module.parameters().iter().enumerate().map(argument).collect()
}

/// Holds the results to the interpreter's exactly, and the kernel IR to having some text.
pub fn check(settings: &Settings, module: &Module, expected_text: &str) -> Executable {
    let listings =
        [Stage::Tile, Stage::Kernel].map(|stage| module.emit(settings, stage).unwrap()).concat();
    assert!(
        listings.contains(expected_text),
        "no `{expected_text}` for\n{}\nin\n{listings}",
        module.graph()
    );
    let executable = module.compile(settings).unwrap();
    compare(settings, module, &executable);
    executable
}

/// Holds the results of an executable to the interpreter's exactly.
pub fn compare(settings: &Settings, module: &Module, executable: &Executable) {
    let arguments = arguments(module);
    let expected = module.interpret(Default::default(), settings, &arguments).unwrap();
    let found = executable
        .run(arguments, Default::default())
        .unwrap_or_else(|error| panic!("{error}\n{}", module.graph()));
    for (found, expected) in found.iter().zip(&expected) {
        let found = found.to_literal().unwrap();
        let differs = |&at: &usize| {
            found.bits(at) != expected.bits(at)
                && found.float_at(at).is_none_or(|x| Some(x) != expected.float_at(at))
        };
        assert_eq!((0..found.shape().count()).find(differs), None, "in\n{}", module.graph());
    }
}

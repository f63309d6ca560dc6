//! Whole programs on every value, and every pair of values, of the types that differ most from
//! what a CPU has. Each runs on each instruction set, with subnormals flushed.

use hlox_engine::{Array, Module, Settings};
use hlox_ir::{ElementType, Literal, Shape};

/// `x` and `y` hold every pair of values. `T` is the type, and `N` the number of its values.
const PROGRAM: &str = "
    add { a = T[] parameter(0) b = T[] parameter(1) ROOT c = T[] add(a, b) }
    min { a = T[] parameter(0) b = T[] parameter(1) ROOT c = T[] minimum(a, b) }
    max { a = T[] parameter(0) b = T[] parameter(1) ROOT c = T[] maximum(a, b) }
    greater {
      a = T[] parameter(0) b = T[] parameter(1)
      ROOT c = pred[] compare(a, b), direction=GT ORDER
    }
    ENTRY main {
      v = T[N] parameter(0)
      x = T[N,N] broadcast(v), dimensions={0}
      y = T[N,N] broadcast(v), dimensions={1}
      sum = T[N,N] add(x, y)
      negated = T[N,N] negate(y)
      difference = T[N,N] add(x, negated)
      twice = T[N,N] negate(negated)
      product = T[N,N] multiply(x, y)
      below = pred[N,N] compare(x, y), direction=LT
      flags = T[N,N] convert(below)
      numbers = f64[N,N] convert(flags)
      wide = f64[N] convert(v)
      count = T[N] iota(), iota_dimension=0
      sorted = T[N] sort(v), dimensions={0}, is_stable=true, to_apply=greater
      best = (T[2], s32[2]) topk(v), k=2, largest=false
      column = T[N,N,1] reshape(x)
      row = T[N,N,1] reshape(y)
      pairs = T[N,N,2] concatenate(column, row), dimensions={2}
      first = T[1] slice(v), slice={[1:2]}
      start = T[] reshape(first)
      least = T[N,N] reduce(pairs, start), dimensions={2}, to_apply=min
      most = T[N,N] reduce(pairs, start), dimensions={2}, to_apply=max
      total = T[] reduce(x, start), dimensions={0,1}, to_apply=add
      squares = T[N,N] dot(pairs, pairs), lhs_batch_dims={0,1}, rhs_batch_dims={0,1},
        lhs_contracting_dims={2}, rhs_contracting_dims={2}
      ROOT all = (T[N,N], T[N,N], T[N,N], T[N,N], f64[N,N], f64[N], T[N], T[N], (T[2], s32[2]),
        T[N,N], T[N,N], T[], T[N,N]) tuple(sum, difference, twice, product, numbers, wide, count, sorted, best,
        least, most, total, squares)
    }";

#[test]
fn compiled_programs_agree_with_the_interpreter() {
    let is_unusual = |ty: &ElementType| ty.is_sub_byte() || *ty == ElementType::F8E8M0Fnu;
    for ty in ElementType::ALL.iter().copied().filter(is_unusual) {
        // The scales at both ends, with NaN, and those around 1.
        let values: Vec<u128> = match ty {
            ElementType::F8E8M0Fnu => (0..4).chain(125..130).chain(252..256).collect(),
            _ => (0..1 << ty.bits()).collect(),
        };
        let text = PROGRAM
            .replace("T[", &format!("{ty}["))
            .replace(" ORDER", if ty.is_float() { ", type=TOTALORDER" } else { "" })
            .replace("[N", &format!("[{}", values.len()))
            .replace(",N", &format!(",{}", values.len()));
        check(&text, &Literal::from_bits(Shape::new(ty, &[values.len()]), values));
    }
}

#[test]
fn bytes_and_shorts_fill_their_vectors() {
    for ty in [ElementType::S8, ElementType::U8, ElementType::S16, ElementType::U16] {
        let binary = ["add", "subtract", "multiply", "minimum", "maximum", "and", "or", "xor"]
            .map(|op| format!("{op}(x, y)"));
        let shifts = ["left", "right-logical", "right-arithmetic"]
            .map(|op| format!("shift-{op}(y, threes)"));
        let others =
            ["not(y)", "negate(y)", "select(flags, x, y)", "T[256,256] convert(flags)", "abs(y)"];
        let others = others
            .into_iter()
            .take(if ty.name().starts_with('s') { 5 } else { 4 })
            .map(String::from);
        let tests = ["EQ", "NE", "LT", "LE", "GT", "GE"]
            .map(|how| format!("compare(x, y), direction={how}  z = select(r, x, threes)"));
        // For 16 bits, each byte of an element takes every value.
        let values = Literal::from_bits(
            Shape::new(ty, &[256]),
            (0..256).map(|at| at << 8 | (at * 37) & 255),
        );
        for op in binary.into_iter().chain(shifts).chain(others).chain(tests) {
            let text = format!(
                "ENTRY e {{ v = T[256] parameter(0)  x = T[256,256] broadcast(v), dimensions={{0}}
                   y = T[256,256] broadcast(v), dimensions={{1}}  three = T[] constant(3)
                   threes = T[256,256] broadcast(three), dimensions={{}}  d = xor(x, y)
                   flags = pred[256,256] convert(d)  r = {op} }}"
            );
            let text = text.replace("T[", &format!("{ty}["));
            check(&text, &values);
            let settings = Settings { isa: Some(hlox_engine::Isa::Avx2), ..Settings::default() };
            let listing =
                Module::parse(&text).unwrap().emit(&settings, hlox_engine::Stage::Tile).unwrap();
            assert!(listing.contains("u32 = copy"), "{listing}");
        }
    }
}

#[test]
fn bitcasts_pack_and_unpack() {
    let bytes = Literal::from_bits(Shape::new(ElementType::U8, &[256]), 0..256);
    for ty in ElementType::ALL.iter().filter(|ty| matches!(ty.bits(), 1 | 2 | 4)) {
        let (each, word) = (8 / ty.bits(), 32 / ty.bits());
        let text = format!(
            "ENTRY main {{
               bytes = u8[256] parameter(0)
               pieces = {ty}[256,{each}] bitcast-convert(bytes)
               rows = {ty}[64,{word}] reshape(pieces)
               words = s32[64] bitcast-convert(rows)
               ROOT all = ({ty}[256,{each}], s32[64]) tuple(pieces, words)
             }}"
        );
        assert_eq!(check(&text, &bytes)[1].bytes(), bytes.bytes(), "{ty}");
    }
}

/// The results, which must be the same bytes from the interpreter and from each instruction set.
fn check(text: &str, argument: &Literal) -> Vec<Literal> {
    let module = Module::parse(text).unwrap_or_else(|error| panic!("{error}"));
    let source = hlox_formats::hlo::parse(text).unwrap();
    let expected = hlox_interp::evaluate(&source, std::slice::from_ref(argument)).unwrap();
    for settings in crate::on_each_isa(Settings::default()) {
        let (isa, arguments) = (settings.isa, vec![Array::from_literal(argument).unwrap()]);
        let results = module.compile(&settings).unwrap().run(arguments, Default::default());
        for (number, (actual, expected)) in results.unwrap().iter().zip(&expected).enumerate() {
            let (ty, shape) = (argument.shape().element(), expected.shape());
            // Only an `f64` has several NaNs.
            if shape.element() == ElementType::F64 {
                let exact = hlox_ir::compare::Tolerance { relative: 0.0, absolute: 0.0 };
                let outcome =
                    hlox_ir::compare::within(exact, &actual.to_literal().unwrap(), expected);
                assert_eq!(outcome, Ok(()), "{ty}: result {number} on {isa:?}");
            } else {
                assert_eq!(
                    actual.as_bytes(),
                    expected.bytes(),
                    "{ty}: result {number}, {shape}, on {isa:?}"
                );
            }
        }
    }
    expected
}

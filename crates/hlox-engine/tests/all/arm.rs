//! The inner loops that aarch64 gets, by static count. `tools/test-aarch64` runs these.
#![cfg(target_arch = "aarch64")]

use hlox_engine::{Module, Settings, Stage};

/// The instructions of the loop with most of a kind, among those that have no loop inside.
fn inner_loop(ops: &str, mnemonic: &str) -> Vec<String> {
    let module = Module::parse(&format!("ENTRY e {{ {ops} }}")).unwrap();
    let listing = module.emit(&Settings::default(), Stage::Asm).unwrap();
    let lines = Vec::from_iter(listing.lines().filter_map(|line| Some(line.split_once(":  ")?.1)));
    let start = |end: usize| {
        let distance = usize::from_str_radix(lines[end].split_once("$-0x")?.1, 16).ok()?;
        Some(end - distance / 4)
    };
    let loops = (0..lines.len()).filter_map(|end| Some(start(end)?..end + 1));
    let inner = loops.filter(|own| own.clone().filter_map(start).count() == 1);
    let found = inner.map(|own| &lines[own]).max_by_key(|own| count(own, mnemonic));
    found.expect(&listing).iter().map(|&line| line.into()).collect()
}

fn count(lines: &[impl AsRef<str>], part: &str) -> usize {
    lines.iter().filter(|line| line.as_ref().contains(part)).count()
}

fn dot(ty: &str, sum: &str, [rows, depth, columns]: [usize; 3]) -> String {
    format!(
        "x = {ty}[{rows},{depth}] parameter(0)  w = {ty}[{depth},{columns}] parameter(1)
        y = {sum}[{rows},{columns}] dot(x, w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}"
    )
}

#[test]
fn a_matmul_spills_nothing_and_is_mostly_fmas() {
    for sizes in [[256, 256, 256], [512, 768, 2304], [1024, 1024, 1024]] {
        let lines = inner_loop(&dot("f32", "f32", sizes), "fmla");
        assert_eq!(count(&lines, "[sp"), 0, "{lines:#?}");
        assert!(10 * count(&lines, "fmla") >= 7 * lines.len(), "{lines:#?}");
    }
}

#[test]
fn a_fused_loop_spills_nothing() {
    let ops =
        "x = f32[65536] parameter(0)  y = multiply(x, tanh(add(x, multiply(x, exponential(x)))))";
    let lines = inner_loop(ops, "fmla");
    // Its two polynomials have more constants than there are registers, so some are read in the loop.
    let stores = Vec::from_iter(lines.iter().filter(|line| line.starts_with("st")));
    assert!(count(&lines, "fmla") > 0 && count(&stores, "[sp") == 0, "{lines:#?}");
}

#[test]
fn an_exponential_stays_in_registers_and_clamps_without_selects() {
    let lines = inner_loop("x = f32[65536] parameter(0)  y = exponential(x)", "fmla");
    assert!(count(&lines, "fmax") > 0, "{lines:#?}");
    assert_eq!(count(&lines, "[sp") + count(&lines, "bsl"), 0, "{lines:#?}");
}

#[test]
fn bytes_are_multiplied_in_fours_where_the_cpu_can() {
    let lines = inner_loop(&dot("s8", "s32", [256; 3]), "sdot");
    let has_it = std::arch::is_aarch64_feature_detected!("dotprod");
    assert_eq!(count(&lines, "sdot") > 0, has_it, "{lines:#?}");
}

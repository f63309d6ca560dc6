//! Picks the CPU's vector instructions for a routine.

/// As `fearless_simd::dispatch!`, but with no copy for SSE4.2. Each copy of the routines takes
/// seconds to compile, and the few CPUs without AVX2 have vectors as wide in SSE2.
#[macro_export]
macro_rules! dispatch {
    ($simd:ident => $work:expr) => {{
        let level = fearless_simd::Level::new();
        #[cfg(target_arch = "x86_64")]
        let outcome = match (level.as_avx512(), level.as_avx2()) {
            (Some($simd), _) => fearless_simd::Simd::vectorize($simd, #[inline(always)] || $work),
            (_, Some($simd)) => fearless_simd::Simd::vectorize($simd, #[inline(always)] || $work),
            _ => {
                let $simd = level.as_sse2().expect("x86-64 has SSE2");
                fearless_simd::Simd::vectorize($simd, #[inline(always)] || $work)
            }
        };
        #[cfg(not(target_arch = "x86_64"))]
        let outcome = fearless_simd::dispatch!(level, $simd => $work);
        outcome
    }};
}

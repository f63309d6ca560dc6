//! Checks and times the candidates for one kernel, one at a time.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hlox_ir::compare::{Tolerance, within};
use hlox_ir::{Computation, Diagnostic, Literal, Order, Shape};
use hlox_runtime::{Buffer, Run, Subnormals, ThreadPool};

use crate::Compiled;

type Result<T> = std::result::Result<T, Diagnostic>;

/// The fastest candidates go on to take turns with the heuristics' own, for some rounds.
const FINALISTS: usize = 3;
const ROUNDS: usize = 9;

/// The share of the time that a winner must stay under. A smaller gain may be noise.
const MARGIN: f64 = 0.96;

/// The number of different values in an argument.
const PERIOD: usize = 1021;

/// A kernel's entry, with made-up arguments.
pub struct Trial<'a> {
    entry: &'a Computation,
    pool: &'a ThreadPool,
    subnormals: Subnormals,
    arguments: Vec<Arc<Buffer>>,
}

impl<'a> Trial<'a> {
    /// A candidate runs again and again for at least this long.
    pub const LEAST_MICROSECONDS: u64 = 2000;

    /// Candidates will run on this pool, in this mode.
    pub fn new(
        entry: &'a Computation,
        pool: &'a ThreadPool,
        subnormals: Subnormals,
    ) -> Result<Self> {
        let arguments =
            entry.parameter_shapes().enumerate().map(|(n, shape)| made_up(shape, n).map(Arc::new));
        Ok(Self { entry, pool, subnormals, arguments: arguments.collect::<Result<_>>()? })
    }

    /// The number of the best candidate. The first is the heuristics' own, and tells what is right.
    pub fn fastest(&self, candidates: &[Compiled], advance: impl Fn()) -> Result<usize> {
        let (expected, mut times) = (self.results(&candidates[0])?, Vec::new());
        advance();
        for (number, candidate) in candidates.iter().enumerate().skip(1) {
            if agree(&self.results(candidate)?, &expected) {
                times.push((self.time(candidate)?, number));
            } else {
                writeln!(io::stderr(), "hlox: tuning drops a candidate whose results differ").ok();
            }
            advance();
        }
        times.order();
        let finalists = [0].into_iter().chain(times.iter().take(FINALISTS).map(|entry| entry.1));
        let mut rounds: Vec<_> = finalists.map(|number| (number, Vec::new())).collect();
        for _ in 0..ROUNDS {
            for (number, times) in &mut rounds {
                times.push(self.time(&candidates[*number])?);
            }
        }
        let score = |(number, mut times): (usize, Vec<Duration>)| {
            times.order();
            (times[ROUNDS / 2].mul_f64(if number == 0 { MARGIN } else { 1.0 }), number)
        };
        Ok(rounds.into_iter().map(score).min().map_or(0, |best| best.1))
    }

    fn run(&self, candidate: &Compiled) -> Result<Vec<Arc<Buffer>>> {
        candidate.run(self.pool, self.subnormals, self.arguments.clone(), Run::default())
    }

    fn results(&self, candidate: &Compiled) -> Result<Vec<Literal>> {
        let literal =
            |(shape, buffer): (&Shape, Arc<Buffer>)| Literal::new(shape.clone(), buffer.to_vec());
        Ok(self.entry.result_shapes().zip(self.run(candidate)?).map(literal).collect())
    }

    /// The best of some runs.
    fn time(&self, candidate: &Compiled) -> Result<Duration> {
        let (first, mut best, mut runs) = (Instant::now(), Duration::MAX, 0);
        while runs < 2 || first.elapsed() < Duration::from_micros(Self::LEAST_MICROSECONDS) {
            let start = Instant::now();
            self.run(candidate)?;
            (best, runs) = (best.min(start.elapsed()), runs + 1);
        }
        Ok(best)
    }
}

/// Positive values, so that sums do not cancel and their order hardly shows.
fn made_up(shape: &Shape, seed: usize) -> Result<Buffer> {
    let element = shape.element();
    let value = |at: usize| match (at * at + 37 * seed + 11 * at) % PERIOD {
        draw if element.real().is_float() => {
            Literal::float(element, (PERIOD + draw) as f64 / 65536.0)
        }
        draw => {
            Literal::integer(element, draw as i128 % if element.is_integer() { 128 } else { 2 })
        }
    };
    let pattern: Vec<u8> = (0..PERIOD).flat_map(|at| value(at).bytes().to_vec()).collect();
    let mut buffer = Buffer::new(shape.bytes())?;
    buffer.chunks_mut(pattern.len()).for_each(|part| part.copy_from_slice(&pattern[..part.len()]));
    Ok(buffer)
}

fn agree(results: &[Literal], expected: &[Literal]) -> bool {
    let is_close = |(result, expected): (&Literal, &Literal)| {
        within(Tolerance::of(expected.shape().element()), result, expected).is_ok()
    };
    results.iter().zip(expected).all(is_close)
}

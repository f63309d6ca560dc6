//! Finds the columns that a causal or a window mask rules out, however it is spelled.
//!
//! A rectangle of scores may be skipped if it adds nothing to any reduction or dot. Take
//! `p = exp(select(row >= column, s, -1e30) - max)` above the diagonal. The test is false there, so
//! `p` is 0 if `max` is not huge too, and `dot(p, v)` gains nothing if `v` is finite.
//!
//! Those are *assumptions*, which each run tests. A block for which one fails takes all its columns.

use std::ops::Range;

use hlox_ir::{BinaryOp, Direction, ElementType, Module, Monoid, Op};

use super::intervals::Interval;
use super::recipe::{Recipe, Step};

/// The bounds that may be assumed. The loosest that proves anything is taken: a mask that adds
/// -1e9 needs the last.
const LIMITS: [f64; 3] = [1e12, 1e6, 1e3];

/// The margin on a dot's bounds, for its rounding.
const MARGIN: f64 = 1.1;

/// What all elements of a small step are assumed to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Assumption {
    /// No further from zero than the limit.
    Bounded,
    Positive,
    /// The numbers of their rows or columns. JAX passes such positions as arguments.
    Counting,
}

/// The columns that each block needs.
pub struct Visible {
    pub columns: Vec<Range<usize>>,
    pub limit: f64,
    pub assumptions: Vec<(usize, Assumption)>,
}

/// For the whole blocks of so many rows, unless nothing is ruled out.
pub fn visible(module: &Module, recipe: &Recipe, height: usize) -> Option<Visible> {
    let (blocks, width) = (recipe.row.size / height, recipe.column.size);
    let rows = |block: usize| block * height..(block + 1) * height;
    recipe.steps.iter().find(|step| matches!(step.op, Op::Compare(_)))?;
    LIMITS.into_iter().find_map(|limit| {
        let mut prover = Prover { module, recipe, limit, assumptions: Vec::new(), used: 0 };
        let mut skips = |block, columns| prover.skips(rows(block), columns);
        (skips(0, width - 1..width) || skips(blocks - 1, 0..1)).then_some(())?;
        let of_block = |block: usize| {
            let end = first(1..width, |end| skips(block, end..width));
            first(1..end, |start| !skips(block, 0..start)) - 1..end
        };
        let columns = (0..blocks).map(of_block).collect();
        let Prover { assumptions, used, .. } = prover;
        let needed = assumptions.into_iter().enumerate().filter(|(bit, _)| used >> bit & 1 == 1);
        Some(Visible { columns, limit, assumptions: needed.map(|(_, own)| own).collect() })
    })
}

/// By bisection, a number from which on a test holds, or else the end.
fn first(
    Range { mut start, mut end }: Range<usize>,
    mut holds: impl FnMut(usize) -> bool,
) -> usize {
    while start < end {
        let middle = start.midpoint(end);
        if holds(middle) { end = middle } else { start = middle + 1 }
    }
    end
}

/// Bounds, and a bit for each assumption that they rest on.
type Known = (Interval, u64);

struct Prover<'a> {
    module: &'a Module,
    recipe: &'a Recipe,
    limit: f64,
    assumptions: Vec<(usize, Assumption)>,
    /// The bits of those that some proof needed.
    used: u64,
}

impl Prover<'_> {
    fn skips(&mut self, rows: Range<usize>, columns: Range<usize>) -> bool {
        let needs = self.needs(&rows, &columns);
        needs.map(|needs| self.used |= needs).is_some()
    }

    /// The assumptions under which a rectangle may be skipped, if there are any.
    fn needs(&mut self, rows: &Range<usize>, columns: &Range<usize>) -> Option<u64> {
        let (mut all, mut needs) = (Vec::<Option<Known>>::new(), 0);
        for (number, step) in self.recipe.steps.iter().enumerate() {
            let range = if step.extents.rows { rows } else { columns };
            let known = self
                .bounds(number, &all, range)
                .filter(|&(_, needs)| self.is_plausible(step, needs));
            let known =
                known.and_then(|(bounds, needs)| Some((bounds.within(step.element)?, needs)));
            all.push(known.or_else(|| match step.element {
                ElementType::Pred => Some((Interval::BOOLEAN, 0)),
                _ if step.extents.is_large() || !step.element.is_float() => None,
                _ => Some((
                    Interval::around_zero(self.limit),
                    self.assume(number, Assumption::Bounded)?,
                )),
            }));
            let operand = |number: usize| all[step.operands[number]];
            let (is_neutral, own) = match step.op {
                Op::Reduce { reducer, .. } => {
                    match (self.module[reducer].as_monoid()?, operand(0)?) {
                        (Monoid(BinaryOp::Add | BinaryOp::Or), (terms, own)) => {
                            (terms == Interval::ZERO, own)
                        }
                        (Monoid(BinaryOp::Maximum), (terms, own)) if step.element.is_float() => {
                            (terms.high <= -self.limit, own | all[number]?.1)
                        }
                        _ => return None,
                    }
                }
                Op::Dot(_) if !step.extents.is_large() => {
                    let (scores, other) = (operand(0)?, operand(1)?);
                    (scores.0 == Interval::ZERO && other.0.size().is_finite(), scores.1 | other.1)
                }
                _ => continue,
            };
            needs |= is_neutral.then_some(own)?;
        }
        Some(needs)
    }

    /// Whether inputs that are assumed to count are used as positions are: those of the rows are
    /// ordered against those of the columns. Flags and the numbers of segments would fail the test.
    fn is_plausible(&self, step: &Step, needs: u64) -> bool {
        let counts = |&(bit, own): &(usize, &(usize, Assumption))| {
            own.1 == Assumption::Counting && needs >> bit & 1 == 1
        };
        let counting =
            self.assumptions.iter().take(u64::BITS as usize).enumerate().filter(counts).count();
        match step.op {
            Op::Compare(how) if counting > 0 => {
                counting > 1 && !matches!(how.direction, Direction::Eq | Direction::Ne)
            }
            _ => counting != 1 || step.element.is_integer(),
        }
    }

    fn bounds(
        &mut self,
        number: usize,
        all: &[Option<Known>],
        range: &Range<usize>,
    ) -> Option<Known> {
        let step = &self.recipe.steps[number];
        let positions = Interval { low: range.start as f64, high: (range.end - 1) as f64 };
        let operand = |number: usize| all[step.operands[number]];
        let steps = &self.recipe.steps;
        match &step.op {
            Op::Constant(own) => {
                let value = own.float_at(0).or_else(|| Some(own.integer_at(0)? as f64))?;
                return Some((Interval::point(value), 0));
            }
            Op::Iota { .. } => return Some((positions, 0)),
            Op::Parameter { .. } if step.element.is_integer() && step.extents.is_line() => {
                return Some((positions, self.assume(number, Assumption::Counting)?));
            }
            Op::Binary(BinaryOp::And) if step.element == ElementType::Pred => {
                let falsehoods =
                    [operand(0)?, operand(1)?].into_iter().filter(|own| own.0 == Interval::ZERO);
                if let Some(plainest) = falsehoods.min_by_key(|own| own.1.count_ones()) {
                    return Some(plainest);
                }
            }
            Op::Broadcast { .. } => return operand(0),
            Op::Select => match operand(0)? {
                (test, needs) if test != Interval::BOOLEAN => {
                    return operand(if test == Interval::ZERO { 2 } else { 1 })
                        .map(|own| (own.0, own.1 | needs));
                }
                _ => {}
            },
            Op::Dot(_) if step.extents.is_large() => {
                let (x, y, depth) =
                    (operand(0)?, operand(1)?, steps[step.operands[0]].extents.features?);
                let sum = Interval::around_zero(MARGIN * depth as f64 * x.0.size() * y.0.size());
                return sum
                    .within(step.element.accumulator())
                    .filter(|sum| sum.size().is_finite())
                    .map(|sum| (sum, x.1 | y.1));
            }
            Op::Binary(BinaryOp::Divide)
                if step.element.is_float() && operand(0)?.0 == Interval::ZERO =>
            {
                let divisor = &steps[step.operands[1]];
                let source =
                    divisor.operands.first().filter(|&&own| !steps[own].extents.is_large());
                if let (Op::Broadcast { .. }, Some(&source)) = (&divisor.op, source) {
                    return Some((
                        Interval::ZERO,
                        operand(0)?.1 | self.assume(source, Assumption::Positive)?,
                    ));
                }
            }
            _ => {}
        }
        let known = step.operands.iter().map(|&own| all[own]).collect::<Option<Vec<_>>>()?;
        let (operands, needs): (Vec<_>, Vec<_>) = known.into_iter().unzip();
        let bounds = Interval::of(&step.op, steps[*step.operands.last()?].element, &operands)?;
        Some((bounds, needs.into_iter().fold(0, |all, own| all | own)))
    }

    /// The bit of an assumption. Only of an input can it be tested on the columns that are skipped.
    fn assume(&mut self, number: usize, assumption: Assumption) -> Option<u64> {
        let step = &self.recipe.steps[number];
        (!step.extents.columns || matches!(step.op, Op::Parameter { .. })).then_some(())?;
        let own = (number, assumption);
        let bit = self.assumptions.iter().position(|&other| other == own).unwrap_or_else(|| {
            self.assumptions.push(own);
            self.assumptions.len() - 1
        });
        1u64.checked_shl(bit as u32)
    }
}

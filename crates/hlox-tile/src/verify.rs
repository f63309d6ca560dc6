//! Checks a tile program:
//!
//! - each lane of each partitioned view is inside its buffer, on every trip of every loop;
//! - each view's access is true to its strides, and each copy has a source;
//! - no negative number is divided.
//!
//! It trusts only the loops, the masks and the clamps, and not the ranges that the body records.

use hlox_ir::Diagnostic;

use crate::body::{Buffer, Op, OpId};
use crate::bounds::{Interval, prove};
use crate::program::{Access, Mask, Nest, PartitionedView, Program, Step, Tile};

type Result = std::result::Result<(), String>;

/// A failure is a bug in a schedule.
pub fn verify(program: &Program) -> std::result::Result<(), Diagnostic> {
    for section in &program.sections {
        for stage in &section.stages {
            for nest in &stage.nests {
                let outer = section.blocks.iter().chain(&stage.passes);
                let mut origins = Vec::from_iter(outer.map(|&extent| (0, extent as i128 - 1)));
                origins.resize(nest.body.axes.len(), (0, 0));
                Verifier { program, nest }.steps(&nest.steps, &origins).map_err(|fault| {
                    Diagnostic::internal(format!("in the tile program `{}`, {fault}", program.name))
                })?;
            }
        }
    }
    Ok(())
}

struct Verifier<'a> {
    program: &'a Program,
    nest: &'a Nest,
}

impl Verifier<'_> {
    /// `origins` says where the tiles may start along each axis.
    fn steps(&self, steps: &[Step], origins: &[Interval]) -> Result {
        for step in steps {
            if let Some((tile, ops)) = step.work(&self.nest.body) {
                self.tile(tile, &ops, origins)?;
            }
            match step {
                Step::Tiles(tiles, inner) => {
                    let (mut origins, last) =
                        (origins.to_vec(), tiles.start + (tiles.count - 1) * tiles.width);
                    let threads = self.nest.partition.threads_along(tiles.axis);
                    let spread =
                        threads.map_or(1, |own| tiles.mask.map_or(own.width, |mask| mask.0));
                    origins[tiles.axis] = (tiles.start as i128, (last + spread - 1) as i128);
                    self.steps(inner, &origins)?;
                }
                Step::Reduce(_, inner) => self.steps(inner, origins)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn tile(&self, tile: &Tile, ops: &[OpId], origins: &[Interval]) -> Result {
        let body = &self.nest.body;
        let copies = ops.iter().filter(|&&op| matches!(body[op].op, Op::Copy(_)));
        if !copies.eq(tile.sources.iter().map(|(op, _)| op)) {
            return Err("the sources of a tile are not those of its copies".into());
        }
        let mut widths = self.nest.partition.widths.iter();
        if body.guard.is_some_and(|guard| widths.any(|&(axis, _)| body[guard].axes.contains(axis)))
        {
            return Err("a guard varies within a tile".into());
        }
        for &op in ops {
            if let Op::Quotient(dividend, ..) = &body[op].op {
                prove(body, &self.reach(tile, tile.mask, origins), dividend, (0, i64::MAX.into()))
                    .map_err(|(low, _)| format!("%{} may divide {low}", op.index()))?;
            }
        }
        tile.sources
            .iter()
            .chain(&tile.destinations)
            .try_for_each(|(_, view)| self.view(tile, view, origins))
    }

    /// The positions along each axis that the lanes under a mask have.
    fn reach(&self, tile: &Tile, mask: Option<Mask>, origins: &[Interval]) -> Vec<Interval> {
        let (partition, lanes, mut reach) =
            (&self.nest.partition, self.program.lanes, origins.to_vec());
        for (&(axis, _), count) in partition.widths.iter().zip(tile.counts) {
            let points = match partition.lane_axis == Some(axis) {
                true => (count - 1) * lanes + mask.map_or(lanes, |mask| mask.0),
                false => count,
            };
            reach[axis].1 += points as i128 - 1;
        }
        reach
    }

    fn view(
        &self,
        tile: &Tile,
        PartitionedView { view, access, mask }: &PartitionedView,
        origins: &[Interval],
    ) -> Result {
        let (Program { buffer_bytes, scratch, .. }, body) = (self.program, &self.nest.body);
        let claimed = match *access {
            Access::Uniform => Some(0),
            Access::Contiguous => Some(1),
            Access::Shuffled(stride) | Access::Transposed(stride) | Access::Strided(stride) => {
                Some(stride)
            }
            Access::Interleaved { stride, .. } => Some(stride),
            Access::Indexed => None,
        };
        if claimed != self.nest.partition.stride(body, view) {
            return Err(format!("a view of {:?} is not {access:?}", view.buffer));
        }
        let bytes = match view.buffer {
            Buffer::Slot(number) => buffer_bytes.get(number).copied(),
            Buffer::Scratch(start) => {
                scratch.iter().rfind(|array| array.start == start).map(|array| array.len())
            }
        };
        let count = bytes.unwrap_or(0) / view.element.bytes();
        prove(body, &self.reach(tile, *mask, origins), &view.offset, (0, count as i128 - 1))
            .map_err(|(low, high)| {
                format!(
                    "a view may reach the elements {low} to {high} of {:?}, which has {count}",
                    view.buffer
                )
            })
    }
}

#[cfg(test)]
mod tests {
    use hlox_ir::{FusionKind, Target};

    use super::*;

    /// The verdict on the program of some ops on `x`, once `plant` has changed its last tile.
    fn verdict(ops: &str, plant: fn(&mut Tile)) -> String {
        let text = format!("ENTRY e {{ x = f32[7,5] parameter(0) i = s32[9] parameter(1) {ops} }}");
        let (module, target) = (hlox_formats::hlo::parse(&text).unwrap(), Target::cpu(64, 32));
        let program =
            crate::build(&module, module.entry_id(), FusionKind::Loop, &target, Default::default());
        let mut program = program.unwrap();
        let mut step = program.sections[0].stages[0].nests[0].steps.last_mut();
        while let Some(Step::Tiles(_, inner)) = step {
            step = inner.last_mut();
        }
        let Some(Step::Store(tile)) = step else { panic!("a nest ends with its stores") };
        plant(tile);
        verify(&program).map_or_else(|error| error.to_string(), |()| "valid".into())
    }

    const NEGATE: &str = "y = negate(x)";
    const DIVIDES: &str = "r = f32[5,7] reshape(x) t = f32[7,5] transpose(r), dimensions={1,0}
        f = f32[35] reshape(t) y = f32[33] slice(f), slice={[2:35]}";
    const GATHERS: &str = "y = f32[9,5] gather(x, i), offset_dims={1}, collapsed_slice_dims={0},
        start_index_map={0}, index_vector_dim=1, slice_sizes={1,5}";

    #[test]
    fn a_view_past_either_end_of_its_buffer_is_caught() {
        for ops in [NEGATE, DIVIDES, GATHERS] {
            assert_eq!(verdict(ops, |_| {}), "valid");
            let beyond =
                verdict(ops, |tile| tile.sources.last_mut().unwrap().1.view.offset.constant += 1);
            assert!(beyond.ends_with("to 35 of Slot(0), which has 35"), "{beyond}");
            let before = verdict(ops, |tile| tile.destinations[0].1.view.offset.constant -= 33);
            assert!(before.contains("the elements -"), "{before}");
        }
    }

    #[test]
    fn transposes_of_a_large_model_are_proved() {
        let heads =
            "x = f32[12,8,5,2048,128] parameter(0)  t = transpose(x), dimensions={0,3,1,2,4}
            r = f32[40960,24,128] reshape(t)  y = negate(r)";
        let rows = "x = f32[12,2048,16,192] parameter(0)  t = transpose(x), dimensions={0,2,1,3}
            r = f32[4608,16384] reshape(t)  y = negate(r)";
        for ops in [heads, rows] {
            let module = hlox_formats::hlo::parse(&format!("ENTRY e {{ {ops} }}")).unwrap();
            let target = Target::cpu(32, 16);
            let program = crate::build(
                &module,
                module.entry_id(),
                FusionKind::Loop,
                &target,
                Default::default(),
            );
            verify(&program.unwrap()).unwrap();
        }
    }

    #[test]
    fn a_lost_mask_a_wrong_access_and_a_lost_source_are_caught() {
        let unmasked = verdict(NEGATE, |tile| tile.destinations[0].1.mask = None);
        assert!(unmasked.ends_with("32 to 47 of Slot(2), which has 35"), "{unmasked}");
        assert!(
            verdict(NEGATE, |tile| tile.sources[0].1.access = Access::Uniform)
                .ends_with("is not Uniform")
        );
        assert!(verdict(NEGATE, |tile| tile.sources.clear()).contains("sources of a tile"));
    }
}

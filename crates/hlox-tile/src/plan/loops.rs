//! The plan for one loop fusion: blocks of its leading axes, and in each block a nest per piece.

use super::survey::Survey;
use super::{Plan, block_width, once};
use crate::body::Role;
use crate::domain::{Cover, combinations};
use crate::walk::{Fusion, Walk};

/// The points in a block: enough to hide its set-up, and few enough that its pieces meet in cache.
const BLOCK_POINTS: usize = 8192;

impl Plan<'_> {
    pub(super) fn loops(&mut self, fusion: &Fusion, survey: Survey) {
        let has_blocks = self.partitioner.is_hot;
        if !has_blocks && !fusion.has_pieces() {
            let nest = self.partitioner.tile(survey.body);
            return self.add_section(&[], vec![once(vec![nest])]);
        }
        let blocked = if has_blocks { self.blocked_axes(&survey) } else { Vec::new() };
        let inner = combinations(&survey.pieces[blocked.len()..]);
        for outer in combinations(&blocked) {
            let nest = |inner: &Vec<Cover>| {
                let mut walk = Walk::new(fusion, survey.domain.open(&[&outer[..], inner].concat()));
                walk.store_results();
                self.partitioner.tile(walk.body)
            };
            let nests = inner.iter().map(nest).collect();
            self.add_section(&outer, vec![once(nests)]);
        }
    }

    /// The covers of the leading axes that workers share out. No block is narrower than a tile.
    fn blocked_axes(&self, survey: &Survey) -> Vec<Vec<Cover>> {
        let axes = &survey.domain.axes;
        let rank = axes.iter().take_while(|axis| axis.role == Role::Parallel).count();
        let partition = self.partitioner.choose(&survey.body);
        let mut points: usize = axes[rank..].iter().map(|axis| axis.extent).product();
        let (mut blocked, block_points) = (Vec::new(), self.partitioner.tiling.block(BLOCK_POINTS));
        for axis in (0..rank).rev() {
            let granule = partition.width(axis);
            // The outer axes of a tile are in the block however narrow it is.
            let outer: usize = (0..axis).map(|outer| partition.width(outer)).product();
            let wanted = if blocked.is_empty() { block_points / points / outer } else { 1 };
            points *= axes[axis].extent;
            if wanted < axes[axis].extent {
                let in_blocks =
                    |piece: &Cover| piece.in_blocks_of(block_width(piece.width, wanted, granule));
                blocked.push(survey.pieces[axis].iter().flat_map(in_blocks).collect());
            }
        }
        blocked.reverse();
        blocked
    }
}

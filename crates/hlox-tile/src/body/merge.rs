//! Joins neighbouring loops that walk memory as one would.

use super::{Body, Op, OpId, Role};
use crate::index::Index;

impl Body {
    /// Folds each axis into the next wherever every index takes the two as one longer axis. The
    /// folded axis is left with an extent of 1. No op may be added afterwards.
    pub fn merge_axes(&mut self) {
        let live = self.live();
        for outer in 0..self.axes.len().saturating_sub(1) {
            let (inner, role) = (outer + 1, self.axes[outer].role);
            let extent = self.axes[inner].extent as i64;
            let joins = |index: &Index| {
                index.coefficient(OpId::of_axis(outer))
                    == extent * index.coefficient(OpId::of_axis(inner))
            };
            if role == self.axes[inner].role
                && !matches!(role, Role::Worker | Role::Pass)
                && live.iter().filter_map(|&op| self[op].op.index()).all(joins)
                && self.stores.iter().all(|(view, _)| joins(&view.offset))
            {
                self.axes[inner].extent *= std::mem::replace(&mut self.axes[outer].extent, 1);
                self.drop_terms(OpId::of_axis(outer));
            }
        }
    }

    fn drop_terms(&mut self, axis: OpId) {
        let read = self.ops.iter_mut().filter_map(|def| match &mut def.op {
            Op::Quotient(index, ..) | Op::Clamp(index, _) | Op::Number(_, index) => Some(index),
            Op::Copy(view) => Some(&mut view.offset),
            _ => None,
        });
        let others = self.stores.iter_mut().map(|(view, _)| view).chain(&mut self.prefetches);
        for index in read.chain(others.map(|view| &mut view.offset)) {
            index.terms.retain(|term| term.0 != axis);
        }
    }
}

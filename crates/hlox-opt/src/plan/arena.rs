//! Offsets in one arena, such that buffers that are alive together do not overlap.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::ops::Range;

use hlox_ir::{Order, Target};

use super::liveness::Time;

/// Big buffers are mostly a whole number of pages long. A gap after each keeps their elements from
/// competing for the same cache sets.
const GAP_FROM: usize = 64 << 10;
const GAP_LINES: usize = 17;

/// An arena stops growing here, far past any machine's memory, so that no sum overflows.
const MAX_BYTES: usize = 1 << 62;

/// A buffer that needs a place.
pub struct Request {
    pub life: Range<Time>,
    pub bytes: usize,
}

/// The offset of each request, and the size of the arena. It goes through time once, and gives each
/// the smallest free range that holds it.
pub fn pack(requests: &[Request], target: &Target) -> (Vec<usize>, usize) {
    let mut order: Vec<usize> = (0..requests.len()).collect();
    order.order_by_key(|&index| (requests[index].life.start, Reverse(requests[index].bytes)));
    let (mut arena, mut offsets) = (Arena::default(), vec![0; requests.len()]);
    let mut alive = BinaryHeap::new();
    for index in order {
        let Request { life, bytes } = &requests[index];
        while let Some(&Reverse((end, offset, size))) = alive.peek()
            && end <= life.start
        {
            alive.pop();
            arena.release(offset, size);
        }
        let gap = if *bytes >= GAP_FROM { GAP_LINES * target.caches.line } else { 0 };
        let size = (bytes + gap).next_multiple_of(target.alignment);
        offsets[index] = arena.take(size);
        if arena.end >= MAX_BYTES {
            break;
        }
        alive.push(Reverse((life.end, offsets[index], size)));
    }
    (offsets, arena.end)
}

/// When the most bytes are alive.
pub fn peak(requests: &[Request]) -> Time {
    let ends =
        |own: &Request| [(own.life.start, own.bytes as i128), (own.life.end, -(own.bytes as i128))];
    let mut changes: Vec<_> = requests.iter().flat_map(ends).collect();
    changes.order();
    let totals = changes.into_iter().scan(0, |total, (time, change)| {
        *total += change;
        Some((*total, time))
    });
    totals.max().map_or(0, |(_, time)| time)
}

#[derive(Default)]
struct Arena {
    end: usize,
    /// The free ranges, as offset and size. No two touch.
    by_offset: BTreeMap<usize, usize>,
    /// The same, as size and offset.
    by_size: BTreeSet<(usize, usize)>,
}

impl Arena {
    fn take(&mut self, size: usize) -> usize {
        if let Some(&(room, offset)) = self.by_size.range((size, 0)..).next() {
            self.remove(offset);
            if room > size {
                self.insert(offset + size, room - size);
            }
            return offset;
        }
        let offset = self.absorb_before(self.end);
        self.end = offset + size;
        offset
    }

    fn release(&mut self, offset: usize, size: usize) {
        let end = offset + size + self.remove(offset + size).unwrap_or(0);
        let start = self.absorb_before(offset);
        self.insert(start, end - start);
    }

    /// Removes the free range that ends at `end`, and returns its start; `end` if there is none.
    fn absorb_before(&mut self, end: usize) -> usize {
        match self.by_offset.range(..end).next_back() {
            Some((&offset, &size)) if offset + size == end => {
                self.remove(offset);
                offset
            }
            _ => end,
        }
    }

    fn insert(&mut self, offset: usize, size: usize) {
        self.by_offset.insert(offset, size);
        self.by_size.insert((size, offset));
    }

    fn remove(&mut self, offset: usize) -> Option<usize> {
        let size = self.by_offset.remove(&offset)?;
        self.by_size.remove(&(size, offset));
        Some(size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_that_are_alive_together_are_apart() {
        let request = |n: u32| Request {
            life: n * 7 % 101..n * 7 % 101 + 1 + n % 13,
            bytes: 1 + (n * n % 997) as usize,
        };
        let requests: Vec<_> = (0..400).map(request).collect();
        let (offsets, total) = pack(&requests, &Target::cpu(64, 32));
        for (a, (first, &at)) in requests.iter().zip(&offsets).enumerate() {
            assert!(at % 64 == 0 && at + first.bytes <= total);
            for (second, &other) in requests.iter().zip(&offsets).take(a) {
                let meet = first.life.start < second.life.end && second.life.start < first.life.end;
                assert!(!meet || at + first.bytes <= other || other + second.bytes <= at);
            }
        }
    }

    #[test]
    fn free_neighbours_join() {
        let requests = [(0..1, 64), (0..3, 64), (0..2, 64), (3..4, 256)];
        let requests = requests.map(|(life, bytes)| Request { life, bytes });
        assert_eq!(pack(&requests, &Target::cpu(64, 32)), (vec![0, 64, 128, 0], 256));
    }
}

//! A stable sort that is compiled once.
//!
//! The standard sorts are compiled anew for each call, which adds seconds to a build.
//! Few of a compiler's lists are long enough to repay that.

use std::cmp::Ordering;

use smallvec::SmallVec;

/// Most lists are of axes or operands, whose places then need no allocation.
type Places = SmallVec<[usize; 16]>;

/// As `sort`, `sort_by` and `sort_by_key`.
pub trait Order<T> {
    /// Puts the items in the order of a comparison. Equal ones keep theirs.
    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering);

    /// Puts them in the order of their keys.
    fn order_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        self.order_by(|a, b| key(a).cmp(&key(b)));
    }

    /// Puts them in their own order.
    fn order(&mut self)
    where
        T: Ord,
    {
        self.order_by(T::cmp);
    }
}

impl<T> Order<T> for [T] {
    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        let swaps = swaps(self.len(), &|a, b| compare(&self[a], &self[b]));
        swaps.iter().enumerate().for_each(|(place, &other)| self.swap(place, other));
    }
}

/// For each place in turn, the one to swap it with.
fn swaps(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Places {
    let mut sources = Places::from_iter(0..count);
    sources.sort_by(|&a, &b| compare(a, b));
    // A swap moves an item that may be wanted later, so follow where each is.
    let (mut places, mut items) = (Places::from_iter(0..count), Places::from_iter(0..count));
    for (place, source) in sources.iter_mut().enumerate() {
        *source = places[*source];
        (items[*source], places[items[place]]) = (items[place], *source);
    }
    sources
}

#[cfg(test)]
mod tests {
    use super::Order;

    #[test]
    fn it_is_the_standard_stable_sort() {
        for count in 0..70_usize {
            let mut items = Vec::from_iter((0..count).map(|at| ((at * at + count) % 11, at)));
            let mut expected = items.clone();
            expected.sort_by_key(|item| item.0);
            items.order_by_key(|item| item.0);
            assert_eq!(items, expected);
        }
    }
}

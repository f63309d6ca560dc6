//! Aligned memory from a process-wide pool. Fresh pages are ten times slower to write than used
//! ones, so a freed block waits here for the next run.

use std::alloc::{self, Layout};
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hlox_ir::{Diagnostic, Packing};

use crate::fork::check_process;
use crate::guard;
use crate::memory::{ALWAYS_AVAILABLE, check_memory, in_units, memory_limit};

const HUGE_PAGE: usize = 2 << 20;

/// Blocks from this size up would all start at the same place in a page, and so compete for the
/// same cache sets. Each new one is moved along by another step.
const STAGGER_FROM: usize = 64 << 10;
const STAGGER_STEP: usize = 4096 + 1024 + 64;
const STAGGER_STEPS: usize = 12;

/// Capacities come in this many sizes for each power of two.
const CLASSES_PER_DOUBLING: usize = 8;

/// Idle blocks may take up this fraction of memory.
const IDLE_SHARE: usize = 4;

static POOL: Mutex<Pool> = Mutex::new(Pool::new());

/// Bytes that start at a multiple of [`Buffer::ALIGNMENT`], unless they are
/// [foreign](Buffer::foreign). It dereferences to a slice.
pub struct Buffer {
    memory: Memory,
    len: usize,
    /// Other forms of the same bytes, which go as soon as those may change.
    packed: Mutex<Vec<(Packing, Arc<Buffer>)>>,
}

enum Memory {
    Empty,
    Pooled(Block),
    Foreign { address: usize, _owner: Box<dyn Send + Sync> },
    Guarded { address: usize, _owner: memmap2::MmapMut },
}

impl Buffer {
    /// A cache line, and the widest vector.
    pub const ALIGNMENT: usize = 64;

    /// A buffer whose bytes are zero, or whatever an earlier buffer left there.
    pub fn new(len: usize) -> Result<Self, Diagnostic> {
        check_process()?;
        let memory = match len {
            0 => Memory::Empty,
            _ if guard::is_wanted() => {
                guard::allocate(len).map(|(address, _owner)| Memory::Guarded { address, _owner })?
            }
            _ => Memory::Pooled(pool().take(len)?),
        };
        Ok(Self { memory, len, packed: Mutex::default() })
    }

    /// A view of someone else's memory. Dropping it drops `owner`. No run writes to it.
    ///
    /// # Safety
    /// `len` bytes from `start` must be readable for as long as `owner` lives, and be aligned for
    /// the elements that they hold. The buffer must not be dereferenced mutably.
    pub unsafe fn foreign(start: NonNull<u8>, len: usize, owner: Box<dyn Send + Sync>) -> Self {
        Self {
            memory: Memory::Foreign { address: start.expose_provenance().get(), _owner: owner },
            len,
            packed: Mutex::default(),
        }
    }

    /// Whether the memory is someone else's.
    pub fn is_foreign(&self) -> bool {
        matches!(self.memory, Memory::Foreign { .. })
    }

    /// A copy of some bytes.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Diagnostic> {
        let mut buffer = Self::new(bytes.len())?;
        buffer.copy_from_slice(bytes);
        Ok(buffer)
    }

    /// A packed form of the bytes. It is kept with them, unless someone else may change them.
    pub fn packed(&self, packing: &Packing) -> Result<Arc<Self>, Diagnostic> {
        check_process()?;
        let mut kept = self.packed.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, packed)) = kept.iter().find(|(own, _)| own == packing) {
            return Ok(Arc::clone(packed));
        }
        let mut packed = Self::new(packing.split.bytes())?;
        packing.apply(self, &mut packed);
        let packed = Arc::new(packed);
        if !self.is_foreign() {
            kept.push((packing.clone(), Arc::clone(&packed)));
        }
        Ok(packed)
    }

    /// Frees the packed forms, before the bytes are written to.
    pub fn drop_packed(&mut self) {
        self.packed.get_mut().unwrap_or_else(PoisonError::into_inner).clear();
    }

    /// The address of the first byte. Writing through it needs exclusive use of the buffer.
    pub fn address(&self) -> *mut u8 {
        match &self.memory {
            Memory::Empty => std::ptr::without_provenance_mut(Self::ALIGNMENT),
            Memory::Pooled(block) => block.start,
            Memory::Foreign { address, .. } | Memory::Guarded { address, .. } => {
                std::ptr::with_exposed_provenance_mut(*address)
            }
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the block holds at least `len` bytes, which were zeroed when it was allocated.
        // The maker of a foreign buffer has promised as much.
        unsafe { std::slice::from_raw_parts(self.address(), self.len) }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.drop_packed();
        // SAFETY: as in `deref`, and no other buffer has the block.
        unsafe { std::slice::from_raw_parts_mut(self.address(), self.len) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Memory::Pooled(block) = std::mem::replace(&mut self.memory, Memory::Empty)
            && check_process().is_ok()
        {
            pool().give_back(block, self.len);
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes)", self.len)
    }
}

/// One allocation from the system.
struct Block {
    allocation: NonNull<u8>,
    layout: Layout,
    /// The first usable byte.
    start: *mut u8,
}

// SAFETY: a block owns its memory, as a `Vec<u8>` does.
unsafe impl Send for Block {}
// SAFETY: likewise.
unsafe impl Sync for Block {}

impl Block {
    /// Room for `capacity` bytes; `serial` counts the blocks before it.
    fn allocate(capacity: usize, serial: usize) -> Option<Self> {
        let alignment = if capacity >= HUGE_PAGE { HUGE_PAGE } else { Buffer::ALIGNMENT };
        let steps = if capacity >= STAGGER_FROM { serial % STAGGER_STEPS } else { 0 };
        let used = capacity.checked_add(steps * STAGGER_STEP)?;
        // Asked to align, the allocator would clear every page itself, and so touch them all.
        let layout = Layout::from_size_align(used.checked_add(alignment)?, 1).ok()?;
        // SAFETY: the layout is not empty.
        let allocation = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?;
        let aligned = allocation.as_ptr().map_addr(|address| address.next_multiple_of(alignment));
        #[cfg(target_os = "linux")]
        if alignment == HUGE_PAGE {
            // SAFETY: the range lies in the allocation, and the advice changes no byte of it.
            unsafe { libc::madvise(aligned.cast(), used, libc::MADV_HUGEPAGE) };
        }
        Some(Self { allocation, layout, start: aligned.wrapping_add(steps * STAGGER_STEP) })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `allocate` got this pointer with this layout.
        unsafe { alloc::dealloc(self.allocation.as_ptr(), self.layout) }
    }
}

struct Pool {
    /// For each size class, its idle blocks, the most recently used last.
    idle: Vec<Vec<Block>>,
    /// The size of the idle blocks' allocations.
    idle_bytes: usize,
    /// The length of all buffers that exist.
    busy_bytes: usize,
    allocations: usize,
}

fn pool() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The number and the capacity of the least size class that holds `len` bytes.
fn size_class(len: usize) -> (usize, usize) {
    let lines = len.div_ceil(Buffer::ALIGNMENT);
    let shift = (lines / CLASSES_PER_DOUBLING).max(1).ilog2();
    let steps = lines.div_ceil(1 << shift);
    let capacity = (steps << shift).saturating_mul(Buffer::ALIGNMENT);
    (shift as usize * CLASSES_PER_DOUBLING + steps, capacity)
}

impl Pool {
    const fn new() -> Self {
        Self { idle: Vec::new(), idle_bytes: 0, busy_bytes: 0, allocations: 0 }
    }

    fn take(&mut self, len: usize) -> Result<Block, Diagnostic> {
        let (class, capacity) = size_class(len);
        let block = match self.idle.get_mut(class).and_then(Vec::pop) {
            Some(block) => {
                self.idle_bytes -= block.layout.size();
                block
            }
            None => self.allocate(len, capacity)?,
        };
        self.busy_bytes += len;
        Ok(block)
    }

    fn allocate(&mut self, len: usize, capacity: usize) -> Result<Block, Diagnostic> {
        let needed = self.busy_bytes.saturating_add(len);
        check_memory(needed)?;
        if check_memory(needed.saturating_add(self.idle_bytes).saturating_mul(2)).is_err() {
            self.shrink_to(0);
        }
        self.allocations += 1;
        let block = Block::allocate(capacity, self.allocations).or_else(|| {
            self.shrink_to(0);
            Block::allocate(capacity, self.allocations)
        });
        block.ok_or_else(|| {
            Diagnostic::limit(format!("out of memory: cannot allocate {}", in_units(len)))
        })
    }

    fn give_back(&mut self, block: Block, len: usize) {
        self.busy_bytes -= len;
        let size = block.layout.size();
        if self.idle_bytes + size > ALWAYS_AVAILABLE {
            let bound = memory_limit().map_or(ALWAYS_AVAILABLE, |limit| limit / IDLE_SHARE);
            let Some(room) = bound.checked_sub(size) else { return };
            self.shrink_to(room);
        }
        let (class, _) = size_class(len);
        if self.idle.len() <= class {
            self.idle.resize_with(class + 1, Vec::new);
        }
        self.idle[class].push(block);
        self.idle_bytes += size;
    }

    /// Frees idle blocks, the largest first, until at most `bytes` of them are left.
    fn shrink_to(&mut self, bytes: usize) {
        for blocks in self.idle.iter_mut().rev() {
            while self.idle_bytes > bytes
                && let Some(block) = blocks.pop()
            {
                self.idle_bytes -= block.layout.size();
            }
        }
    }
}

/// The size of the machine's memory.
pub(crate) fn physical_memory() -> Option<usize> {
    // SAFETY: `sysconf` only reads settings.
    let (pages, page) =
        unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    usize::try_from(pages).ok()?.checked_mul(usize::try_from(page).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_has_one_capacity_that_wastes_little() {
        let mut previous = size_class(1);
        for len in (1..200_000).chain([1 << 40]) {
            let (class, capacity) = size_class(len);
            assert!(len <= capacity && capacity <= len + len / 8 + 64, "{len} in {capacity}");
            assert_eq!(class == previous.0, capacity == previous.1, "at {len}");
            previous = (class, capacity);
        }
    }

    #[test]
    fn buffers_are_aligned_and_keep_their_bytes() {
        for len in [0, 1, 65, 100_000, 3 << 20] {
            let bytes: Vec<u8> = (0..len).map(|position| position as u8).collect();
            let buffer = Buffer::from_bytes(&bytes).unwrap();
            assert_eq!(buffer.address().addr() % Buffer::ALIGNMENT, 0);
            assert!(*buffer == *bytes);
        }
    }

    #[test]
    fn a_freed_block_is_used_again() {
        let mut pool = Pool::new();
        let block = pool.take(1000).unwrap();
        let start = block.start;
        pool.give_back(block, 1000);
        assert_eq!(pool.take(990).unwrap().start, start);
        assert_eq!((pool.idle_bytes, pool.busy_bytes, pool.allocations), (0, 990, 1));
    }

    #[test]
    fn idle_blocks_stay_within_their_share() {
        let (mut pool, bound) = (Pool::new(), memory_limit().unwrap() / IDLE_SHARE);
        let blocks: Vec<_> = (0..5).map(|_| pool.take(bound / 4).unwrap()).collect();
        blocks.into_iter().for_each(|block| pool.give_back(block, bound / 4));
        assert!((bound / 2..=bound).contains(&pool.idle_bytes));
    }

    #[test]
    fn big_blocks_start_at_different_places_in_a_page() {
        let mut pool = Pool::new();
        let blocks: Vec<_> = (0..3).map(|_| pool.take(HUGE_PAGE).unwrap()).collect();
        let [a, b, c] = [0, 1, 2].map(|number| blocks[number].start.addr() % 4096);
        assert!(a != b && b != c && a != c);
    }

    #[test]
    fn too_much_is_an_error() {
        for len in [1 << 55, usize::MAX] {
            assert!(Buffer::new(len).unwrap_err().message.starts_with("out of memory"));
        }
    }
}

//! Buffers that grow to many megabytes, and are made anew for each training set.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use pulp::bytemuck::Pod;

/// The bytes in a cache line.
const LINE: usize = 64;

/// A vector that starts on a cache line.
///
/// On Linux a large one has pages of its own, which grow without a copy and go back to the system
/// when it is dropped. The allocator would keep them, in holes that the next and larger buffer does
/// not fit: a quarter of the peak of a nested run on 2,000 × 20,000.
pub struct Growing<T = f64> {
    /// `room` bytes from [`enlarge`], of which the first `len` values are set.
    start: NonNull<T>,
    room: usize,
    len: usize,
}

// SAFETY: it owns its values, as a `Vec` does.
unsafe impl<T: Send> Send for Growing<T> {}
unsafe impl<T: Sync> Sync for Growing<T> {}

impl<T: Pod> Growing<T> {
    pub fn new() -> Self {
        const { assert!(align_of::<T>() <= LINE) };
        let start = NonNull::without_provenance(const { std::num::NonZero::new(LINE).unwrap() });
        Self { start, room: 0, len: 0 }
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// Makes it `len` long, with zeros for any new values, and may keep room for up to `most`.
    pub fn grow(&mut self, len: usize, most: usize) {
        let bytes = len.checked_mul(size_of::<T>()).expect("it fits in memory");
        if bytes > self.room {
            let most = most.saturating_mul(size_of::<T>()).max(bytes);
            // SAFETY: the block is its own, and the new one takes its place.
            let (start, room) = unsafe {
                enlarge((self.start.cast(), self.room), size_of_val(&self[..]), (bytes, most))
            };
            (self.start, self.room) = (start.cast(), room);
        }
        // SAFETY: there is room for `len` values, and zero bytes are a value of any `Pod`.
        unsafe { self.start.add(self.len).write_bytes(0, len.saturating_sub(self.len)) };
        self.len = len;
    }
}

impl<T: Pod> Default for Growing<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for Growing<T> {
    fn drop(&mut self) {
        // SAFETY: the block is its own, and is not used again.
        unsafe { free((self.start.cast(), self.room)) }
    }
}

impl<T> Deref for Growing<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: these values are set.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T> DerefMut for Growing<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: these values are set, and only it reaches them.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

/// The start and the bytes of some memory. The size tells where it came from, if from anywhere.
type Block = (NonNull<u8>, usize);

fn layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes, LINE).expect("it fits in memory")
}

fn granted(start: *mut u8, bytes: usize) -> Block {
    (NonNull::new(start).unwrap_or_else(|| alloc::handle_alloc_error(layout(bytes))), bytes)
}

/// Trades `old` for a block of `least` to `most` bytes, with the same first `used` ones.
unsafe fn enlarge(old: Block, used: usize, (least, most): (usize, usize)) -> Block {
    // Moving it would touch all its pages anew, and room that is never written costs none.
    let room = least.saturating_add((3 * least.min(8 << 20)).max(least / 2)).min(most);
    // SAFETY: `old` is the caller's to give up, and the new block is larger.
    unsafe {
        #[cfg(target_os = "linux")]
        let new = match pages::room(least, most) {
            Some(room) if old.1 >= pages::FEWEST => return pages::map(Some(old), room),
            Some(room) => pages::map(None, room),
            None => allocate(room.min(pages::FEWEST - 1)),
        };
        #[cfg(not(target_os = "linux"))]
        let new = allocate(room);
        new.0.copy_from_nonoverlapping(old.0, used);
        free(old);
        new
    }
}

/// `bytes` must not be 0.
unsafe fn allocate(bytes: usize) -> Block {
    // SAFETY: the layout has a size.
    granted(unsafe { alloc::alloc(layout(bytes)) }, bytes)
}

unsafe fn free((start, bytes): Block) {
    // SAFETY: it is given back to where its size says that it came from.
    unsafe {
        match bytes {
            0 => {}
            #[cfg(target_os = "linux")]
            _ if bytes >= pages::FEWEST => _ = libc::munmap(start.as_ptr().cast(), bytes),
            _ => alloc::dealloc(start.as_ptr(), layout(bytes)),
        }
    }
}

#[cfg(target_os = "linux")]
mod pages {
    use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, MREMAP_MAYMOVE, PROT_READ, PROT_WRITE};

    use super::{Block, granted};

    /// The bytes in a huge page.
    const HUGE: usize = 2 << 20;
    /// Smaller blocks are better reused by the allocator than cleared by the system. Mapping them
    /// from 1 MB slows a nested run on 500 × 10,000 by a sixth.
    pub const FEWEST: usize = 2 * HUGE;

    /// The size to map, unless the block is small.
    pub fn room(least: usize, most: usize) -> Option<usize> {
        (least >= FEWEST).then(|| least.next_multiple_of(HUGE).min(most))
    }

    /// Maps `bytes`, which begin with the pages of `old`.
    pub unsafe fn map(old: Option<Block>, bytes: usize) -> Block {
        let (access, flags) = (PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
        // SAFETY: `old` is a whole mapping, which the caller gives up. Advice changes no contents.
        unsafe {
            let start = match old {
                Some((old, size)) => libc::mremap(old.as_ptr().cast(), size, bytes, MREMAP_MAYMOVE),
                None => libc::mmap(std::ptr::null_mut(), bytes, access, flags, -1, 0),
            };
            let block = granted(
                if start == MAP_FAILED { std::ptr::null_mut() } else { start.cast() },
                bytes,
            );
            // Faults on small pages would take a tenth of a wide grouped path.
            libc::madvise(start, bytes, libc::MADV_HUGEPAGE);
            block
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Growing, LINE};

    /// The sizes lie on both sides of where it gets pages of its own.
    #[test]
    fn it_holds_what_a_vector_would() {
        for most in [0, usize::MAX] {
            let (mut buffer, mut plain) = (Growing::<u32>::new(), Vec::new());
            for len in [0, 3, 70, 5, 900_001, (1 << 20) - 1, 1 << 20, 10, 1_300_003, 5_000_000] {
                buffer.grow(len, most);
                plain.resize(len, 0);
                assert!(buffer[..] == plain[..] && buffer.as_ptr().addr().is_multiple_of(LINE));
                for values in [&mut buffer[..], &mut plain[..]] {
                    values.iter_mut().zip(len as u32..).for_each(|(out, value)| *out = value);
                }
            }
        }
    }
}

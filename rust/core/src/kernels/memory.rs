//! Buffers that grow to many megabytes, and are made anew for each training set.

use super::Buffer;

/// The most room that is reserved beyond half as much again as is needed, in bytes.
const SPARE: usize = 24 << 20;

/// Makes `buffer` `len` long, with room for more up to `most`. Moving it would touch all its pages
/// anew, and room that is never written costs none.
pub fn grow<T: Copy + Default>(buffer: &mut Buffer<T>, len: usize, most: usize) {
    if buffer.capacity() < len {
        let room = len + (3 * len).min(SPARE / size_of::<T>()).max(len / 2);
        let mut larger = Buffer::<T>::with_capacity(64, room.min(most));
        #[cfg(target_os = "linux")]
        ask_for_huge_pages(larger.as_mut_ptr().cast(), larger.capacity() * size_of::<T>());
        larger.extend_from_slice(buffer);
        *buffer = larger;
    }
    buffer.resize(len, T::default());
}

/// Faults on small pages would take a tenth of a wide grouped path.
#[cfg(target_os = "linux")]
fn ask_for_huge_pages(start: *mut u8, bytes: usize) {
    const HUGE: usize = 2 << 20;
    if bytes >= 2 * HUGE {
        let skipped = start.addr().next_multiple_of(HUGE) - start.addr();
        let (start, bytes) = (start.wrapping_add(skipped), (bytes - skipped) / HUGE * HUGE);
        // SAFETY: the range lies in one allocation, and this advice changes none of its contents.
        #[allow(unsafe_code)]
        unsafe {
            libc::madvise(start.cast(), bytes, libc::MADV_HUGEPAGE);
        }
    }
}

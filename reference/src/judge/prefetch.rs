//! Fetches results from memory ahead of the judge.
//!
//! A processor's own prefetcher stops at the end of each page, and rests while blocks are decoded.
//! Asking for several distant lines at a time keeps more of them on their way.

use std::ops::Range;

/// The judge works in one window while the next is fetched. Two fit any second-level cache.
const WINDOW: usize = 128 << 10;
const STREAMS: usize = 8;
const LINE: usize = 64;

/// Asks for as much of the next window of `results` as `judged` takes of its own.
pub(super) fn ahead_of(results: &[u8], judged: Range<usize>) {
    let start = judged.start / WINDOW * WINDOW;
    let Some(next) = results.get(start + WINDOW..start + 2 * WINDOW) else { return };
    for at in ((judged.start - start) / STREAMS..(judged.end - start) / STREAMS).step_by(LINE) {
        for stream in next.as_chunks::<{ WINDOW / STREAMS }>().0 {
            fetch(&stream[at]);
        }
    }
}

#[inline(always)]
fn fetch(byte: &u8) {
    #[cfg(target_arch = "x86_64")]
    if let Some(sse2) = fearless_simd::Level::baseline().as_sse2() {
        fetch_x86(sse2, byte);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = byte;
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn fetch_x86(sse2: Sse2, byte: &u8) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(byte).cast());
    }
);

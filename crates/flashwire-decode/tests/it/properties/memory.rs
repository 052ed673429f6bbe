//! The heap that a reply takes, counted by an allocator that wraps the system's.
#![allow(unsafe_code, reason = "a global allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use flashwire_decode::{Decoder, MessageDecoder, Meter, ToolWatcher};
use flashwire_protocol::ApiError;

/// What blocks and citations can add, if they are as small and as many as the limits allow.
const CONSTANT: usize = 8 << 20;

/// However it is read, `wire` takes at most ten times its size and a constant. Returns the peak.
pub fn stays_within_ten_times(wire: &[u8]) -> usize {
    let chunks = || wire.chunks(16 << 10);
    let building = peak(|| {
        let mut decoder = MessageDecoder::new();
        for chunk in chunks() {
            decoder.push_slice(chunk);
            while let Ok(true) = decoder.advance() {}
        }
        let _ = decoder.finish().map(|decoded| decoded.message.usage.total_tokens());
    });
    let metering = peak(|| {
        let mut meter = Meter::new();
        let _ = meter.push_slice(wire);
        let _ = meter.finish();
    });
    let text = str::from_utf8(wire).unwrap_or_default();
    let classifying = peak(|| drop(ApiError::new(Some(500), text)));

    let peaks = [building, watching(wire), metering, classifying];
    let most = 10 * wire.len() + CONSTANT;
    let start = String::from_utf8_lossy(&wire[..wire.len().min(300)]);
    assert!(peaks.iter().all(|peak| *peak <= most), "{peaks:?} for {} bytes: {start}", wire.len());
    peaks.into_iter().fold(0, usize::max)
}

/// The peak of taking each event, and following the input of its calls.
pub fn watching(wire: &[u8]) -> usize {
    peak(|| {
        let (mut decoder, mut watcher) = (Decoder::new(), ToolWatcher::new());
        for chunk in wire.chunks(16 << 10).map(Some).chain([None]) {
            match chunk {
                Some(chunk) => decoder.push_slice(chunk),
                None => decoder.end(),
            }
            while let Ok(true) = decoder.advance() {
                let event = decoder.event();
                let _ = (event.text(), watcher.observe(&event));
            }
        }
    })
}

/// The `template` with its part between two backquotes repeated, up to `len` bytes. A `^` in that
/// part becomes a name, and a `~` a number, that differ each time.
pub fn flood(template: &[u8], len: usize) -> Vec<u8> {
    const LETTERS: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";

    let mut parts = template.splitn(3, |byte| *byte == b'`');
    let [before, repeated, after] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let mut wire = before.to_vec();
    for n in 0_usize.. {
        if repeated.is_empty() || wire.len() >= len {
            break;
        }
        for &byte in repeated {
            match byte {
                b'^' => wire.extend([0, 6, 12].map(|shift| LETTERS[(n >> shift) % 64])),
                b'~' => wire.extend(n.to_string().bytes()),
                _ => wire.push(byte),
            }
        }
    }
    wire.extend(after);
    wire
}

/// The most heap that `work` holds at once.
pub fn peak(work: impl FnOnce()) -> usize {
    HEAP.set((0, 0));
    work();
    HEAP.get().1.cast_unsigned()
}

thread_local! {
    /// The bytes that this thread holds, and the most that it has held.
    static HEAP: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

// SAFETY: each call goes to `System` unchanged, and `count` does not allocate.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(chunk_size(layout.size()));
        // SAFETY: the caller's contract is `System`'s.
        unsafe { System.alloc(layout) }
    }

    unsafe fn realloc(&self, ptr: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(chunk_size(size) - chunk_size(layout.size()));
        // SAFETY: as above.
        unsafe { System.realloc(ptr, layout, size) }
    }

    unsafe fn dealloc(&self, ptr: *mut u8, layout: Layout) {
        count(-chunk_size(layout.size()));
        // SAFETY: as above.
        unsafe { System.dealloc(ptr, layout) }
    }
}

/// What glibc takes for an allocation. Leaving this out would flatter a flood of tiny ones.
fn chunk_size(size: usize) -> isize {
    (size + 8).next_multiple_of(16).max(32).cast_signed()
}

fn count(growth: isize) {
    let (held, most) = HEAP.get();
    HEAP.set((held + growth, most.max(held + growth)));
}

//! The peer of the exhaustive profile: how fast this host's cores move memory at all. In a virtual
//! machine that depends on the neighbours, and it bounds whatever compares results on the host.

use std::hint::black_box;
use std::num::NonZero;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

/// Each core's source and target: about what a lane goes through for one case.
const BYTES: usize = 8 << 20;
const DURATION: Duration = Duration::from_secs(1);

/// Gigabytes a second that all cores copy together.
pub(super) fn rate() -> f64 {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let ready = Barrier::new(cores);
    let copy = || {
        let (source, mut target) = (vec![1_u8; BYTES], vec![2_u8; BYTES]);
        ready.wait();
        let (started, mut copied) = (Instant::now(), 0.0);
        while started.elapsed() < DURATION {
            black_box(&mut target).copy_from_slice(black_box(&source));
            copied += BYTES as f64;
        }
        copied / started.elapsed().as_secs_f64() / 1e9
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(copy)).collect();
        threads.into_iter().map(|thread| thread.join().expect("copying does not panic")).sum()
    })
}

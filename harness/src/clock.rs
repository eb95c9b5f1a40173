//! Tells the watchdog which time limit applies, and adds up the time spent in the driver.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use qconform_reports::Timings;
use qconform_reports::internal::JobRecord;

use crate::case::Shape;
use crate::sync::lock;

/// In a smaller launch, fixed costs would spoil an estimate of the time for each element.
const MIN_ELEMENTS_FOR_ESTIMATE: usize = 1 << 20;

/// What a job tells the watchdog and the progress bar.
pub(crate) enum Event {
    /// The phase's time limit starts, or starts again.
    Begin(Phase),
    /// The fraction of the job that is done.
    Progress(f64),
    /// Until the job ends, qconform's own buffers may take this many bytes beyond the memory limit.
    Reserve(u64),
    /// A program or a library is about to get buffers of this many bytes.
    Allocate(u64),
    /// A launch in this shape starts. If the subject then crashes or hangs, that launch can be named.
    Shape(Box<Shape>),
    /// The verdict before diagnosis. It stands if diagnosis then crashes or hangs.
    Interim(Box<JobRecord>),
}

/// What a worker is doing, which decides the time limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// No driver call is running.
    Host,
    Build,
    Launch,
}

/// Where events go.
pub(crate) type Events<'a> = &'a (dyn Fn(Event) + Sync);

/// The clock of one job.
pub(crate) struct Clock<'a> {
    pub events: Events<'a>,
    started: Instant,
    state: Mutex<State>,
}

struct State {
    timings: Timings,
    lanes_in_driver: usize,
    entered: Instant,
    /// The elements of the largest launch so far, and how long it took.
    largest: (usize, Duration),
}

impl<'a> Clock<'a> {
    pub fn new(events: Events<'a>) -> Self {
        let started = Instant::now();
        let state = State {
            timings: Timings::default(),
            lanes_in_driver: 0,
            entered: started,
            largest: (0, Duration::ZERO),
        };
        Self { events, started, state: Mutex::new(state) }
    }

    /// Runs `call` under the build time limit.
    pub fn build<T>(&self, call: impl FnOnce() -> T) -> T {
        (self.events)(Event::Begin(Phase::Build));
        let entered = Instant::now();
        let result = call();
        lock(&self.state).timings.build += entered.elapsed().as_secs_f64();
        (self.events)(Event::Begin(Phase::Host));
        result
    }

    /// Runs `call` under the launch time limit, which holds until no lane is in the driver.
    pub fn launch<T>(&self, call: impl FnOnce() -> T) -> T {
        let mut state = lock(&self.state);
        if state.lanes_in_driver == 0 {
            state.entered = Instant::now();
        }
        state.lanes_in_driver += 1;
        (self.events)(Event::Begin(Phase::Launch));
        drop(state);

        let result = call();

        let mut state = lock(&self.state);
        state.lanes_in_driver -= 1;
        if state.lanes_in_driver == 0 {
            state.timings.device += state.entered.elapsed().as_secs_f64();
            (self.events)(Event::Begin(Phase::Host));
        }
        result
    }

    pub fn note_launch(&self, elements: usize, time: Duration) {
        let largest = &mut lock(&self.state).largest;
        *largest = (elements, time).max(*largest);
    }

    /// How long a launch would take at the rate of the largest so far, if that was large enough
    /// for fixed costs not to count.
    pub fn estimate(&self, elements: usize) -> Option<Duration> {
        let (largest, time) = lock(&self.state).largest;
        (largest >= MIN_ELEMENTS_FOR_ESTIMATE)
            .then(|| time.mul_f64(elements as f64 / largest as f64))
    }

    /// Time so far. What was not spent in the driver was spent on the host.
    pub fn timings(&self) -> Timings {
        let timings = lock(&self.state).timings;
        Timings {
            host: self.started.elapsed().as_secs_f64() - timings.build - timings.device,
            ..timings
        }
    }
}

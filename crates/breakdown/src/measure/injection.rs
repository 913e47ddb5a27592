//! A stream of small messages, timed at the sender.
//!
//! The receives of a window are posted before it starts, so the sender never waits for buffer space.

use laggard_mpi::Requests;

use super::link::{Link, PING_TAG, PassLength, SMALL_MESSAGE_BYTES, STREAM_TAG};
use super::marks::{self, Mark, MarkTimer, Marks, now};
use super::route::{Route, Stretch};
use super::sum::{Rounds, StretchTimes};
use crate::Part;

/// Fewer than the 64 messages that UCX's shared memory queue holds.
const WINDOW_MESSAGES: usize = 32;
static MESSAGE: [u8; SMALL_MESSAGE_BYTES] = [0; SMALL_MESSAGE_BYTES];
/// More rounds would not narrow the margin of error noticeably.
const MAX_ROUNDS: usize = 300;
/// For planning, a send is taken to cost a quarter of a round trip, or of this if that is less.
const MAX_PLANNED_TRIP_NS: f64 = 20e3;

/// The part of a window that a pass times without hooks. Its number is that of the pass.
#[derive(Clone, Copy)]
enum WindowSpan {
    Whole,
    Posts,
    Wait,
}

fn receive_windows(link: &Link, count: usize) {
    let mut buffers = [[0; SMALL_MESSAGE_BYTES]; WINDOW_MESSAGES];
    let mut requests = Requests::default();
    for _ in 0..count {
        for message in &mut buffers {
            // SAFETY: the requests are finished below.
            unsafe { link.channel.start_receive(message, STREAM_TAG, &mut requests) };
        }
        link.channel.send(&[], PING_TAG);
        link.channel.wait_all(&mut requests);
    }
}

#[inline(always)]
fn post(link: &Link, requests: &mut Requests) {
    // SAFETY: the message never changes.
    unsafe { link.channel.start_send(&MESSAGE, STREAM_TAG, requests) };
}

/// The mean ticks of a span, for each message. `timer_ticks` is what reading the clock costs.
fn time_span(link: &Link, count: usize, span: WindowSpan, timer_ticks: f64) -> Option<f64> {
    let mut requests = Requests::default();
    let mut ticks = 0.0;
    for _ in 0..count {
        link.channel.receive(&mut [], PING_TAG);
        let start = matches!(span, WindowSpan::Whole | WindowSpan::Posts).then(now);
        (0..WINDOW_MESSAGES).for_each(|_| post(link, &mut requests));
        let middle = matches!(span, WindowSpan::Posts | WindowSpan::Wait).then(now);
        link.channel.wait_all(&mut requests);
        let end = matches!(span, WindowSpan::Whole | WindowSpan::Wait).then(now);
        ticks += end.or(middle)?.saturating_sub(start.or(middle)?) as f64 - timer_ticks;
    }
    Some(ticks / (count * WINDOW_MESSAGES) as f64)
}

/// The mean ticks of a stretch of each send.
fn time_stretch(link: &Link, count: usize, stretch: &Stretch, timer_ticks: f64) -> Option<f64> {
    let mut requests = Requests::default();
    let mut interval = MarkTimer::new(stretch.from, stretch.to);
    let armed = Marks::of(&[stretch.from, stretch.to]);
    for _ in 0..count {
        link.channel.receive(&mut [], PING_TAG);
        marks::arm(armed);
        for _ in 0..WINDOW_MESSAGES {
            marks::pass(Mark::Send);
            post(link, &mut requests);
            marks::pass(Mark::Sent);
            interval.collect();
        }
        marks::arm(Marks::NONE);
        link.channel.wait_all(&mut requests);
    }
    Some(interval.mean_ticks()? - timer_ticks)
}

/// Rank 0 gets the result.
pub fn measure(link: &Link, route: Route, deadline: f64) -> Rounds {
    let mut layers = [route.descent(), route.ascent()].concat();
    if layers.len() == 1 {
        // The one layer is the whole post, which is timed anyway.
        layers.clear();
    }
    let spans = [WindowSpan::Whole, WindowSpan::Posts, WindowSpan::Wait];
    let passes = spans.len() + layers.len();
    let window_ns =
        link.trip_ns + WINDOW_MESSAGES as f64 * link.trip_ns.min(MAX_PLANNED_TRIP_NS) / 4.0;
    let length = PassLength::for_step(window_ns);

    let rounds = link.repeat(MAX_ROUNDS, deadline, |round| {
        let mut times = vec![None; passes];
        if !link.leads {
            receive_windows(link, passes * (length.warm_up + length.timed));
            return times;
        }
        let timer_ticks = marks::timer_ticks();
        for pass in (0..passes).cycle().skip(round).take(passes) {
            let ticks = match pass.checked_sub(spans.len()).map(|layer| &layers[layer]) {
                None => length.run(|count| time_span(link, count, spans[pass], timer_ticks)),
                Some(stretch) => link.hooks.with(Marks::of(&[stretch.from, stretch.to]), || {
                    length.run(|count| time_stretch(link, count, stretch, timer_ticks))
                }),
            };
            times[pass] = ticks.map(|ticks| ticks * link.tick_ns);
        }
        times
    });

    let series = |pass: usize, stretch| StretchTimes {
        stretch,
        ns: rounds.iter().map(|times| times[pass]).collect(),
    };
    let post = series(WindowSpan::Posts as usize, whole_call(Part::Post, "MPI post"));
    let wait = series(WindowSpan::Wait as usize, whole_call(Part::Completion, "MPI wait"));
    let mut layers: Vec<_> =
        (spans.len()..).zip(layers).map(|(pass, stretch)| series(pass, stretch)).collect();
    let observed = rounds.iter().filter_map(|times| times[WindowSpan::Whole as usize]).collect();
    if layers.is_empty() || route.has_short_stretches() {
        return Rounds { observed, parts: vec![post, wait], layers };
    }
    layers.push(wait);
    Rounds { observed, parts: layers, layers: Vec::new() }
}

fn whole_call(part: Part, name: &'static str) -> Stretch {
    Stretch { from: Mark::Send, to: Mark::Sent, part, name, layer: "MPI" }
}

//! A stream of small messages, timed at the sender.
//!
//! The receives of a window are posted before it starts, so the sender never waits for buffer space.

use laggard_mpi::Requests;
use laggard_statistics::median;

use super::link::{Link, PING_TAG, PassLength, SMALL_MESSAGE_BYTES, STREAM_TAG};
use super::marks::{self, Mark, MarkTimer, Marks, now};
use super::round::{Round, TimedPass};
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

/// The part of a window that a pass times without hooks.
#[derive(Clone, Copy)]
enum WindowSpan {
    Whole,
    Posts,
    Wait,
}

/// The times of a round, for each message.
struct StreamRound {
    layers: Round,
    posts_ns: Option<f64>,
    wait_ns: Option<f64>,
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

/// The mean nanoseconds of a span, for each message. `timer_ns` is what reading the clock costs.
fn time_span(link: &Link, count: usize, span: WindowSpan, timer_ns: f64) -> Option<f64> {
    let mut requests = Requests::default();
    let mut ticks = 0.0;
    for _ in 0..count {
        link.channel.receive(&mut [], PING_TAG);
        let start = matches!(span, WindowSpan::Whole | WindowSpan::Posts).then(now);
        (0..WINDOW_MESSAGES).for_each(|_| post(link, &mut requests));
        let middle = matches!(span, WindowSpan::Posts | WindowSpan::Wait).then(now);
        link.channel.wait_all(&mut requests);
        let end = matches!(span, WindowSpan::Whole | WindowSpan::Wait).then(now);
        ticks += end.or(middle)?.saturating_sub(start.or(middle)?) as f64;
    }
    Some((ticks * link.tick_ns / count as f64 - timer_ns) / WINDOW_MESSAGES as f64)
}

/// The sends of some windows, with the clock read at the armed marks, if any.
fn time_stretch(link: &Link, count: usize, [from, to]: [Mark; 2], armed: Marks) -> TimedPass {
    let mut requests = Requests::default();
    let mut interval = MarkTimer::new(from, to);
    let mut whole_ns = 0.0;
    for _ in 0..count {
        link.channel.receive(&mut [], PING_TAG);
        marks::arm(armed);
        let start = now();
        for _ in 0..WINDOW_MESSAGES {
            marks::pass(Mark::Send);
            post(link, &mut requests);
            marks::pass(Mark::Sent);
            interval.collect();
        }
        whole_ns += link.ns_since(start);
        marks::arm(Marks::NONE);
        link.channel.wait_all(&mut requests);
    }
    TimedPass {
        stretch_ns: interval.mean_ticks().map(|ticks| ticks * link.tick_ns),
        whole_ns: whole_ns / (count * WINDOW_MESSAGES) as f64,
    }
}

/// The passes of a round besides those for the layers.
const OTHER_PASSES: usize = 4;

fn send_round(link: &Link, layers: &[Stretch], length: PassLength, number: usize) -> StreamRound {
    let mut round =
        StreamRound { layers: Round::new(link, layers.len()), posts_ns: None, wait_ns: None };
    let timer_ns = round.layers.timer_ns;
    let span = |span| length.run(|count| time_span(link, count, span, timer_ns));
    let stretch = |ends: [Mark; 2], armed: Marks| {
        link.hooks.with(armed, || length.run(|count| time_stretch(link, count, ends, armed)))
    };
    let passes = layers.len() + OTHER_PASSES;
    for pass in (0..passes).cycle().skip(number).take(passes) {
        match pass.checked_sub(layers.len()) {
            None => {
                let ends = [layers[pass].from, layers[pass].to];
                round.layers.passes[pass] = stretch(ends, Marks::of(&ends));
            }
            Some(0) => {
                round.layers.unarmed_ns = stretch([Mark::Send, Mark::Sent], Marks::NONE).whole_ns
            }
            Some(1) => round.layers.observed_ns = span(WindowSpan::Whole).unwrap_or(0.0),
            Some(2) => round.posts_ns = span(WindowSpan::Posts),
            Some(_) => round.wait_ns = span(WindowSpan::Wait),
        }
    }
    round
}

/// Rank 0 gets the result.
pub fn measure(link: &Link, route: Route, deadline: f64) -> Rounds {
    let mut layers = [route.descent(), route.ascent()].concat();
    if layers.len() == 1 {
        // The one layer is the whole post, which is timed anyway.
        layers.clear();
    }
    let window_ns =
        link.trip_ns + WINDOW_MESSAGES as f64 * link.trip_ns.min(MAX_PLANNED_TRIP_NS) / 4.0;
    let length = PassLength::for_step(window_ns);

    let rounds = link.repeat(MAX_ROUNDS, deadline, |number| {
        if !link.leads {
            receive_windows(link, (layers.len() + OTHER_PASSES) * (length.warm_up + length.timed));
        }
        link.leads.then(|| send_round(link, &layers, length, number))
    });
    let rounds: Vec<_> = rounds.into_iter().flatten().collect();

    let observed: Vec<_> = rounds.iter().map(|round| round.layers.observed_ns).collect();
    let step_ns = median(observed.iter().copied()).unwrap_or(0.0);
    let mut parts = Vec::new();
    for (pass, &stretch) in layers.iter().enumerate() {
        let time = |StreamRound { layers, .. }: &StreamRound| {
            Some(layers.net_ns(pass, step_ns, layers.passes[pass].stretch_ns?))
        };
        parts.push(StretchTimes { stretch, ns: rounds.iter().map(time).collect() });
    }
    if layers.is_empty() {
        let ns = rounds.iter().map(|round| round.posts_ns).collect();
        parts.push(StretchTimes { stretch: whole_call(Part::Post, "MPI post"), ns });
    }
    let ns = rounds.iter().map(|round| round.wait_ns).collect();
    parts.push(StretchTimes { stretch: whole_call(Part::Completion, "MPI wait"), ns });
    Rounds { observed, parts, is_split: route.has_short_stretches() }
}

fn whole_call(part: Part, name: &'static str) -> Stretch {
    Stretch { from: Mark::Send, to: Mark::Sent, part, name, layer: "MPI" }
}

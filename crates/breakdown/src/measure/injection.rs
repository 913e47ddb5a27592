//! A stream of small messages, timed at the sender.
//!
//! The receives of a window are posted before it starts, so the sender never waits for room.

use laggard_mpi::Requests;

use super::link::{Link, PING, SMALL, STREAM};
use super::marks::{self, Interval, Mark, Marks, now};
use super::route::{Route, Stretch};
use super::sum::{Rounds, Series};
use crate::Part;

/// Fewer than the 64 messages that UCX's shared memory queue holds.
const WINDOW: usize = 32;
static MESSAGE: [u8; SMALL] = [0; SMALL];

/// What is timed as one region of a window.
#[derive(Clone, Copy)]
enum Region {
    Whole,
    Posts,
    Wait,
}

fn receive_windows(link: &Link, count: usize) {
    let (mut room, mut requests) = ([[0; SMALL]; WINDOW], Requests::default());
    for _ in 0..count {
        for message in &mut room {
            // SAFETY: the requests are finished below.
            unsafe { link.channel.start_receive(message, STREAM, &mut requests) };
        }
        link.channel.send(&[], PING);
        link.channel.wait_all(&mut requests);
    }
}

#[inline(always)]
fn post(link: &Link, requests: &mut Requests) {
    // SAFETY: the message never changes.
    unsafe { link.channel.start_send(&MESSAGE, STREAM, requests) };
}

/// The mean ticks of a region, for each message.
fn time_region(link: &Link, count: usize, region: Region, timer: f64) -> Option<f64> {
    let (mut requests, mut ticks) = (Requests::default(), 0.0);
    for _ in 0..count {
        link.channel.receive(&mut [], PING);
        let start = matches!(region, Region::Whole | Region::Posts).then(now);
        (0..WINDOW).for_each(|_| post(link, &mut requests));
        let middle = matches!(region, Region::Posts | Region::Wait).then(now);
        link.channel.wait_all(&mut requests);
        let end = matches!(region, Region::Whole | Region::Wait).then(now);
        ticks += end.or(middle)?.saturating_sub(start.or(middle)?) as f64 - timer;
    }
    Some(ticks / (count * WINDOW) as f64)
}

/// The mean ticks of a stretch of each send.
fn time_stretch(link: &Link, count: usize, stretch: &Stretch, timer: f64) -> Option<f64> {
    let (mut requests, mut interval) =
        (Requests::default(), Interval::new(stretch.from, stretch.to));
    let armed = Marks::of(&[stretch.from, stretch.to]);
    for _ in 0..count {
        link.channel.receive(&mut [], PING);
        marks::arm(armed);
        for _ in 0..WINDOW {
            marks::pass(Mark::Send);
            post(link, &mut requests);
            marks::pass(Mark::Sent);
            interval.collect();
        }
        marks::arm(Marks::NONE);
        link.channel.wait_all(&mut requests);
    }
    Some(interval.mean_ticks()? - timer)
}

/// Rank 0 gets the result.
pub fn measure(link: &Link, route: Route, share: f64) -> Rounds {
    let mut layers = [route.descent(), route.ascent()].concat();
    layers.truncate(if layers.len() > 1 { layers.len() } else { 0 });
    let regions = [Region::Whole, Region::Posts, Region::Wait];
    let passes = regions.len() + layers.len();
    let window_ns = link.trip_ns + WINDOW as f64 * link.trip_ns.min(20e3) / 4.0;
    let (count, warm_up) = Link::pass_length(window_ns);

    let rounds = link.repeat(300, share, |round| {
        let mut times = vec![None; passes];
        if !link.leads {
            receive_windows(link, passes * (warm_up + count));
            return times;
        }
        let timer = marks::timer_ticks();
        for pass in (0..passes).cycle().skip(round).take(passes) {
            let lengths = [warm_up, count];
            let [_, ticks] = match pass.checked_sub(regions.len()).map(|layer| &layers[layer]) {
                None => lengths.map(|count| time_region(link, count, regions[pass], timer)),
                Some(stretch) => link.hooks.with(Marks::of(&[stretch.from, stretch.to]), || {
                    lengths.map(|count| time_stretch(link, count, stretch, timer))
                }),
            };
            times[pass] = ticks.map(|ticks| ticks * link.tick_ns);
        }
        times
    });

    let whole = |part, name| Stretch { from: Mark::Send, to: Mark::Sent, part, name, layer: "MPI" };
    let series = |(pass, stretch): (usize, Stretch)| Series {
        stretch,
        ns: rounds.iter().map(|times| times[pass]).collect(),
    };
    let post = series((1, whole(Part::Post, "MPI post")));
    let wait = series((2, whole(Part::Completion, "MPI wait")));
    let layers: Vec<_> = (regions.len()..).zip(layers).map(series).collect();
    let (parts, layers) = match layers.is_empty() || route.is_fine() {
        true => (vec![post, wait], layers),
        false => (layers.into_iter().chain([wait]).collect(), Vec::new()),
    };
    Rounds { observed: rounds.iter().filter_map(|times| times[0]).collect(), parts, layers }
}

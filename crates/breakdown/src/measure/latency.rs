//! A ping-pong, with one stretch of it timed in each pass.

use laggard_mpi::Requests;

use super::link::{Link, PING, SMALL};
use super::marks::{self, Interval, Mark, Marks};
use super::route::{Route, Stretch};
use super::sum::{Rounds, Series};
use crate::Part;

/// Round trips in which the armed marks are stamped. `collect` follows each; with `at_send` it
/// follows the send, so that it sees a receive and the answer to it.
#[inline(always)]
fn trips<const MARKED: bool>(
    link: &Link,
    count: usize,
    armed: Marks,
    (polls, at_send): (bool, bool),
    mut collect: impl FnMut(),
) {
    let (out, mut back, mut request) = ([0; SMALL], [0; SMALL], Requests::default());
    let arm = |side| MARKED.then(|| marks::arm(armed.and(side)));
    let pass = |mark| MARKED.then(|| marks::pass(mark));
    let send = || {
        arm(Marks::SENDING);
        pass(Mark::Send);
        link.channel.send(&out, PING);
        pass(Mark::Sent);
    };
    for _ in 0..count {
        link.leads.then(send);
        (link.leads && at_send).then(&mut collect);
        arm(Marks::RECEIVING);
        if polls {
            // SAFETY: the request is finished right here.
            unsafe { link.channel.start_receive(&mut back, PING, &mut request) };
            pass(Mark::Test);
            while !link.channel.test(&mut request) {
                pass(Mark::Test);
            }
        } else {
            link.channel.receive(&mut back, PING);
        }
        pass(Mark::Received);
        (!link.leads).then(send);
        (!link.leads || !at_send).then(&mut collect);
    }
}

/// Watches some messages with all hooks in place.
pub fn find_route(link: &Link) -> Route {
    let mut messages = Vec::new();
    let count = ((50e6 / link.trip_ns) as usize).clamp(3, 101);
    link.hooks.with(Marks::ALL, || {
        trips::<true>(link, count, Marks::ALL, (false, false), || messages.push(marks::take_all()));
    });
    let [first, second] = link.exchange(Route::of(&messages).0.0);
    Route(Marks(first & second))
}

/// Rank 0 gets the result.
pub fn measure(link: &Link, route: Route, share: f64) -> Rounds {
    let (departure, arrival) = (route.departure(), route.arrival());
    let between = |from, to, part, name| Stretch { from, to, part, name, layer: "network" };
    let flight = between(departure, arrival, Part::Flight, "flight");
    let ends = [route.descent(), route.completion()].concat();
    let (parts, layers) = match route.is_fine() {
        true => (vec![between(arrival, departure, Part::Post, "both ends"), flight], ends),
        false => ([ends, vec![flight]].concat(), Vec::new()),
    };
    let stretches = [&parts[..], &layers].concat();

    let (count, warm_up) = Link::pass_length(link.trip_ns);
    let polls = arrival == Mark::Test;
    let observe = || {
        trips::<false>(link, warm_up, Marks::NONE, (polls, false), || ());
        let start = marks::now();
        trips::<false>(link, count, Marks::NONE, (polls, false), || ());
        Some(link.ns_since(start) / (2 * count) as f64)
    };
    let time = |stretch: &Stretch, timer: f64| {
        // Rank 0 times its wait for the answer, and rank 1 the time that it took to answer. The
        // difference is two flights, whatever their clocks say.
        let is_turn = stretch.part == Part::Flight && !link.leads;
        let (from, to) = if is_turn { (arrival, departure) } else { (stretch.from, stretch.to) };
        let armed = Marks::of(&[from, to]);
        let run = |count| {
            let mut interval = Interval::new(from, to);
            let at_send = (from, to) == (arrival, departure) && stretch.part != Part::Flight;
            trips::<true>(link, count + usize::from(at_send), armed, (polls, at_send), || {
                interval.collect()
            });
            interval.mean_ticks()
        };
        let ticks = link.hooks.with(armed, || [warm_up, count].map(run)[1]);
        // The timer's cost cancels in that difference, unless it is part of each poll: then it is
        // read half its length before the poll that finds the message, on average.
        let is_polled = stretch.part == Part::Flight && matches!(to, Mark::Test | Mark::PollIn);
        Some((ticks? - if is_polled { 0.0 } else { timer }) * link.tick_ns)
    };
    let own = link.repeat(400, share, |round| {
        let timer = marks::timer_ticks();
        let mut times = vec![None; stretches.len() + 1];
        // No pass is always the first after a pause.
        for pass in (0..times.len()).cycle().skip(round).take(times.len()) {
            times[pass] = stretches.get(pass).map_or_else(observe, |stretch| time(stretch, timer));
        }
        times
    });

    let [first, second] = link.exchange(own);
    let series = |(pass, &stretch): (usize, &Stretch)| {
        let sign = if stretch.part == Part::Flight { -1.0 } else { 1.0 };
        let both = first.iter().zip(&second);
        Series {
            stretch,
            ns: both.map(|(a, b)| Some((a[pass]? + sign * b[pass]?) / 2.0)).collect(),
        }
    };
    let mut all: Vec<_> = stretches.iter().enumerate().map(series).collect();
    Rounds {
        observed: first.iter().filter_map(|times| times[stretches.len()]).collect(),
        layers: all.split_off(parts.len()),
        parts: all,
    }
}

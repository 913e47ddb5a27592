//! A ping-pong, with one stretch of it timed in each pass.

use laggard_mpi::Requests;

use super::link::{Link, PING_TAG, PassLength, SMALL_MESSAGE_BYTES};
use super::marks::{self, Mark, MarkTimer, Marks};
use super::route::{Route, Stretch};
use super::sum::{Rounds, StretchTimes};
use crate::Part;

/// More rounds would not narrow the margin of error noticeably.
const MAX_ROUNDS: usize = 400;
/// The route is found by a majority of the messages that fit in this time, within these bounds.
const ROUTE_SEARCH_NS: f64 = 50e6;
const MIN_ROUTE_TRIPS: usize = 3;
const MAX_ROUTE_TRIPS: usize = 101;

#[derive(Clone, Copy, Default)]
struct TripStyle {
    /// Receive with `MPI_Irecv` and `MPI_Test`, as the library's own polls cannot be seen.
    polls: bool,
    /// Collect after each send, so as to see a receive and the answer to it.
    at_send: bool,
}

/// Round trips in which the armed marks are stamped. `collect` is called once for each.
#[inline(always)]
fn trips<const MARKED: bool>(
    link: &Link,
    count: usize,
    armed: Marks,
    TripStyle { polls, at_send }: TripStyle,
    mut collect: impl FnMut(),
) {
    let out = [0; SMALL_MESSAGE_BYTES];
    let mut back = [0; SMALL_MESSAGE_BYTES];
    let mut request = Requests::default();
    let arm = |side| MARKED.then(|| marks::arm(armed.and(side)));
    let pass = |mark| MARKED.then(|| marks::pass(mark));
    let send = || {
        arm(Marks::SENDING);
        pass(Mark::Send);
        link.channel.send(&out, PING_TAG);
        pass(Mark::Sent);
    };
    for _ in 0..count {
        link.leads.then(send);
        (link.leads && at_send).then(&mut collect);
        arm(Marks::RECEIVING);
        if polls {
            // SAFETY: the request is finished right here.
            unsafe { link.channel.start_receive(&mut back, PING_TAG, &mut request) };
            pass(Mark::Test);
            while !link.channel.test(&mut request) {
                pass(Mark::Test);
            }
        } else {
            link.channel.receive(&mut back, PING_TAG);
        }
        pass(Mark::Received);
        (!link.leads).then(send);
        (!link.leads || !at_send).then(&mut collect);
    }
}

/// Watches some messages with all hooks in place.
pub fn find_route(link: &Link) -> Route {
    let mut messages = Vec::new();
    let count = ((ROUTE_SEARCH_NS / link.trip_ns) as usize).clamp(MIN_ROUTE_TRIPS, MAX_ROUTE_TRIPS);
    link.hooks.with(Marks::ALL, || {
        trips::<true>(link, count, Marks::ALL, TripStyle::default(), || {
            messages.push(marks::take_all())
        });
    });
    let [first, second] = link.exchange(Route::of(&messages).0.0);
    Route(Marks(first & second))
}

/// The kinds of pass that a round is made of.
struct Passes<'a> {
    link: &'a Link<'a>,
    departure: Mark,
    arrival: Mark,
    length: PassLength,
}

impl Passes<'_> {
    fn style(&self, at_send: bool) -> TripStyle {
        TripStyle { polls: self.arrival == Mark::Test, at_send }
    }

    /// The nanoseconds of half a round trip, with no inner timer.
    fn observe(&self) -> f64 {
        let style = self.style(false);
        trips::<false>(self.link, self.length.warm_up, Marks::NONE, style, || ());
        let start = marks::now();
        trips::<false>(self.link, self.length.timed, Marks::NONE, style, || ());
        self.link.ns_since(start) / (2 * self.length.timed) as f64
    }

    /// This rank's nanoseconds for one stretch. `timer_ticks` is what reading the clock costs.
    fn time(&self, stretch: &Stretch, timer_ticks: f64) -> Option<f64> {
        let link = self.link;
        let is_flight = stretch.part == Part::Flight;
        // Rank 0 times its wait for the answer, and rank 1 the time that it took to answer. The
        // difference is two flights, whatever their clocks say.
        let answering = (self.arrival, self.departure);
        let (from, to) =
            if is_flight && !link.leads { answering } else { (stretch.from, stretch.to) };
        let armed = Marks::of(&[from, to]);
        let style = self.style((from, to) == answering && !is_flight);
        let mean_ticks = |count: usize| {
            let mut interval = MarkTimer::new(from, to);
            let count = count + usize::from(style.at_send);
            trips::<true>(link, count, armed, style, || interval.collect());
            interval.mean_ticks()
        };
        let ticks = link.hooks.with(armed, || self.length.run(mean_ticks));
        // The timer's cost cancels in that difference, unless it is part of each poll: then it is
        // read half its length before the poll that finds the message, on average.
        let is_polled = is_flight && matches!(to, Mark::Test | Mark::PollIn);
        Some((ticks? - if is_polled { 0.0 } else { timer_ticks }) * link.tick_ns)
    }

    /// The time of each stretch, and last the observed total.
    fn round(&self, stretches: &[Stretch], round: usize) -> Vec<Option<f64>> {
        let timer_ticks = marks::timer_ticks();
        let mut times = vec![None; stretches.len() + 1];
        // No pass is always the first after a pause.
        for pass in (0..times.len()).cycle().skip(round).take(times.len()) {
            times[pass] = match stretches.get(pass) {
                Some(stretch) => self.time(stretch, timer_ticks),
                None => Some(self.observe()),
            };
        }
        times
    }
}

/// Rank 0 gets the result.
pub fn measure(link: &Link, route: Route, deadline: f64) -> Rounds {
    let departure = route.departure();
    let arrival = route.arrival();
    let between = |from, to, part, name| Stretch { from, to, part, name, layer: "network" };
    let flight = between(departure, arrival, Part::Flight, "flight");
    let ends = [route.descent(), route.completion()].concat();
    let (parts, layers) = if route.has_short_stretches() {
        (vec![between(arrival, departure, Part::Post, "both ends"), flight], ends)
    } else {
        ([ends, vec![flight]].concat(), Vec::new())
    };
    let stretches = [&parts[..], &layers].concat();

    let passes = Passes { link, departure, arrival, length: PassLength::for_step(link.trip_ns) };
    let own = link.repeat(MAX_ROUNDS, deadline, |round| passes.round(&stretches, round));

    let [first, second] = link.exchange(own);
    let mut all = Vec::new();
    for (pass, &stretch) in stretches.iter().enumerate() {
        // A flight is half the difference of the ranks' times, and any other stretch their mean.
        let sign = if stretch.part == Part::Flight { -1.0 } else { 1.0 };
        let both = first.iter().zip(&second);
        let ns = both.map(|(a, b)| Some((a[pass]? + sign * b[pass]?) / 2.0)).collect();
        all.push(StretchTimes { stretch, ns });
    }
    Rounds {
        observed: first.iter().filter_map(|times| times[stretches.len()]).collect(),
        layers: all.split_off(parts.len()),
        parts: all,
    }
}

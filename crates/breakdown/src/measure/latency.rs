//! A ping-pong, with one stretch of it timed in each pass.

use laggard_mpi::Requests;

use super::link::{Link, PING_TAG, PassLength, SMALL_MESSAGE_BYTES};
use super::marks::{self, Mark, MarkTimer, Marks};
use super::round::{Round, TimedPass};
use super::route::{Route, Stretch};
use super::sum::{Rounds, StretchTimes};
use crate::Part;

/// More rounds would not narrow the margin of error noticeably.
const MAX_ROUNDS: usize = 400;
/// The route is found by a majority of the messages that fit in this time, within these bounds.
const ROUTE_SEARCH_NS: f64 = 50e6;
const MIN_ROUTE_TRIPS: usize = 3;
const MAX_ROUTE_TRIPS: usize = 101;

/// Round trips in which the armed marks are stamped. `collect` is called once for each. With `polls`,
/// it receives with `MPI_Irecv` and `MPI_Test`, as the library's own polls cannot be seen.
#[inline(always)]
fn trips<const MARKED: bool>(
    link: &Link,
    count: usize,
    armed: Marks,
    polls: bool,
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
        collect();
    }
}

/// Watches some messages with all hooks in place.
pub fn find_route(link: &Link) -> Route {
    let mut messages = Vec::new();
    let count = ((ROUTE_SEARCH_NS / link.trip_ns) as usize).clamp(MIN_ROUTE_TRIPS, MAX_ROUTE_TRIPS);
    link.hooks.with(Marks::ALL, || {
        trips::<true>(link, count, Marks::ALL, false, || messages.push(marks::take_all()));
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
    fn polls(&self) -> bool {
        self.arrival == Mark::Test
    }

    /// The nanoseconds of half a round trip, with no inner timer.
    fn observe(&self) -> f64 {
        trips::<false>(self.link, self.length.warm_up, Marks::NONE, self.polls(), || ());
        let start = marks::now();
        trips::<false>(self.link, self.length.timed, Marks::NONE, self.polls(), || ());
        self.link.ns_since(start) / (2 * self.length.timed) as f64
    }

    /// A pass with the clock read at the armed marks, if any.
    fn run(&self, from: Mark, to: Mark, armed: Marks) -> TimedPass {
        let link = self.link;
        let pass = |count: usize| {
            let mut interval = MarkTimer::new(from, to);
            let start = marks::now();
            trips::<true>(link, count, armed, self.polls(), || interval.collect());
            let whole_ns = link.ns_since(start) / (2 * count) as f64;
            TimedPass {
                stretch_ns: interval.mean_ticks().map(|ticks| ticks * link.tick_ns),
                whole_ns,
            }
        };
        link.hooks.with(armed, || self.length.run(pass))
    }

    /// This rank's pass for one stretch.
    fn time(&self, stretch: &Stretch) -> TimedPass {
        // Rank 0 times its wait for the answer, and rank 1 the time that it took to answer. The
        // difference is two flights, whatever their clocks say.
        let (from, to) = match stretch.part == Part::Flight && !self.link.leads {
            true => (self.arrival, self.departure),
            false => (stretch.from, stretch.to),
        };
        self.run(from, to, Marks::of(&[from, to]))
    }

    fn round(&self, stretches: &[Stretch], round: usize) -> Round {
        let mut result = Round::new(self.link, stretches.len());
        // No pass is always the first after a pause.
        let passes = stretches.len() + 2;
        for pass in (0..passes).cycle().skip(round).take(passes) {
            match pass.checked_sub(stretches.len()) {
                None => result.passes[pass] = self.time(&stretches[pass]),
                Some(0) => {
                    result.unarmed_ns = self.run(Mark::Send, Mark::Sent, Marks::NONE).whole_ns
                }
                Some(_) => result.observed_ns = self.observe(),
            }
        }
        result
    }
}

/// Rank 0 gets the result.
pub fn measure(link: &Link, route: Route, deadline: f64) -> Rounds {
    let departure = route.departure();
    let arrival = route.arrival();
    let flight = Stretch {
        from: departure,
        to: arrival,
        part: Part::Flight,
        name: "flight",
        layer: "network",
    };
    let stretches = [route.descent(), route.completion(), vec![flight]].concat();
    let passes = Passes { link, departure, arrival, length: PassLength::for_step(link.trip_ns) };
    let own = link.repeat(MAX_ROUNDS, deadline, |round| passes.round(&stretches, round));

    let [first, second] = link.exchange(own);
    let step_ns = link.trip_ns / 2.0;
    let mut parts = Vec::new();
    for (pass, &stretch) in stretches.iter().enumerate() {
        let time = |(first, second): (&Round, &Round)| {
            let own = first.passes[pass].stretch_ns?;
            let other = second.passes[pass].stretch_ns?;
            // A flight is half the difference of the ranks' times, and any other stretch their mean.
            Some(match stretch.part {
                Part::Flight => first.net_flight_ns(pass, step_ns, (own - other) / 2.0),
                _ => first.net_ns(pass, step_ns, own.midpoint(other)),
            })
        };
        parts.push(StretchTimes { stretch, ns: first.iter().zip(&second).map(time).collect() });
    }
    let observed = first.iter().map(|round| round.observed_ns).collect();
    Rounds { observed, parts, is_split: route.has_short_stretches() }
}

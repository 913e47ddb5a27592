//! Which marks the messages of this library pass, and what the stretches between them are called.

use super::marks::{Mark, Mark::*, Marks, Stamps};
use crate::{Notice, Part};

/// The way from one mark to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stretch {
    pub from: Mark,
    pub to: Mark,
    pub part: Part,
    pub name: &'static str,
    pub layer: &'static str,
}

/// A layer that a send goes through.
#[derive(Clone, Copy)]
struct SendLayer {
    enter: Mark,
    leave: Mark,
    /// The name of its component.
    name: &'static str,
    layer: &'static str,
}

impl SendLayer {
    fn stretch(self, from: Mark, to: Mark) -> Stretch {
        Stretch { from, to, part: Part::Post, name: self.name, layer: self.layer }
    }
}

/// Outermost first.
const LAYERS: [SendLayer; 4] = [
    SendLayer { enter: Send, leave: Sent, name: "MPI post", layer: "MPI" },
    SendLayer { enter: UcpIn, leave: UcpOut, name: "UCP post", layer: "UCP" },
    SendLayer { enter: UctIn, leave: UctOut, name: "UCT post", layer: "UCT" },
    SendLayer { enter: WriteIn, leave: WriteOut, name: "send system call", layer: "kernel" },
];

/// The marks that messages are known to pass.
#[derive(Clone, Copy, Debug)]
pub struct Route(pub Marks);

impl Route {
    /// Keeps the marks that most of these messages passed, in the right order.
    pub fn of(messages: &[Stamps]) -> Route {
        let ordered = |marks: &[Mark]| {
            let keeps_order = |stamps: &&Stamps| {
                let stamps = marks.iter().map(|&mark| stamps[mark as usize]);
                stamps.clone().all(|ticks| ticks != 0) && stamps.is_sorted()
            };
            2 * messages.iter().filter(keeps_order).count() > messages.len()
        };
        let mut seen = vec![Send, Sent, Received];
        let mut add = |marks: &[Mark], is_possible: bool| {
            let is_seen = is_possible && ordered(marks);
            seen.extend(marks.iter().filter(|_| is_seen));
            is_seen
        };
        let ucp = add(&[UcpIn, UcpOut], true);
        add(&[UcpIn, UctIn, UctOut, UcpOut], ucp);
        add(&[WriteIn, WriteOut], true);
        let reads = add(&[ReadIn, ReadOut], true);
        // A library may poll UCX, as one of several ways, although the messages take another.
        let polls = add(&[PollIn, PollOut], ucp);
        add(&[if reads { ReadOut } else { PollIn }, HandlerIn, HandlerOut, PollOut], polls);
        add(&[Match], true);
        Route(Marks::of(&seen))
    }

    fn layers(self) -> Vec<SendLayer> {
        let mut layers: Vec<_> =
            LAYERS.into_iter().filter(|layer| self.0.has(layer.enter)).collect();
        if self.0.has(UcpIn) && !self.0.has(UctIn) {
            // UCT's time cannot be told from UCP's.
            layers[1] = SendLayer { name: "UCX post", layer: "UCX", ..layers[1] };
        }
        layers
    }

    /// Whether the stretches are many and short, as in UCX.
    pub fn has_short_stretches(self) -> bool {
        self.0.has(UcpIn)
    }

    /// Where the message leaves the sender. What that does afterwards overlaps the flight.
    pub fn departure(self) -> Mark {
        self.layers().last().map_or(Sent, |layer| layer.leave)
    }

    /// Where the receiver has found it. A mark that each poll passes is the last resort, since it
    /// changes how the two ranks contend for memory.
    pub fn arrival(self) -> Mark {
        [ReadIn, HandlerIn, Match, PollIn]
            .into_iter()
            .find(|&mark| self.0.has(mark))
            .unwrap_or(Test)
    }

    /// From the start of a send to the departure.
    pub fn descent(self) -> Vec<Stretch> {
        let layers = self.layers();
        let ends = layers.iter().skip(1).map(|layer| layer.enter).chain([self.departure()]);
        layers.iter().zip(ends).map(|(layer, to)| layer.stretch(layer.enter, to)).collect()
    }

    /// From the departure to the end of the send.
    pub fn ascent(self) -> Vec<Stretch> {
        let layers = self.layers();
        let outer_and_inner = layers.iter().zip(layers.iter().skip(1));
        outer_and_inner
            .rev()
            .map(|(outer, inner)| outer.stretch(inner.leave, outer.leave))
            .collect()
    }

    /// From the arrival to the end of the receive.
    pub fn completion(self) -> Vec<Stretch> {
        let mut stretches = Vec::new();
        let mut from = self.arrival();
        let mut reach = |to, name, layer| {
            if self.0.has(to) && to != from {
                stretches.push(Stretch { from, to, part: Part::Completion, name, layer });
                from = to;
            }
        };
        reach(ReadOut, "receive system call", "kernel");
        reach(HandlerIn, "UCT progress", "UCT");
        reach(HandlerOut, "UCP progress", "UCP");
        match self.0.has(HandlerOut) {
            true => reach(PollOut, "UCT progress", "UCT"),
            false => reach(PollOut, "UCX progress", "UCX"),
        }
        reach(Received, "MPI completion", "MPI");
        stretches
    }

    /// What could not be split.
    pub fn notices(self) -> Vec<Notice> {
        let has = |mark| self.0.has(mark);
        let mut unsplit = Vec::new();
        if has(UcpIn) && !(has(UctIn) && has(HandlerIn)) {
            unsplit.push("UCP and UCT could not be told apart where a component is named UCX.");
        }
        if has(WriteIn) && !has(ReadIn) {
            unsplit.push("The receiver's system calls were not seen, and are in its completion.");
        }
        if !has(UcpIn) && !has(WriteIn) {
            unsplit.push("The library's own transport could not be split from MPI: both are in the post and the completion.");
        }
        let mut notices: Vec<_> =
            unsplit.iter().map(|text| Notice::new("not_split", *text)).collect();
        if self.arrival() == Test {
            let text = "The library's own polls cannot be seen, so messages were received with MPI_Irecv and MPI_Test.";
            notices.push(Notice::new("polled", text));
        }
        notices
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(passed: &[Mark]) -> Route {
        let mut stamps = Stamps::default();
        (1..).zip(passed).for_each(|(ticks, &mark)| stamps[mark as usize] = ticks);
        Route::of(&[stamps, Stamps::default(), stamps])
    }

    #[track_caller]
    fn check(passed: &[Mark], names: &str, notices: usize) {
        let route = route(passed);
        let send = [route.descent(), route.ascent()].concat();
        let receive = route.completion();
        for (way, from, to) in [(&send, Send, Sent), (&receive, route.arrival(), Received)] {
            assert!(way.windows(2).all(|pair| pair[0].to == pair[1].from));
            assert_eq!((way[0].from, way[way.len() - 1].to), (from, to));
        }
        let layers: Vec<_> = send.iter().chain(&receive).map(|stretch| stretch.layer).collect();
        assert_eq!((layers.join(" ").as_str(), route.notices().len()), (names, notices));
    }

    #[test]
    fn stretches_follow_one_another_whatever_was_seen() {
        check(&[], "MPI MPI", 2);
        check(&[PollIn, Match, PollOut], "MPI MPI", 1);
        check(&[WriteIn, WriteOut, ReadIn, ReadOut, Match], "MPI kernel MPI kernel MPI", 0);
        check(&[UcpIn, UcpOut, PollIn, PollOut], "MPI UCX MPI UCX MPI", 1);
        let ucx = [UcpIn, UctIn, UctOut, UcpOut, PollIn, HandlerIn, HandlerOut, PollOut];
        check(&ucx, "MPI UCP UCT UCP MPI UCP UCT MPI", 0);
        let late_poll = [UcpIn, UctIn, UctOut, UcpOut, HandlerIn, HandlerOut, PollIn, PollOut];
        check(&late_poll, "MPI UCP UCT UCP MPI UCX MPI", 1);
    }
}

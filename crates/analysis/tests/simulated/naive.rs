//! The formulas of `docs/method.md` as they stand, with no thought of speed: for single-threaded
//! ranks, messages and blocking collectives.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use laggard_analysis::WaitKind;
use laggard_model::*;
use laggard_output::Report;

/// A rank and one of its segments.
type At = (usize, usize);

/// Seconds by quantity, kind, path and rank.
pub type Table = BTreeMap<(&'static str, Option<WaitKind>, String, usize), f64>;

#[derive(Clone, Copy)]
struct Wait {
    kind: WaitKind,
    time: Nanos,
    cause: At,
    /// The earliest end among those that synchronise.
    met: Nanos,
}

struct SyncPoint {
    at: At,
    peers: Vec<usize>,
    completion: Nanos,
    /// The wait in the same call, if any, is with another peer and comes after this point.
    is_cause: bool,
}

struct Analysis<'a> {
    run: &'a Run,
    waits: BTreeMap<At, Wait>,
    points: Vec<SyncPoint>,
}

impl Analysis<'_> {
    fn timeline(&self, rank: usize) -> &Timeline {
        &self.run.processes[rank].threads[0]
    }

    fn enter(&self, at: At) -> Nanos {
        self.timeline(at.0).times[at.1]
    }

    fn leave(&self, at: At) -> Nanos {
        self.timeline(at.0).times[at.1 + 1]
    }

    fn offer(&mut self, kind: WaitKind, at: At, cause: At, met: Option<Nanos>) {
        let time = self.enter(cause).min(self.leave(at)) - self.enter(at);
        let met = met.unwrap_or(self.leave(at).min(self.leave(cause)));
        let order = |wait: &Wait| (Reverse(wait.time), wait.kind, wait.cause);
        let wait = Wait { kind, time, cause, met };
        if time > 0 && self.waits.get(&at).is_none_or(|known| order(&wait) < order(known)) {
            self.waits.insert(at, wait);
        }
    }

    fn messages(&mut self) {
        let ranks = self.run.processes.len();
        for (from, to) in (0..ranks * ranks).map(|pair| (pair / ranks, pair % ranks)) {
            let with = |list: &[Message], peer| -> Vec<Message> {
                list.iter().copied().filter(|m| m.envelope.peer.index() == peer).collect()
            };
            let (sends, receives) =
                (with(&self.timeline(from).sends, to), with(&self.timeline(to).receives, from));
            for (send, receive) in sends.into_iter().zip(receives) {
                self.offer(
                    WaitKind::LateSender,
                    (to, receive.completion.index()),
                    (from, send.start.index()),
                    None,
                );
                let (done, post) = ((from, send.completion.index()), (to, receive.start.index()));
                if send.blocks && self.enter(post) < self.leave(done) {
                    self.offer(WaitKind::LateReceiver, done, post, None);
                }
            }
        }
    }

    fn collective(&mut self, op: CollectiveOp, parts: &[At], root: Option<At>) {
        let latest = |me: &Self, parts: &[At]| {
            *parts.iter().min_by_key(|&&at| Reverse(me.enter(at))).unwrap()
        };
        let cause = latest(self, parts);
        let kind = match (op, root) {
            (CollectiveOp::OneToAll, Some(root)) => {
                let waiters = parts.iter().filter(|&&at| self.enter(at) < self.enter(root));
                let met = waiters.map(|&at| self.leave(at)).min();
                return parts
                    .iter()
                    .for_each(|&at| self.offer(WaitKind::LateBroadcast, at, root, met));
            }
            (_, Some(root)) => return self.offer(WaitKind::EarlyReduce, root, cause, None),
            (CollectiveOp::Scan, _) => {
                let wait = |q: usize| {
                    self.offer(WaitKind::EarlyScan, parts[q], latest(self, &parts[..=q]), None)
                };
                return (0..parts.len()).for_each(wait);
            }
            (CollectiveOp::Init, _) => None,
            (CollectiveOp::Finalize, _) => Some(WaitKind::WaitAtFinalize),
            (CollectiveOp::Barrier, _) => Some(WaitKind::WaitAtBarrier),
            _ => Some(WaitKind::WaitAtNxn),
        };
        let met = parts.iter().map(|&at| self.leave(at)).min().unwrap();
        for &at in parts {
            kind.inspect(|&kind| self.offer(kind, at, cause, Some(met)));
            let peers = parts.iter().map(|part| part.0).collect();
            self.points.push(SyncPoint {
                at,
                peers,
                completion: self.leave(at) - met,
                is_cause: false,
            });
        }
    }

    fn collectives(&mut self) {
        for (comm, communicator) in self.run.communicators.iter().enumerate() {
            let of = |rank: &Rank| -> Vec<Collective> {
                let all = self.timeline(rank.index()).collectives.iter();
                all.copied().filter(|c| c.comm.index() == comm).collect()
            };
            let lists: Vec<_> = communicator.members.iter().map(of).collect();
            for (k, first) in lists[0].iter().enumerate() {
                let members = communicator.members.iter().zip(&lists);
                let parts: Vec<At> =
                    members.map(|(rank, list)| (rank.index(), list[k].start.index())).collect();
                let root =
                    parts.iter().copied().find(|part| first.root == Some(Rank(part.0 as u32)));
                self.collective(first.op, &parts, root);
            }
        }
    }

    fn add(&self, profile: &mut BTreeMap<PathId, f64>, at: At, time: Nanos) {
        let timeline = self.timeline(at.0);
        let shares = match timeline.activities[at.1].path() {
            Ok(path) => vec![(path, 1.0)],
            Err(distribution) => timeline.distributions[distribution.index()].shares.clone(),
        };
        for (path, share) in shares {
            *profile.entry(path).or_default() += time as f64 * f64::from(share);
        }
    }

    fn busy(&self, at: At) -> Nanos {
        self.leave(at) - self.enter(at) - self.waits.get(&at).map_or(0, |wait| wait.time)
    }

    /// The profile and the waits since the last synchronisation with a peer.
    fn interval(&self, end: At, peer: usize) -> (BTreeMap<PathId, f64>, Vec<At>) {
        let earlier = |p: &&SyncPoint| p.at.0 == end.0 && p.at.1 < end.1 && p.peers.contains(&peer);
        let start =
            self.points.iter().filter(earlier).max_by_key(|p| (p.at.1, !p.is_cause)).unwrap();
        let mut profile = BTreeMap::new();
        self.add(&mut profile, start.at, start.completion.min(self.busy(start.at)));
        (start.at.1 + 1..end.1).for_each(|segment| {
            self.add(&mut profile, (end.0, segment), self.busy((end.0, segment)))
        });
        let first = (end.0, start.at.1 + usize::from(!start.is_cause));
        (profile, self.waits.range(first..end).map(|wait| *wait.0).collect())
    }
}

pub fn analyse(run: &Run) -> Table {
    let mut analysis = Analysis { run, waits: BTreeMap::new(), points: Vec::new() };
    analysis.messages();
    analysis.collectives();
    for (at, wait) in analysis.waits.clone() {
        for (own, other) in [(at, wait.cause), (wait.cause, at)] {
            let completion =
                (analysis.leave(own) - wait.met.max(analysis.enter(wait.cause))).max(0);
            analysis.points.push(SyncPoint {
                at: own,
                peers: vec![other.0],
                completion,
                is_cause: own != at,
            });
        }
    }

    let mut table = Table::new();
    let mut book = |what, kind, path: Option<PathId>, rank, time: f64| {
        let path = path.map_or(String::new(), |path| run.tree.names(path).join("/"));
        *table.entry((what, kind, path, rank)).or_default() += time / 1e9;
    };
    let mut later = BTreeMap::<At, BTreeMap<WaitKind, f64>>::new();
    let mut propagating = BTreeMap::<At, f64>::new();
    let mut order: Vec<_> = analysis.waits.iter().collect();
    // A wait in the call that caused another can end after that one, but is never in its interval.
    order.sort_by_key(|(_, wait)| Reverse(analysis.enter(wait.cause)));
    for (&at, &Wait { kind, time, cause, .. }) in order {
        let (own, _) = analysis.interval(at, cause.0);
        let (mut delay, earlier) = analysis.interval(cause, at.0);
        delay
            .iter_mut()
            .for_each(|(path, time)| *time = (*time - own.get(path).unwrap_or(&0.0)).max(0.0));
        let waited: f64 = earlier.iter().map(|u| analysis.waits[u].time as f64).sum();
        let (time, whole) = (time as f64, waited + delay.values().sum::<f64>());
        let (scale, follows) = ((time / whole).min(1.0), later.remove(&at).unwrap_or_default());
        let path = analysis.timeline(at.0).activities[at.1].path().ok();
        book("wait", Some(kind), path, at.0, time);
        book("indirect", Some(kind), path, at.0, scale * waited);
        book("propagating", Some(kind), path, at.0, propagating.get(&at).copied().unwrap_or(0.0));
        book("unexplained", None, None, 0, time - scale * whole);
        if whole == 0.0 {
            book("unexplained", None, None, 0, follows.values().sum());
            continue;
        }
        for (&path, &time) in &delay {
            book("short", Some(kind), Some(path), cause.0, scale * time);
            follows.iter().for_each(|(&k, phi)| {
                book("long", Some(k), Some(path), cause.0, phi / whole * time)
            });
        }
        for u in earlier {
            let (time, phi) = (analysis.waits[&u].time as f64, later.entry(u).or_default());
            *phi.entry(kind).or_default() += scale * time;
            follows
                .iter()
                .for_each(|(&k, later)| *phi.entry(k).or_default() += later / whole * time);
            propagating
                .entry(u)
                .and_modify(|most| *most = most.max(scale * time))
                .or_insert(scale * time);
        }
    }

    let ends =
        (0..run.processes.len()).map(|rank| (rank, analysis.timeline(rank).activities.len() - 1));
    let mut at = ends.min_by_key(|&at| Reverse(analysis.enter(at))).unwrap();
    while at.1 > 0 {
        at.1 -= 1;
        let mut profile = BTreeMap::new();
        analysis.add(&mut profile, at, analysis.busy(at));
        profile.into_iter().for_each(|(path, time)| book("critical", None, Some(path), at.0, time));
        at = analysis.waits.get(&at).map_or(at, |wait| wait.cause);
    }
    table
}

pub fn tabulate(report: &Report) -> Table {
    let mut table =
        Table::from([(("unexplained", None, String::new(), 0), report.unexplained_seconds)]);
    let mut book = |what, kind, path: &laggard_analysis::Path, rank: u32, seconds| {
        assert!(table.insert((what, kind, path.join("/"), rank as usize), seconds).is_none());
    };
    for row in &report.waits {
        book("wait", Some(row.kind), &row.path, row.rank, row.seconds);
        book("indirect", Some(row.kind), &row.path, row.rank, row.classes.indirect_seconds);
        book("propagating", Some(row.kind), &row.path, row.rank, row.classes.propagating_seconds);
    }
    for row in &report.delays {
        book("short", Some(row.kind), &row.path, row.rank, row.short_term_seconds);
        book("long", Some(row.kind), &row.path, row.rank, row.long_term_seconds);
    }
    report
        .critical_path
        .iter()
        .for_each(|row| book("critical", None, &row.path, row.rank, row.seconds));
    table
}

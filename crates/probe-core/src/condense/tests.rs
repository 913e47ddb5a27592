//! Random programs go through the condenser, and what the reader finds is compared with them.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use laggard_format::Handle;
use laggard_format::chunk::{self, Reader};
use laggard_format::event::{ANY, CallRecord, Codec, MAX_EVENT_BYTES, RESTART_TAG};
use proptest::prelude::*;

use super::room::{Filling, Moment};
use super::*;
use crate::testing::seeded;

const COMM: Handle = Handle(0x5555_0000_1000);
/// The ticks from each call to the next, which are nanoseconds.
const STEP: u64 = 20_000;

/// A thread's raw records. The bytes of each operation are its number in its channel.
#[derive(Default)]
struct Program {
    records: Vec<Vec<u8>>,
    calls: Vec<Vec<CallRecord>>,
    numbers: HashMap<(bool, i32), u64>,
    open: BTreeMap<u64, Event>,
}

impl Program {
    fn new() -> Program {
        let function = "MPI_Any".to_owned();
        let site = Definition::Site { site: 0, function, frames: vec![7], whole: true };
        Program { records: vec![raw::of_definition(&site)], ..Program::default() }
    }

    fn now(&self) -> Ticks {
        Ticks(self.calls.len() as u64 * STEP)
    }

    fn event(&mut self, event: Event) {
        let mut room = [0; MAX_EVENT_BYTES];
        let length = event.store(&mut room);
        self.records.push(room[..length].to_vec());
    }

    fn enter(&mut self, events: &[Event]) {
        let mut room = [0; MAX_EVENT_BYTES];
        let length = raw::store_enter(0, self.now(), &mut room);
        self.records.push(room[..length].to_vec());
        events.iter().for_each(|&event| self.event(event));
    }

    fn call(&mut self, events: &[Event]) {
        let events = [events, &[Event::Leave { time: Ticks(self.now().0 + 100) }]].concat();
        self.enter(&events);
        let enter = CallRecord::Enter(0, self.now());
        self.calls
            .push([enter].into_iter().chain(events.into_iter().map(CallRecord::Event)).collect());
    }

    fn number(&mut self, is_send: bool, tag: i32) -> u64 {
        let next = self.numbers.entry((is_send, tag)).or_default();
        *next += 1;
        *next
    }

    fn step(&mut self, kind: u8, tag: i32, handle: u64) {
        let request = Handle(handle);
        let send = Event::Send { comm: COMM, peer: 1, tag };
        if let Some(completion) = self.open.remove(&handle) {
            return self.call(&[completion]);
        }
        let bytes = self.number(kind < 2, tag);
        let status = Event::Status { peer: 1, tag, bytes };
        let started = Event::Request { request };
        match kind {
            0 => return self.call(&[send, Event::Sent { bytes }]),
            1 => self.call(&[send, Event::Sent { bytes }, started]),
            2 => return self.call(&[Event::Receive { comm: COMM, peer: ANY, tag }, status]),
            _ => self.call(&[Event::Receive { comm: COMM, peer: 1, tag }, started]),
        }
        self.open.insert(handle, Event::Complete { request, peer: 1, tag, bytes });
    }

    /// Condenses it in batches of this many records, and shows the thread at the end.
    fn condense(&self, batch: usize, room: Room) -> (Vec<Vec<u8>>, Vec<Total>) {
        let persistent = PersistentRequests::default();
        let around = Surroundings {
            room,
            persistent: &persistent,
            has_other_callers: false,
            ticks_per_nanosecond: 1.0,
        };
        let mut condenser = Condenser::new(0);
        let mut file = chunk::file_header();
        for records in self.records.chunks(batch) {
            condenser.add(&records.concat(), &around);
            file.append(condenser.chunks());
        }
        condenser.show(Ticks(self.now().0 + 1_000_000_000), false, &around);
        file.append(condenser.chunks());
        let mut reader = Reader::new(&file[..]).unwrap();
        let next = || Some(reader.next_chunk().unwrap()?.payload.to_vec());
        (std::iter::from_fn(next).collect(), condenser.take_totals())
    }
}

fn decode(payloads: &[Vec<u8>]) -> Vec<CallRecord> {
    let mut codec = Codec::default();
    let mut records = Vec::new();
    for payload in payloads {
        let mut input = &payload[..];
        while !input.is_empty() {
            records.push(codec.get(&mut input).unwrap());
        }
    }
    records.retain(|record| !matches!(record, CallRecord::Definition(_)));
    records
}

fn windows() -> Room {
    let filling = Filling { size: 2 << 20, limit: 4 << 20, age: Duration::ZERO };
    filling.room(16, || Moment { ticks: Ticks(0), ticks_per_nanosecond: 0.05, shared: 0 })
}

fn random_program() -> impl Strategy<Value = Vec<(u8, i32, u64)>> {
    prop::collection::vec((0..4u8, 0..3, 1..6u64), 300..600)
}

fn program_of(steps: &[(u8, i32, u64)]) -> Program {
    let mut program = Program::new();
    steps.iter().for_each(|&(kind, tag, handle)| program.step(kind, tag, handle));
    program
}

/// Numbers the operations as the analysis does, checks each against its own number, and gives the
/// numbers at the end and the requests that are open.
fn replay(records: &[CallRecord]) -> (HashMap<(bool, i32), u64>, Vec<u64>) {
    let mut numbers = HashMap::<(bool, i32), u64>::new();
    let mut open = BTreeMap::new();
    let mut latest = 0;
    for record in records {
        let mut add = |is_send, tag, count| {
            *numbers.entry((is_send, tag)).and_modify(|own| *own += count).or_insert(count)
        };
        let &CallRecord::Event(event) = record else { continue };
        match event {
            Event::SkippedSends { tag, count, .. } => _ = add(true, tag, count),
            Event::SkippedReceives { tag, count, .. } => _ = add(false, tag, count),
            Event::Send { tag, .. } => latest = add(true, tag, 1),
            Event::Receive { tag, .. } => latest = add(false, tag, 1),
            Event::Sent { bytes } | Event::Status { bytes, .. } => assert_eq!(bytes, latest),
            Event::Request { request } => assert_eq!(open.insert(request.0, latest), None),
            Event::Complete { request, bytes, .. } => {
                assert_eq!(open.remove(&request.0), Some(bytes))
            }
            _ => {}
        }
    }
    (numbers, open.into_keys().collect())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn with_room_every_call_comes_back(steps in random_program(), batch in 1..200usize) {
        let program = program_of(&steps);
        let (payloads, totals) = program.condense(batch, Room::All);
        prop_assert_eq!(decode(&payloads), program.calls.concat());
        prop_assert!(totals.is_empty());
    }

    #[test]
    fn across_windows_messages_keep_their_numbers_and_totals_are_exact(
        steps in random_program(),
        batch in 1..200usize,
    ) {
        let program = program_of(&steps);
        let (payloads, totals) = program.condense(batch, windows());
        let records = decode(&payloads);
        let open: Vec<u64> = program.open.keys().copied().collect();
        prop_assert_eq!(replay(&records), (program.numbers.clone(), open));
        let mut is_detailed = true;
        let mut detailed = 0;
        let mut windows = 0;
        for record in &records {
            if let CallRecord::Event(Event::Switch { mode, .. }) = record {
                is_detailed = *mode == Mode::Detail;
                windows += u32::from(is_detailed);
            }
            detailed += u64::from(is_detailed && matches!(record, CallRecord::Enter(..)));
        }
        prop_assert!(windows >= 3);
        prop_assert_eq!(detailed + totals[0].count, program.calls.len() as u64);
    }
}

#[test]
fn a_loop_takes_few_bytes_and_can_be_read_from_each_restart() {
    let mut program = Program::new();
    for turn in 0..60_000 {
        program.call(&[
            Event::Send { comm: COMM, peer: turn % 6, tag: 9 },
            Event::Sent { bytes: 800 },
        ]);
    }
    let (payloads, _) = program.condense(5000, Room::All);
    // The slot and the leave take a byte each, and the long gap three.
    assert!(payloads.concat().len() < 60_000 * 51 / 10);
    let restarts = (0..payloads.len()).filter(|&index| payloads[index][0] == RESTART_TAG);
    assert!(restarts.clone().count() >= 3);
    let all = program.calls.concat();
    restarts.into_iter().for_each(|first| assert!(all.ends_with(&decode(&payloads[first..]))));
}

#[test]
fn a_summary_shows_only_the_counts_the_open_requests_and_the_call_that_is_stuck() {
    let mut program = Program::new();
    program.event(Event::Switch { time: Ticks(0), mode: Mode::Counted });
    (0..1000).for_each(|_| program.step(0, 1, 1));
    program.step(3, 2, 5);
    let stuck = Event::Probe { comm: COMM, peer: 1, tag: 8 };
    program.enter(&[stuck]);
    let (payloads, totals) = program.condense(77, Room::All);
    let records = decode(&payloads);
    assert!(payloads.concat().len() < 100);
    assert_eq!(replay(&records), (program.numbers.clone(), vec![5]));
    assert!(records.ends_with(&[CallRecord::Enter(0, program.now()), CallRecord::Event(stuck)]));
    assert_eq!((totals[0].count, totals[0].bytes_sent), (1001, 500_500));
}

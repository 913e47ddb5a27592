//! What is written is read back, and damage is never taken for data.

use laggard_format::chunk::{self, Kind, ReadError, Reader};
use laggard_format::event::{self, CallRecord, Definition, Event, MAX_EVENT_BYTES, RankRun};
use laggard_format::sample::{self, MAX_FRAMES, MAX_SAMPLE_BYTES, Sample, State};
use laggard_format::{Handle, Ticks};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn file(chunks: &[&[u8]]) -> Vec<u8> {
    let mut bytes = chunk::file_header();
    chunks.iter().for_each(|payload| chunk::put(&mut bytes, Kind::Events, 0, payload));
    bytes
}

fn read(bytes: &[u8]) -> (Vec<Vec<u8>>, Result<(), ReadError>) {
    let mut payloads = Vec::new();
    let end = Reader::new(bytes).and_then(|mut reader| {
        while let Some(chunk) = reader.next_chunk()? {
            payloads.push(chunk.payload.to_vec());
        }
        Ok(())
    });
    (payloads, end)
}

#[test]
fn a_cut_file_gives_its_whole_chunks() {
    let (first, both) = (file(&[b"one"]), file(&[b"one", b"two"]));
    for length in first.len() + 1..both.len() {
        let (payloads, end) = read(&both[..length]);
        assert_eq!(payloads, [b"one"]);
        assert!(matches!(end, Err(ReadError::Cut(at)) if at == first.len() as u64));
    }
}

#[test]
fn every_flipped_bit_is_noticed() {
    let bytes = file(&[b"one", b"two"]);
    for bit in 0..bytes.len() * 8 {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert!(read(&damaged).1.is_err(), "bit {bit}");
    }
}

#[test]
fn unknown_chunks_are_skipped_and_newer_versions_refused() {
    let mut bytes = file(&[]);
    let header = [999u32, 0, 0].map(u32::to_le_bytes).concat();
    bytes.extend(&header);
    bytes.extend(crc32fast::hash(&header).to_le_bytes());
    chunk::put(&mut bytes, Kind::Events, 0, b"one");
    assert_eq!(read(&bytes).0, [b"one"]);
    bytes[8] += 1;
    assert!(matches!(read(&bytes).1, Err(ReadError::Newer(_))));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::with_cases(64) })]

    #[test]
    fn calls_come_back(calls in vec(any::<(u32, u32, u64, i32, u64, Vec<i32>)>(), 0..40)) {
        let (mut encoder, mut bytes, mut written) = (event::Codec::default(), vec![], vec![]);
        let (mut room, mut time) = ([0; MAX_EVENT_BYTES], Ticks(0));
        for (site, step, handle, tag, size, ranks) in calls {
            time.0 += u64::from(step);
            let request = Handle(handle >> (step % 64));
            let event = Event::Complete { request, peer: !tag, tag, bytes: size };
            let peers = RankRun::pack(&ranks);
            assert_eq!(peers.iter().flat_map(|run| run.ranks()).collect::<Vec<_>>(), ranks);
            let definition = Definition::OpenEpoch { window: request, access: true, peers };
            let length = encoder.put_enter(site, time, &mut room);
            bytes.extend(&room[..length]);
            let length = encoder.put_event(event, &mut room);
            bytes.extend(&room[..length]);
            bytes.extend(encoder.put_definition(&definition));
            written.push(CallRecord::Enter(site, time));
            written.extend([CallRecord::Event(event), CallRecord::Definition(definition.into())]);
        }
        let (mut decoder, mut input) = (event::Codec::default(), &bytes[..]);
        for record in written {
            assert_eq!(decoder.get(&mut input), Ok(record));
        }
        assert!(input.is_empty());
    }

    #[test]
    fn sites_come_back(sites in vec((any::<(u32, bool)>(), "[ab]", vec(0..3u64, 0..9)), 0..20)) {
        let (mut encoder, mut decoder) = (event::Codec::default(), event::Codec::default());
        for ((site, whole), function, frames) in sites {
            let definition = Definition::Site { site, function, frames, whole };
            let bytes = encoder.put_definition(&definition);
            assert_eq!(decoder.get(&mut &bytes[..]), Ok(CallRecord::Definition(definition.into())));
        }
    }

    #[test]
    fn no_bytes_make_the_decoder_of_calls_panic(bytes in vec(prop_oneof![0..3u8, 36..50u8], 0..60)) {
        let (mut decoder, mut input) = (event::Codec::default(), &bytes[..]);
        while !input.is_empty() && decoder.get(&mut input).is_ok() {}
    }

    #[test]
    fn samples_come_back(stacks in vec(vec(prop_oneof![0..2u64, any::<u64>()], 0..=MAX_FRAMES), 0..9)) {
        let (mut encoder, mut decoder) = (sample::Codec::default(), sample::Codec::default());
        for (time, frames) in (0..).map(Ticks).zip(stacks.iter().flat_map(|s| [s, s])) {
            let moment = frames.first().and_then(|&bits| laggard_format::team::Moment::unpack(bits as u32));
            let sample = Sample { time, state: State::Kernel, weight: 997, whole: true, frames, moment };
            let mut room = [0; MAX_SAMPLE_BYTES];
            let length = encoder.put(sample, &mut room);
            assert_eq!(decoder.get(&mut &room[..length]), Ok(sample));
        }
    }
}

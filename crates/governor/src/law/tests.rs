//! The law's properties: on any observations at all, and on a fluid model of a shared link.

use std::collections::VecDeque;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::flow::Congestion;

const OBSERVATION_SECONDS: f64 = 0.005;
const STEP_SECONDS: f64 = 0.001;

/// A stream with a window that grows by a step and is cut at a loss, as TCP's.
struct TcpModel {
    control: Option<Control>,
    lives: std::ops::Range<f64>,
    window: f64,
    queued: f64,
    unreported: f64,
    /// What got through, and when.
    delivered: Vec<f64>,
}

fn stream(sensitivity: Option<f64>, lives: std::ops::Range<f64>) -> TcpModel {
    let control = sensitivity.map(|sensitivity| Control::new(sensitivity, Fabric::Lossy));
    TcpModel { control, lives, window: 0.005, queued: 0.0, unreported: 0.0, delivered: Vec::new() }
}

impl TcpModel {
    /// Its share of the link over these seconds.
    fn share(&self, from: f64, to: f64) -> f64 {
        self.delivered[(from / STEP_SECONDS) as usize..(to / STEP_SECONDS) as usize]
            .iter()
            .sum::<f64>()
            / (to - from)
    }
}

/// Runs streams through one queue, and gives its length over time. Amounts are seconds of the link.
/// Senders hear of the queue only when data has passed it.
fn share_link(streams: &mut [TcpModel], capacity: f64, buffer: f64, seconds: f64) -> Vec<f64> {
    let mut queues = Vec::new();
    let mut news = VecDeque::new();
    let mut heard = 0.0;
    for step in 0..=(seconds / STEP_SECONDS) as usize {
        let now = step as f64 * STEP_SECONDS;
        for stream in streams.iter_mut().filter(|stream| stream.lives.contains(&now)) {
            let room = (stream.window + STEP_SECONDS - stream.queued).max(0.0);
            let limit = stream.control.and_then(|control| control.limit());
            let paced = limit.map_or(f64::INFINITY, |limit| limit / capacity * STEP_SECONDS);
            stream.queued += room.min(paced);
            stream.window += if room <= paced { 0.01 * STEP_SECONDS } else { 0.0 };
        }
        let total: f64 = streams.iter().map(|stream| stream.queued).sum();
        let queue = (total - STEP_SECONDS).max(0.0);
        news.push_back((now + queue, queue));
        while let Some(&(_, queue)) = news.front().filter(|next| next.0 <= now) {
            heard = queue;
            news.pop_front();
        }
        for stream in streams.iter_mut() {
            let served = stream.queued * (STEP_SECONDS / total.max(STEP_SECONDS));
            stream.queued -= served;
            stream.unreported += served;
            stream.delivered.push(served);
            if queue > buffer {
                stream.window = (0.7 * stream.window.min(stream.queued)).max(0.001);
                stream.queued = stream.queued.min(stream.window);
            }
            if step % (OBSERVATION_SECONDS / STEP_SECONDS).round() as usize == 0 {
                let Congestion { signal, queue } =
                    Congestion::of_round_trip(heard + 20e-6, 20e-6, 0.0);
                let bytes = capacity * std::mem::take(&mut stream.unreported);
                let is_busy = stream.lives.contains(&now);
                let seen = Observation {
                    seconds: OBSERVATION_SECONDS,
                    clock: now,
                    bytes,
                    is_busy,
                    signal,
                    queue,
                };
                stream.control = stream.control.map(|control| control.step(&seen));
            }
        }
        queues.push(queue);
    }
    queues
}

fn mean_from(queues: &[f64], seconds: f64) -> f64 {
    let rest = &queues[(seconds / STEP_SECONDS) as usize..];
    rest.iter().sum::<f64>() / rest.len() as f64
}

/// The mean queue that streams may keep, by the most sensitive of them. That one drains it more slowly.
fn allowed_queue(sensitivity: f64) -> f64 {
    if sensitivity > 0.0 { 0.004 } else { 0.001 }
}

fn observations() -> impl Strategy<Value = Vec<Observation>> {
    let signal = prop_oneof![Just(0.0), Just(1.0), 0.0..1.0];
    let one = (1e-4..0.1, 0.0..1e9, prop::bool::weighted(0.95), signal, 0.0..0.2, 0.0..1e4);
    let one = one.prop_map(|(seconds, bytes, is_busy, signal, queue, clock)| Observation {
        seconds,
        clock,
        bytes,
        is_busy,
        signal,
        queue,
    });
    prop::collection::vec(one, 0..300)
}

fn fabrics() -> impl Strategy<Value = Fabric> {
    prop_oneof![Just(Fabric::Lossy), Just(Fabric::Lossless)]
}

/// A busy sender that could do 1000 bytes a second, after `count` observations of this signal.
fn after(mut control: Control, signal: f64, count: usize) -> Control {
    for _ in 0..count {
        let bytes = OBSERVATION_SECONDS * control.limit().unwrap_or(1e3).min(1e3);
        let seen = Observation {
            seconds: OBSERVATION_SECONDS,
            clock: 0.0,
            bytes,
            is_busy: true,
            signal,
            queue: 0.0,
        };
        control = control.step(&seen);
    }
    control
}

#[test]
fn a_sensitive_job_is_cut_ten_times_less() {
    let cut = |sensitivity| {
        let before =
            after(Control::new(sensitivity, Fabric::Lossy), 0.3, MIN_BUSY_OBSERVATIONS as usize);
        1.0 - after(before, 0.3, 1).limit().unwrap() / before.limit().unwrap()
    };
    assert!(cut(0.0) > 0.14 && cut(0.0) < 0.15, "{}", cut(0.0));
    assert!((cut(0.0) / cut(18.0) - 10.0).abs() < 1e-9);
}

#[test]
fn a_stream_has_its_rate_back_soon_after_another_jobs_burst() {
    let limited = after(Control::new(0.0, Fabric::Lossy), 1.0, 50);
    assert!(limited.limit().unwrap() < 800.0, "{limited:?}");
    assert!(after(limited, 0.0, 6).limit().unwrap() > 980.0);
}

#[test]
fn few_bursts_are_limited_though_each_fills_the_link() {
    let mut control = Control::new(0.0, Fabric::Lossy);
    let mut limited = 0;
    for _ in 0..100 {
        control = after(control, 1.0, 17);
        limited += usize::from(control.limit().is_some());
        let idle = Observation { seconds: OBSERVATION_SECONDS, ..Observation::default() };
        control = (0..20).fold(control, |control, _| control.step(&idle));
    }
    assert!((1..=10).contains(&limited), "{limited}");
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_limit_has_a_floor(c in 0.0..100.0, fabric in fabrics(), history in observations()) {
        let mut control = Control::new(c, fabric);
        for seen in &history {
            control = control.step(seen);
            if let Some((limit, reference)) = control.limit().zip(control.reference()) {
                prop_assert!(limit.is_finite() && reference > 0.0 && limit >= 0.3 * reference);
            }
        }
    }

    #[test]
    fn a_calm_second_lifts_any_limit(c in 0.0..100.0, fabric in fabrics(), history in observations()) {
        let control = history.iter().fold(Control::new(c, fabric), |control, seen| control.step(seen));
        prop_assert_eq!(after(control, 0.0, (1.0 / OBSERVATION_SECONDS) as usize).limit(), None);
    }

    #[test]
    fn a_sender_with_pauses_is_never_limited(history in observations(), every in 1..=MIN_BUSY_OBSERVATIONS as usize) {
        let mut control = Control::new(0.0, Fabric::Lossy);
        for (index, seen) in history.iter().enumerate() {
            control = control.step(&Observation { is_busy: index % every != 0, ..*seen });
            prop_assert_eq!(control.limit(), None);
        }
    }

    #[test]
    fn endless_stalls_leave_over_half_the_rate(c in 0.0..100.0, signal in MIN_ONSET_SIGNAL..1.0) {
        let limit = |c| after(Control::new(c, Fabric::Lossless), signal, 500).limit().unwrap();
        prop_assert!(limit(c) > 500.0 && limit(c) <= limit(c + 1.0));
    }

    #[test]
    fn governed_streams_fill_the_link_and_keep_its_queue_short(
        senders in prop::collection::vec((0.0..50.0, 0.0..1.0), 1..6),
        capacity in 1e6..1e10,
        buffer in 0.01..0.1,
    ) {
        for scale in [0.0, 1.0] {
            let mut streams: Vec<_> = senders.iter().map(|&(c, start)| stream(Some(scale * c), start..9.0)).collect();
            let queues = share_link(&mut streams, capacity, buffer, 8.0);
            let used: f64 = streams.iter().map(|stream| stream.share(5.0, 8.0)).sum();
            prop_assert!(used > 0.97, "{used} of the link");
            prop_assert!(mean_from(&queues, 5.0) < allowed_queue(scale), "a queue of {}", mean_from(&queues, 5.0));
        }
    }

    #[test]
    fn a_stream_alone_loses_little_from_its_start(c in 0.0..100.0, buffer in 0.005..0.1) {
        for c in [0.0, c] {
            let mut streams = [stream(Some(c), 0.0..9.0)];
            let queues = share_link(&mut streams, 1e7, buffer, 2.0);
            prop_assert!(streams[0].share(0.0, 2.0) > 0.92, "{}", streams[0].share(0.0, 2.0));
            prop_assert!(mean_from(&queues, 1.0) < allowed_queue(c));
        }
    }

    #[test]
    fn the_more_sensitive_stream_gets_more(low in 0.0..1.0, high in 10.0..100.0, lead in -1.0..1.0f64) {
        let mut streams = [stream(Some(low), lead..9.0), stream(Some(high), -lead..9.0)];
        share_link(&mut streams, 1e7, 0.02, 6.0);
        let [low, high] = streams.map(|stream| stream.share(3.0, 6.0));
        prop_assert!(high > 1.8 * low && low > 0.05, "{low} and {high}");
    }

    #[test]
    fn beside_an_ungoverned_stream_it_keeps_half_its_share_and_then_recovers(
        c in 0.0..100.0,
        lead in -1.0..1.0f64,
    ) {
        for c in [0.0, c] {
            let mut streams = [stream(Some(c), lead..99.0), stream(None, -lead..8.0)];
            let queues = share_link(&mut streams, 1e7, 0.02, 14.0);
            prop_assert!(streams[0].share(1.0, 8.0) > 0.25, "{}", streams[0].share(1.0, 8.0));
            prop_assert!(streams[0].share(9.0, 14.0) > 0.92 && mean_from(&queues, 12.0) < allowed_queue(c));
        }
    }
}

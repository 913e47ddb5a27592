//! The threads that may work for a rank's main thread, with their samples and their sums.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use laggard_format::Malformed;
use laggard_format::team::{Region, RegionSums, Slice, TeamState};

use super::coverage::Coverage;
use crate::recording::file::Streams;
use crate::recording::samples::{Sample, SampledStacks, StackId, nearest};
use crate::recording::scale::{TickScale, Ticks, bounded};
use crate::recording::stacks::Namer;

/// The sums are not trusted if more than this share of the workers' work, or of the regions, went by
/// unseen. Then the runtime was heard only in part, or other threads open regions too.
const MAX_UNSEEN_SHARE: f64 = 0.1;
/// Plain threads count if together they work for this share of the time…
const MIN_POOL_SHARE: f64 = 0.05;
/// …and one that lives on counts if it has this share of the busiest one's work.
const MIN_SHARE_OF_BUSIEST: f64 = 0.02;
/// Where samples cover less than the inverse of this of short threads' time, they say too little.
const MAX_WEIGHT_FACTOR: f64 = 8.0;

/// A [`Slice`] on the rank's time axis.
pub(super) struct TimedSlice {
    pub span: Range<Ticks>,
    pub regions: Vec<(u16, RegionSums)>,
}

/// The stack under which a region was first opened.
#[derive(Clone, Copy)]
pub(super) struct FirstStack {
    pub opener: StackId,
    /// The same down to the first line of the region's body, if the runtime tells that.
    pub with_body: Option<StackId>,
}

pub(super) struct Worker {
    pub tid: u32,
    pub is_open_mp: bool,
    pub is_unsampled: bool,
    /// In the order of time.
    pub samples: Vec<Sample>,
    pub slices: Vec<TimedSlice>,
    /// If it began and ended while the rank was recorded.
    pub life: Option<Range<Ticks>>,
    /// If it calls MPI, the time that its own timeline has.
    pub timeline: Option<Range<Ticks>>,
}

/// All threads that may work for a rank's main thread.
pub(in crate::recording) struct Workers {
    pub(super) all: Vec<Worker>,
    pub(super) main_tid: u32,
    pub(super) main_slices: Vec<TimedSlice>,
    pub(super) first_stacks: BTreeMap<u16, FirstStack>,
    /// The regions whose runs stand for others that were not timed.
    pub(super) thinned: BTreeSet<u16>,
    scale: TickScale,
    /// Whether any stream could not be read to its end.
    pub is_damaged: bool,
}

impl Workers {
    /// Of all `threads`. Plain ones that call MPI have timelines, and need nothing more.
    pub fn decode<'a>(
        threads: impl Iterator<Item = &'a Streams>,
        main: &Streams,
        regions: &[Region],
        stacks: &mut SampledStacks,
        namer: &mut Namer,
        scale: TickScale,
    ) -> Workers {
        let mut workers = Workers {
            all: Vec::new(),
            main_tid: main.tid,
            main_slices: Vec::new(),
            first_stacks: BTreeMap::new(),
            thinned: regions.iter().filter(|own| own.is_thinned).map(|own| own.id).collect(),
            scale,
            is_damaged: false,
        };
        workers.main_slices = workers.decode_slices(&main.team_slices);
        let mut ended_cpu = 0.0;
        for streams in threads.filter(|&streams| !std::ptr::eq(streams, main)) {
            if !streams.is_open_mp && streams.has_calls {
                continue;
            }
            let mut samples = Vec::new();
            workers.is_damaged |= stacks.decode(streams, namer, scale, &mut samples).is_err();
            samples.sort_by_key(|sample| sample.time);
            ended_cpu += streams.life.map_or(0.0, |life| life.cpu as f64 / 1e3);
            let worker = Worker {
                tid: streams.tid,
                // The probe does not know a runtime that is linked into the program.
                is_open_mp: streams.is_open_mp
                    || samples.iter().any(|own| stacks.stack(own).is_started_by_open_mp()),
                is_unsampled: streams.is_unsampled,
                samples,
                slices: workers.decode_slices(&streams.team_slices),
                life: (streams.life)
                    .map(|life| scale.since_start(life.start)..scale.since_start(life.end)),
                timeline: None,
            };
            workers.all.push(worker);
        }
        workers.make_up_for_ends(ended_cpu);
        for region in regions {
            let stack = namer.stack(&region.frames, region.ticks).before_region();
            let body = namer.stack(&[region.address], region.ticks).region_body();
            let with_body = body.map(|body| stacks.add(stack.continued_by(&body)));
            workers
                .first_stacks
                .insert(region.id, FirstStack { opener: stacks.add(stack), with_body });
        }
        workers
    }

    fn decode_slices(&mut self, mut input: &[u8]) -> Vec<TimedSlice> {
        let mut slices = Vec::new();
        while !input.is_empty() {
            match Slice::get(&mut input) {
                Ok(Slice { start, length, regions }) => {
                    let start = self.scale.since_start(start);
                    slices.push(TimedSlice { span: start..start + bounded(length), regions });
                }
                Err(Malformed) => {
                    self.is_damaged = true;
                    break;
                }
            }
        }
        slices
    }

    /// No sample stands for a thread's last milliseconds, which are much of a short one. So the samples
    /// of those that ended get the weight of all their `microseconds` of CPU time.
    fn make_up_for_ends(&mut self, microseconds: f64) {
        let ended = self.all.iter_mut().filter(|worker| worker.life.is_some());
        let running: Vec<&mut Sample> =
            ended.flat_map(|worker| &mut worker.samples).filter(|own| !own.is_blocked()).collect();
        let sampled: f64 = running.iter().map(|sample| f64::from(sample.weight)).sum();
        let factor = (microseconds / sampled.max(1.0)).clamp(1.0, MAX_WEIGHT_FACTOR);
        for sample in running {
            sample.weight = (f64::from(sample.weight) * factor) as u32;
        }
    }

    /// Notes that the thread with this id has a timeline of its own for some time.
    pub fn set_timeline(&mut self, tid: u32, span: Range<Ticks>) {
        if let Some(worker) = self.all.iter_mut().find(|worker| worker.tid == tid) {
            worker.timeline = Some(span);
        }
    }

    /// Gives the samples of all threads in a region the frame of its body.
    pub fn restore_bodies(&mut self, main: &mut [Sample], stacks: &mut SampledStacks) {
        let of_workers = self.all.iter_mut().flat_map(|worker| &mut worker.samples);
        for sample in of_workers.chain(main).filter(|own| own.state_in_team() == TeamState::Working)
        {
            if let Some(first) =
                sample.region().and_then(|id| self.first_stacks.get(&id)?.with_body)
            {
                sample.stack = stacks.with_region_body(sample.stack, first);
            }
        }
    }

    /// Where the main thread waits for other threads, puts in what one of them was running at the time.
    pub fn lend_stacks(&self, main: &mut [Sample], stacks: &mut SampledStacks) {
        let work_of = |is_open_mp| {
            let workers = self.all.iter().filter(|worker| worker.is_open_mp == is_open_mp);
            let mut work: Vec<Sample> = workers.flat_map(|own| &own.samples).copied().collect();
            work.retain(|sample| !stacks.is_waiting(sample));
            work.sort_by_key(|sample| sample.time);
            work
        };
        let of_open_mp = work_of(true);
        let of_others = work_of(false);
        for sample in main {
            if stacks.is_waiting(sample) {
                let is_in_open_mp = stacks.stack(sample).is_in_parallel_region();
                let work = if is_in_open_mp { &of_open_mp } else { &of_others };
                stacks.charge_to_worker(sample, work, self.scale);
            }
        }
    }

    /// The time up to which the sums are whole. If the rank stopped in a region, that has none.
    pub(super) fn timed_until(&self, main: &[Sample]) -> Ticks {
        let Some(last_slice) = self.main_slices.last() else { return Ticks::MAX };
        let last_sample = main.iter().max_by_key(|sample| sample.time);
        let is_open = last_sample.is_some_and(|sample| {
            sample.time > last_slice.span.end && sample.state_in_team() != TeamState::Outside
        });
        if is_open { last_slice.span.end } else { Ticks::MAX }
    }

    /// Whether a worker's last timed run was one of a thinned region.
    pub(super) fn may_be_in_skipped_run(&self, sample: &Sample) -> bool {
        sample.region().is_some_and(|region| self.thinned.contains(&region))
    }

    /// Whether the probe's sums have all the work of OpenMP's threads.
    pub(super) fn are_timed(&self, stacks: &SampledStacks) -> bool {
        let mut seen = 0.0;
        let mut unseen = 0.0;
        for sample in self.all.iter().filter(|own| own.is_open_mp).flat_map(|own| &own.samples) {
            match sample.state_in_team() {
                TeamState::Working | TeamState::Locked => seen += f64::from(sample.weight),
                _ if self.may_be_in_skipped_run(sample) => {}
                _ if stacks.stack(sample).runs_in_parallel_region() => {
                    unseen += f64::from(sample.weight)
                }
                _ => {}
            }
        }
        let led_by_main = time_led(&self.main_slices);
        let led_by_others: f64 = self.all.iter().map(|worker| time_led(&worker.slices)).sum();
        led_by_main > 0.0
            && self.all.iter().any(|worker| worker.is_open_mp && !worker.slices.is_empty())
            && led_by_others <= MAX_UNSEEN_SHARE * led_by_main
            && unseen <= MAX_UNSEEN_SHARE * seen
    }

    /// Drops the samples that do not count, and the threads that do next to nothing.
    pub(super) fn keep_working(&mut self, coverage: &Coverage, stacks: &SampledStacks) {
        for worker in &mut self.all {
            worker.samples.retain(|sample| coverage.contains(sample.time));
        }
        let scale = self.scale;
        let work_of = |worker: &Worker| -> f64 {
            let working = worker.samples.iter().filter(|sample| !stacks.is_waiting(sample));
            working.map(|sample| sample.ticks(scale)).sum()
        };
        let plain = self.all.iter().filter(|worker| !worker.is_open_mp).map(work_of);
        let has_pool = plain.clone().sum::<f64>() >= MIN_POOL_SHARE * coverage.length;
        let least = MIN_SHARE_OF_BUSIEST * plain.fold(0.0, f64::max);
        // An OpenMP runtime also has threads that never join a team.
        let has_team = self.all.iter().any(|own| own.is_open_mp && work_of(own) > 0.0);
        self.all.retain(|worker| match worker.is_open_mp {
            true => {
                let has_worked = !worker.slices.is_empty() || work_of(worker) > 0.0;
                has_worked || worker.is_unsampled || has_team && !worker.samples.is_empty()
            }
            false => has_pool && work_of(worker) > 0.0 && work_of(worker) >= least,
        });
    }

    /// Puts each worker's stack under that of the main thread: where it opened the region, or where it
    /// waited for the pool.
    pub(super) fn graft(&mut self, main: &[Sample], stacks: &mut SampledStacks) {
        let mut by_region = BTreeMap::<Option<u16>, Vec<Sample>>::new();
        let mut for_pool = Vec::new();
        for sample in main {
            if stacks.own_stack(sample).is_in_parallel_region() {
                by_region.entry(sample.region()).or_default().push(*sample);
            } else if stacks.is_waiting(sample) {
                for_pool.push(*sample);
            }
        }
        for samples in by_region.values_mut().chain([&mut for_pool]) {
            samples.sort_by_key(|sample| sample.time);
        }
        for worker in &mut self.all {
            for sample in &mut worker.samples {
                let region = sample.region();
                let hosts =
                    if worker.is_open_mp { by_region.get(&region) } else { Some(&for_pool) };
                let host = hosts.and_then(|hosts| nearest(hosts, sample.time)).map(|own| own.stack);
                let first = region.and_then(|region| Some(self.first_stacks.get(&region)?.opener));
                if let Some(host) = host.or(first) {
                    sample.stack = stacks.graft(host, sample.stack);
                }
            }
        }
    }
}

/// The ticks of the outermost regions that a thread opened.
fn time_led(slices: &[TimedSlice]) -> f64 {
    let regions = slices.iter().flat_map(|slice| &slice.regions).map(|(_, sums)| sums);
    let is_leader = regions.clone().any(|sums| sums.forks > 0);
    regions.filter(|_| is_leader).map(|sums| sums.work as f64 + sums.waiting as f64).sum()
}

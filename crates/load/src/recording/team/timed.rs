//! The losses of a team whose work the probe has timed.
//!
//! With `n` threads, and for each region its time `T` from fork to join and each thread's work `w(t)`:
//!
//! ```text
//! serial      = (n − 1) · (all time − Σ T − time in MPI outside regions)
//! waiting     = n·T − Σ w(t)
//! fork, join  = n · min(the main thread's brief waits, T − w(t) of the busiest thread)
//! uneven      = waiting − fork, join − what is due to MPI calls in the region
//! ```
//!
//! The busiest thread waits for nobody, so what it lacks of `T` is the runtime's. If the busiest
//! changes from one fork to the next, all lack much, and only brief waits can be the runtime's.
//!
//! A thread's waiting for locks is timed, as a part of its work. Its time in the runtime's scheduler is
//! another part, which samples tell.
//!
//! Most runs of a very short region are not timed, and seem to be serial time. The main thread's samples tell
//! how much of that time they are, and the sums of the runs that stand for them are scaled up to fill it.

use std::collections::{BTreeMap, BTreeSet};

use laggard_format::team::{Moment, RegionSums, SKIPPED_RUNS, TeamState};
use laggard_model::{DistributionId, LossKind, SampleDistribution, TeamBasis};

use super::RankContext;
use super::coverage::Coverage;
use super::lanes::{self, Stretch};
use super::ledger::{Claim, Ledger, total};
use super::workers::{TimedSlice, Worker, Workers};
use crate::recording::samples::Sample;
use crate::recording::scale::{TickScale, Ticks, bounded};

/// A sample that saw nobody wait still has this much blame, so that a loss which all samples missed
/// goes to all of the region's work.
const MIN_BLAME: f64 = 1e-6;
/// A function is one thread's alone if no other worked during this share of its samples…
const MIN_ALONE_SHARE: f64 = 0.9;
/// …and the region's waiting is this share of what its samples saw. In a short region they see too much,
/// since a sample holds its thread up while the others finish.
const MIN_CONFIRMED_SHARE: f64 = 0.7;

/// By chance, samples may stand for a little more time than there was.
const SURE_SHARE_OF_SAMPLES: f64 = 0.9;

/// One lane's ticks in one region, as far as they count.
#[derive(Clone, Copy, Default)]
struct Sums {
    work: f64,
    locked: f64,
    waiting: f64,
    brief: f64,
    forks: f64,
}

impl Sums {
    fn add(&mut self, sums: &RegionSums, share: f64) {
        let part = |ticks: u64| share * bounded(ticks) as f64;
        self.work += part(sums.work);
        self.locked += part(sums.locked.min(sums.work));
        self.waiting += part(sums.waiting);
        self.brief += part(sums.brief);
        self.forks += part(sums.forks);
    }
}

/// All that is known of one region.
#[derive(Default)]
struct Region<'a> {
    /// Its place among the team's.
    place: u32,
    /// Its untimed runs, as a multiple of the timed ones' length.
    skipped: f64,
    /// By lane, the main thread's first.
    lanes: Vec<Sums>,
    /// The samples of threads that ran the application's code, and of those in the scheduler.
    working: Vec<&'a Sample>,
    scheduling: Vec<&'a Sample>,
    /// Those of the main thread at its barriers.
    waiting: Vec<&'a Sample>,
}

impl Region<'_> {
    fn length(&self) -> f64 {
        self.lanes[0].work + self.lanes[0].waiting
    }

    /// What its threads lack of its length.
    fn idle(&self) -> f64 {
        self.lanes.iter().map(|lane| self.length() - lane.work).sum()
    }

    fn fork_join(&self) -> f64 {
        let busiest = self.lanes.iter().map(|lane| lane.work).fold(0.0, f64::max);
        self.lanes.len() as f64 * self.lanes[0].brief.min(self.length() - busiest).max(0.0)
    }

    /// The share of its threads' work, without waiting for locks, that is the scheduler's.
    fn scheduling_share(&self) -> f64 {
        let scheduling = weight(&self.scheduling);
        scheduling / (scheduling + weight(&self.working)).max(1.0)
    }

    /// A lock that is timed now and then is lost to the other threads just then, so its waits seem longer
    /// than they are. The time that samples saw in the application was no waiting.
    fn limit_locks(&mut self, scale: TickScale) {
        let seen: f64 = self.working.iter().map(|sample| sample.ticks(scale)).sum();
        let work: f64 = self.lanes.iter().map(|lane| lane.work).sum();
        let locked: f64 = self.lanes.iter().map(|lane| lane.locked).sum();
        let factor = ((work - SURE_SHARE_OF_SAMPLES * seen) / locked.max(1.0)).clamp(0.0, 1.0);
        self.lanes.iter_mut().for_each(|lane| lane.locked *= factor);
    }

    fn useful(&self, lane: usize, scheduling_share: f64) -> f64 {
        (self.lanes[lane].work - self.lanes[lane].locked) * (1.0 - scheduling_share)
    }
}

type Regions<'a> = BTreeMap<u16, Region<'a>>;

pub(super) fn account(workers: &Workers, rank: &RankContext, ledger: &mut Ledger) {
    let coverage = ledger.coverage;
    let lanes =
        lanes::pack(workers.all.iter().filter(|own| own.is_open_mp && !own.slices.is_empty()));
    let main: Vec<&Sample> =
        rank.main_samples.iter().filter(|sample| coverage.contains(sample.time)).collect();
    let mut regions = add_up(&workers.main_slices, &lanes, coverage);
    let outside = main.iter().copied().filter(|own| own.state_in_team() == TeamState::Outside);
    let (in_skipped_runs, outside): (Vec<_>, Vec<_>) =
        outside.partition(|sample| ledger.stacks.own_stack(sample).is_in_parallel_region());
    scale_thinned(&mut regions, workers, weight(&in_skipped_runs), weight(&outside), coverage);
    sort_samples(&mut regions, &main, &lanes, ledger);
    for (id, region) in &mut regions {
        region.limit_locks(ledger.scale);
        let first = workers.first_stacks.get(id).copied();
        region.place =
            ledger.add_region(first, &region.working, region.lanes[0].forks, region.length());
    }
    ledger.team.basis = TeamBasis::Timed;
    ledger.team.threads = 1 + lanes.len() as u32;

    let others = lanes.len() as f64;
    let in_regions: f64 = regions.values().map(Region::length).sum();
    let serial = others * (coverage.length - in_regions - coverage.serial_mpi);
    ledger.charge(LossKind::Serial, None, serial, &Claim::by_time(outside));
    let due_to_mpi = charge_regions(&regions, ledger);
    ledger.team.idle_in_mpi =
        ((others * coverage.serial_mpi + due_to_mpi) / coverage.mpi().max(1.0)).min(others);

    let distributions = add_work(&regions, &main, &lanes, ledger);
    for lane in lanes.iter().filter(|lane| lane.iter().all(|worker| worker.timeline.is_none())) {
        let slices = lane.iter().flat_map(|worker| &worker.slices);
        lanes::add(ledger, slices.filter_map(|own| stretch(own, &regions)), distributions.clone());
    }
    for lane in lanes::pack(workers.all.iter().filter(|worker| !worker.is_open_mp)) {
        lanes::add_sampled(ledger, &lane);
    }
}

fn add_up<'a>(main: &[TimedSlice], lanes: &[Vec<&Worker>], coverage: &Coverage) -> Regions<'a> {
    let mut regions = Regions::new();
    let mut add = |lane: usize, slice: &TimedSlice| {
        let share = coverage.share_of(&slice.span);
        for (id, sums) in slice.regions.iter().filter(|_| share > 0.0) {
            let region = regions.entry(*id).or_default();
            region.lanes.resize(1 + lanes.len(), Sums::default());
            region.lanes[lane].add(sums, share);
        }
    };
    main.iter().for_each(|slice| add(0, slice));
    for (workers, lane) in lanes.iter().zip(1..) {
        workers.iter().flat_map(|worker| &worker.slices).for_each(|slice| add(lane, slice));
    }
    regions
}

fn weight(samples: &[&Sample]) -> f64 {
    samples.iter().map(|sample| f64::from(sample.weight)).sum()
}

/// Adds the untimed runs. Of the main thread's samples outside timed runs, those in regions have the weight
/// `inside`, and the others `outside`.
fn scale_thinned(
    regions: &mut Regions,
    workers: &Workers,
    inside: f64,
    outside: f64,
    coverage: &Coverage,
) {
    let timed: f64 = regions.values().map(Region::length).sum();
    let untimed = (coverage.length - timed - coverage.serial_mpi).max(0.0);
    let thinned = regions.iter_mut().filter(|(id, _)| workers.thinned.contains(id));
    let thinned: Vec<&mut Region> = thinned.map(|(_, region)| region).collect();
    let length = thinned.iter().map(|region| region.length()).sum::<f64>().max(1.0);
    let skipped = match inside + outside {
        0.0 => f64::from(SKIPPED_RUNS).min(untimed / length),
        all => untimed * inside / all / length,
    };
    for region in thinned {
        region.skipped = skipped;
        for lane in &mut region.lanes {
            for time in [&mut lane.work, &mut lane.locked, &mut lane.waiting, &mut lane.brief] {
                *time *= 1.0 + skipped;
            }
            lane.forks *= f64::from(1 + SKIPPED_RUNS);
        }
    }
}

fn sort_samples<'a>(
    regions: &mut Regions<'a>,
    main: &[&'a Sample],
    lanes: &[Vec<&'a Worker>],
    ledger: &Ledger,
) {
    let of_workers = lanes.iter().flatten().flat_map(|worker| &worker.samples);
    for (index, sample) in main.iter().copied().chain(of_workers).enumerate() {
        let Some(region) = sample.region().and_then(|id| regions.get_mut(&id)) else { continue };
        let stack = ledger.stacks.own_stack(sample);
        let is_in_runtime = stack.is_in_open_mp();
        match sample.state_in_team() {
            _ if stack.waits_for_lock() => {}
            TeamState::Working if is_in_runtime => region.scheduling.push(sample),
            // A thread that has tested a lock in vain still seems to wait for it.
            TeamState::Working | TeamState::Locked if !is_in_runtime => region.working.push(sample),
            TeamState::Waiting if index < main.len() => region.waiting.push(sample),
            TeamState::Waiting if region.skipped > 0.0 && !is_in_runtime => {
                region.working.push(sample)
            }
            _ => {}
        }
    }
}

/// A region's samples, each with its blame for the threads that `count` counts. The others are
/// `others` in all, of which a sample may have seen only some.
fn blame<'a>(samples: &[&'a Sample], others: f64, count: fn(&Moment) -> u8) -> Vec<Claim<'a>> {
    let claim = |&sample: &&'a Sample| {
        let moment = sample.moment?;
        let seen = f64::from(moment.peers.working + moment.peers.waiting + moment.peers.locked);
        let scale = others / seen.max(1.0);
        let ratio =
            scale * f64::from(count(&moment)) / (1.0 + scale * f64::from(moment.peers.working));
        Some(Claim { sample, weight: f64::from(sample.weight) * ratio.max(MIN_BLAME) })
    };
    samples.iter().filter_map(claim).collect()
}

fn holds_lock(claim: &Claim) -> bool {
    claim.sample.moment.is_some_and(|moment| moment.holds_lock)
}

/// Charges all losses within regions but the waiting for threads in MPI calls, and gives that.
fn charge_regions(regions: &Regions, ledger: &mut Ledger) -> f64 {
    let others = f64::from(ledger.team.threads - 1);
    // The workers of a nested team count their work for a region that has no length.
    let idle: f64 = regions.values().map(Region::idle).sum();
    let apparent: f64 = regions.values().map(|region| region.idle().max(0.0)).sum();
    let idle_of = |region: &Region| region.idle().max(0.0) * idle.max(0.0) / apparent.max(1.0);
    let uneven_of = |region: &Region| (idle_of(region) - region.fork_join()).max(0.0);
    let blame_of = |region| blame(region, others, |moment| moment.peers.waiting);

    // No sample is taken in MPI, so the waiting for a thread that is there has no blame.
    let ticks_per_weight = ledger.scale.ticks(1_000_000) as f64 / 1e3;
    let unblamed: Vec<f64> = (regions.values())
        .map(|own| (uneven_of(own) - ticks_per_weight * total(&blame_of(&own.working))).max(0.0))
        .collect();
    let all_unblamed: f64 = unblamed.iter().sum();
    let in_mpi = ledger.coverage.parallel_mpi + ledger.coverage.workers_mpi;
    let due_to_mpi = all_unblamed.min(others * in_mpi);

    for (region, unblamed) in regions.values().zip(unblamed) {
        let place = Some(region.place);
        let uneven = uneven_of(region) - due_to_mpi * unblamed / all_unblamed.max(1.0);
        let blamed = blame_of(&region.working);
        let is_confirmed = uneven >= MIN_CONFIRMED_SHARE * ticks_per_weight * total(&blamed);
        charge_barriers(place, uneven, &blamed, is_confirmed, ledger);

        let mut holders = blame(&region.working, others, |moment| moment.peers.locked);
        holders.retain(holds_lock);
        let locked = region.lanes.iter().map(|lane| lane.locked).sum();
        ledger.charge(LossKind::Lock, place, locked, &holders);

        let fork_join = region.fork_join().min(idle_of(region));
        let at_barriers = Claim::by_time(region.waiting.iter().copied());
        ledger.charge(LossKind::ForkJoin, place, fork_join, &at_barriers);
        let unlocked: f64 = (0..region.lanes.len()).map(|lane| region.useful(lane, 0.0)).sum();
        let in_scheduler = Claim::by_time(region.scheduling.iter().copied());
        ledger.charge(
            LossKind::Scheduling,
            place,
            unlocked * region.scheduling_share(),
            &in_scheduler,
        );
    }
    due_to_mpi
}

/// Charges the waiting at a region's barriers to what ran meanwhile.
fn charge_barriers(
    place: Option<u32>,
    time: f64,
    blamed: &[Claim],
    is_confirmed: bool,
    ledger: &mut Ledger,
) {
    let function_of = |claim: &Claim| ledger.stacks.stack(claim.sample).innermost_function();
    let mut excess_alone = BTreeMap::<Option<&str>, f64>::new();
    for claim in blamed.iter().filter(|_| is_confirmed) {
        let is_alone = claim.sample.moment.is_some_and(|moment| moment.peers.working == 0);
        let excess = f64::from(u8::from(is_alone)) - MIN_ALONE_SHARE;
        *excess_alone.entry(function_of(claim)).or_default() +=
            excess * f64::from(claim.sample.weight);
    }
    let serial: BTreeSet<_> =
        excess_alone.into_iter().filter(|own| own.1 > 0.0).map(|own| own.0).collect();
    let mut by_kind = BTreeMap::from([(LossKind::Uneven, Vec::new())]);
    for claim in blamed {
        let kind = match serial.contains(&function_of(claim)) {
            // Threads that take turns at a lock also reach the barrier in turns.
            _ if holds_lock(claim) => LossKind::Lock,
            true => LossKind::Serial,
            false => LossKind::Uneven,
        };
        by_kind.entry(kind).or_default().push(*claim);
    }
    for (kind, claims) in by_kind {
        let share =
            if blamed.is_empty() { 1.0 } else { total(&claims) / total(blamed).max(MIN_BLAME) };
        ledger.charge(kind, place, time * share, &claims);
    }
}

/// Books the work that no timeline has, and the waiting that one has. Gives the distribution of each
/// region's work.
fn add_work(
    regions: &Regions,
    main: &[&Sample],
    lanes: &[Vec<&Worker>],
    ledger: &mut Ledger,
) -> Vec<SampleDistribution> {
    let coverage = ledger.coverage;
    let in_timeline = |lane: &Vec<&Worker>| -> f64 {
        let spans = lane.iter().filter_map(|worker| worker.timeline.as_ref());
        spans.map(|span| coverage.overlap(span)).sum()
    };
    let in_timelines: Vec<f64> = lanes.iter().map(in_timeline).collect();
    let mut waits_of_main = 0.0;
    let mut waits_of_workers: f64 = in_timelines.iter().sum();
    let mut distributions = Vec::new();
    for region in regions.values() {
        let scheduling_share = region.scheduling_share();
        waits_of_main += region.length() - region.useful(0, scheduling_share);
        let mut work = 0.0;
        for (time, lane) in in_timelines.iter().zip(1..) {
            let useful = region.useful(lane, scheduling_share);
            work += useful * (1.0 - time / coverage.length);
            waits_of_workers -= useful * time / coverage.length;
        }
        let working = Claim::by_time(region.working.iter().copied());
        distributions.push(ledger.add_work(work, &working, Some(region.place)));
    }

    let in_regions =
        main.iter().copied().filter(|own| ledger.stacks.own_stack(own).is_in_parallel_region());
    let waiting = Claim::by_time(in_regions.filter(|sample| ledger.stacks.is_waiting(sample)));
    ledger.add_borrowed(waits_of_main, &waiting);
    ledger.add_borrowed(waits_of_workers.max(0.0), &[]);
    distributions
}

/// A slice, as the work of the region that has most of it.
fn stretch(slice: &TimedSlice, regions: &Regions) -> Option<Stretch> {
    let useful = |(id, sums): &(u16, RegionSums)| {
        let skipped = regions.get(id).map_or(0.0, |region| region.skipped);
        (1.0 + skipped) * sums.work.saturating_sub(sums.locked) as f64
    };
    let (id, _) = slice.regions.iter().max_by(|a, b| useful(a).total_cmp(&useful(b)))?;
    let busy = slice.regions.iter().map(useful).sum::<f64>() as Ticks;
    Some(Stretch {
        span: slice.span.clone(),
        busy: busy.min(slice.span.end - slice.span.start),
        activity: DistributionId(regions.get(id)?.place).into(),
    })
}

//! Puts a cause of waiting into words.

use laggard_model::{PathId, describe_ranks};

use super::blame::Manner;
use super::causes::{Cause, Causes, Context, ranked};
use super::{bulk, duration};
use crate::predict::Savings;
use crate::words::{capitalise, seconds};
use crate::{Finding, WaitKind, describe_share};

/// A part of a cost below this share is not worth a mention.
const NOTABLE: f64 = 0.2;

impl Causes<'_> {
    /// `total` is the time of all ranks, in nanoseconds.
    pub fn describe(
        &self,
        cause: &Cause,
        context: &Context,
        total: f64,
        savings: &Savings,
    ) -> Finding {
        let ranks = name_ranks(&cause.ranks);
        let cost = format!("{} of waiting", duration(cause.cost));
        let cost = format!(
            "{cost} ({} of all ranks' time)",
            describe_share((cause.cost / total).min(1.0))
        );
        // Only work can be handed to another rank.
        let is_work = cause.subject.is_some()
            && cause.manner.0 != Manner::Mpi
            && !cause.kind.is_among_threads();
        let saving = is_work.then(|| savings.of_balancing(self.paths_of(cause.subject)));
        let cost = saving.map_or(cost.clone(), |saving| format!("{cost}; {saving}"));
        let source = cause.subject.and(self.tree.source(cause.path));
        let source = source.map(ToString::to_string);
        let mut sentences = match cause.subject {
            // Such a name is a phrase.
            Some(place) if cause.manner.0 == Manner::Unsampled && place.starts_with("the ") => {
                vec![format!("{} on {ranks} causes {cost}.", capitalise(place))]
            }
            Some(function) => vec![format!("{function} on {ranks} causes {cost}.")],
            None => vec![format!("Time without a CPU on {ranks} causes {cost}.")],
        };
        sentences.extend(self.place(cause, source.as_deref()));
        sentences.extend(how(cause));
        sentences.push(comparison(cause, context));
        sentences.extend(context.is_blurred.then(|| {
            "The steps differ by too little for samples to tell, so the cause may be another function \
             between the same MPI calls."
                .into()
        }));
        sentences.extend(self.symptoms(cause, context));
        Finding {
            kind: if cause.subject.is_some() { "delay" } else { "cpu_contention" },
            message: sentences.join(" "),
            advice: advice(cause, context).to_owned(),
            ranks: cause.ranks.clone(),
            seconds: seconds(cause.cost),
            function: cause.subject.map(str::to_owned),
            source,
            spent: Some(cause.manner.0.code()),
            saving_seconds: saving.map(|saving| saving.seconds),
            saving_basis: saving.map(|saving| saving.basis),
        }
    }

    /// The application's function that a path is called from.
    pub fn caller(&self, path: PathId) -> Option<&str> {
        self.tree.parent(path).map(|parent| self.tree.name(self.blames[parent.index()].owner))
    }

    fn place(&self, cause: &Cause, source: Option<&str>) -> Option<String> {
        cause.subject?;
        let caller = self.caller(cause.path).filter(|_| cause.manner.0 != Manner::Unsampled);
        match (source.map(file_name), caller) {
            (Some(source), Some(caller)) => {
                Some(format!("It is at {source}, called from {caller}."))
            }
            (Some(source), None) => Some(format!("It is at {source}.")),
            (None, caller) => caller.map(|caller| format!("It is called from {caller}.")),
        }
    }

    fn symptoms(&self, cause: &Cause, context: &Context) -> Option<String> {
        let site = |path| match self.caller(path) {
            Some(caller) => format!("{} in {caller}", self.tree.name(path)),
            None => self.tree.name(path).to_owned(),
        };
        let mut sites = ranked(context.symptoms.iter().map(|&(path, share)| (site(path), share)));
        sites.truncate(1 + usize::from(sites.get(1).is_some_and(|site| site.1 >= NOTABLE)));
        let mut is_named = vec![false; self.blames.len()];
        for &(path, _) in &context.symptoms {
            is_named[path.index()] = sites.iter().any(|named| named.0 == site(path));
        }
        let rows = self.summary.delays.waiting.iter().filter(|row| is_named[row.path as usize]);
        let waiters = bulk(rows.map(|row| (row.rank, row.time)));
        let sites: Vec<_> = sites.into_iter().map(|site| site.0).collect();
        let share = cause.long_term / cause.cost;
        let later =
            self.summary.delays.waiting.iter().filter(|row| row.kind == cause.later_kind as u32);
        let later = ranked(later.map(|row| (row.path, row.time)));
        let later = ranked(later.into_iter().map(|(path, time)| (site(PathId(path)), time)));
        let later = later.first().filter(|site| share >= 0.5 && !sites.contains(&site.0));
        let way = match later {
            Some((site, _)) => format!("passed on through other waits, mostly to {site}"),
            None => "passed on through other waits".to_owned(),
        };
        let spread = match share {
            0.95.. => format!("; nearly all of it is {way}"),
            NOTABLE.. => format!("; {} of it is {way}", describe_share(share)),
            _ => String::new(),
        };
        (!waiters.is_empty()).then(|| {
            let (sites, waiters) = (sites.join(" and "), name_ranks(&waiters));
            format!("The waiting shows up at {sites}, on {waiters}{spread}.")
        })
    }
}

/// Ranks that make no short list are only counted.
fn name_ranks(ranks: &[u32]) -> String {
    let ranges = ranks.chunk_by(|a, b| a + 1 == *b).count();
    if ranges > 6 { format!("{} ranks", ranks.len()) } else { describe_ranks(ranks) }
}

/// The folders of a source file make a line long and say little.
fn file_name(source: &str) -> &str {
    source.rsplit('/').next().unwrap_or(source)
}

fn how(cause: &Cause) -> Option<String> {
    let (manner, share) = cause.manner;
    let doing = match manner {
        Manner::Computing => return None,
        Manner::Unsampled => {
            return Some("There were too few samples to name the function.".into());
        }
        Manner::Preempted => return Some("The rank was ready to run, but was preempted.".into()),
        Manner::Io => "reading or writing files (I/O)",
        Manner::Sleeping => "sleeping",
        Manner::Blocked => "blocked off the CPU (sleeping, or waiting for I/O or a lock)",
        Manner::Kernel => "in the kernel (system calls, I/O or page faults)",
        Manner::Gpu => "waiting for the GPU",
        Manner::Mpi => "in the MPI library's own work, such as moving data",
        Manner::OpenMp => "in the OpenMP runtime",
    };
    Some(if share > 0.9 {
        format!("The time is spent {doing}.")
    } else {
        format!("{} of the time is spent {doing}.", describe_share(share))
    })
}

fn comparison(cause: &Cause, context: &Context) -> String {
    let own = duration(context.own_time);
    match context.others_time {
        _ if cause.kind == WaitKind::IdleThread => {
            "It runs on one thread while the others idle.".into()
        }
        _ if cause.kind == WaitKind::WaitAtOmpBarrier => {
            "Some threads take longer over it than others.".into()
        }
        Some(0.0) => format!("It takes {own} there and no time elsewhere."),
        Some(others) if context.is_steady => {
            format!("It takes {own} there, against {} on the average other rank.", duration(others))
        }
        _ if cause.ranks.len() > 1 => format!(
            "The imbalance moves from rank to rank: each spends about {own} on it in all, but at \
             different times."
        ),
        _ => format!(
            "It takes {own} there, little or no more than elsewhere, but while others wait."
        ),
    }
}

fn advice(cause: &Cause, context: &Context) -> &'static str {
    match cause.manner.0 {
        Manner::Computing if cause.kind == WaitKind::IdleThread => {
            "Put this work in a parallel region, or use fewer threads and more ranks."
        }
        Manner::Computing if cause.kind == WaitKind::WaitAtOmpBarrier => {
            "Share the loop's work more evenly among the threads, as with schedule(dynamic)."
        }
        Manner::Computing if context.is_steady => {
            "Spread this work more evenly over the ranks (change the decomposition, or turn on the \
             program's load balancing), or make the function faster."
        }
        Manner::Computing if cause.ranks.len() > 1 => {
            "A fixed redistribution will not help. Balance the work within each step, or \
             synchronise less often (non-blocking calls, fewer collectives) so that it evens out."
        }
        Manner::Computing => {
            "Send what the others need before this work, or give them something to do meanwhile."
        }
        Manner::Io => {
            "Read or write less, or less often; share the I/O among the ranks (MPI-IO, parallel \
             HDF5); or move it to a background thread or a faster file system."
        }
        Manner::Sleeping => "Remove or shorten the sleep, or send what the others need before it.",
        Manner::Blocked => {
            "Look for a sleep, file I/O or a lock there. Remove it, do it less often, or move it to \
             a background thread."
        }
        Manner::Kernel => {
            "Look for file I/O, many small system calls, or memory that is allocated and touched \
             again and again. Buffer the output and reuse the memory."
        }
        Manner::Gpu => {
            "Balance the work among the GPUs, check that ranks do not share one, or communicate \
             while it runs."
        }
        Manner::Mpi => {
            "The call itself holds up other ranks. Send fewer or smaller messages there, spread them \
             more evenly over the ranks, or serve first the ranks that wait."
        }
        Manner::OpenMp => {
            "Use fewer and larger parallel regions, and bind each thread to its own core."
        }
        Manner::Unsampled => {
            "Look at the code between these calls, or record a longer run so that it gets more samples."
        }
        Manner::Preempted => {
            "Give each rank a core of its own: run no more ranks and threads than cores, check the \
             launcher's binding, and look for other processes on the node."
        }
    }
}

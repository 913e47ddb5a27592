//! What to do about a delay.

use laggard_analysis::blame::Manner;
use laggard_diagnose::rules::delay::Delay;
use laggard_diagnose::{Advice, Conclusion, Nature, When};
use laggard_units::describe_seconds;

use super::python;

pub(super) const PROVIDE_CPUS: &str = "Give each rank a core of its own: run no more ranks and threads \
    than cores, check the launcher's binding, and look for other processes on the node.";
pub(super) const WRITE_BINARY: &str = "Write and read binary data instead of text (a binary dump, HDF5, \
    MPI-IO), or do it less often. The time is on the CPU, so the disk is not at fault.";

/// The remedy that is priced, as the subject of "would save".
pub(super) fn remedy(advice: Advice) -> &'static str {
    match advice {
        Advice::Balance { .. } | Advice::BalanceThreads => "balancing it",
        Advice::BalanceDynamically { .. } => "balancing it dynamically",
        Advice::CheckHosts => "nodes as fast as the others",
        Advice::SynchroniseLess => "synchronising less",
        Advice::Share | Advice::ShareIo | Advice::UseThreads => "sharing it out",
        Advice::Overlap
        | Advice::OverlapCommunication
        | Advice::OverlapGpu
        | Advice::OverlapGpuSetUp => "overlapping it",
        Advice::SpeedUpRole { .. } => "making it as fast as the other role",
        Advice::ChangeRatio => "another ratio of ranks",
        Advice::StopTakingTurns => "working at the same time",
        Advice::SendFirst => "sending first",
        Advice::LongestTaskFirst => "starting that task first",
        Advice::RemoveSleep => "removing the sleep",
        Advice::WriteBinary => "binary data",
        Advice::CollectTogether => "collecting in the same step",
        Advice::AvoidOverhead(overhead) => python::remedy(overhead),
        Advice::Unblock | Advice::AvoidKernel | Advice::CommunicateLess | Advice::ProvideCpus => {
            "avoiding it"
        }
    }
}

pub(super) fn for_delay(delay: &Delay, conclusion: &Conclusion) -> String {
    if conclusion.saving_seconds() == 0.0 {
        return "Nothing yet: other work would hold the run up just as long. Fix what else is found, \
                and record again."
            .to_owned();
    }
    let afterthought = match (delay.impact.manner, delay.when) {
        (Manner::Unsampled, _) => " A longer run gets more samples, and names the function.",
        _ if matches!(delay.advice, Advice::OverlapGpu | Advice::OverlapGpuSetUp) => "",
        (Manner::Gpu, _) => " Check that ranks do not share a GPU.",
        (Manner::OpenMp, _) => {
            " Use fewer and larger parallel regions, with each thread bound to a core."
        }
        (Manner::Python(_), _) => "",
        (_, When::Periodic) if delay.advice != Advice::WriteBinary => " Or do it less often.",
        _ => "",
    };
    let alternative = delay.gain_of_balancing.map(|gain| {
        format!(" Sharing it out instead would save {}.", describe_seconds(gain.seconds))
    });
    main_advice(delay) + &alternative.unwrap_or_default() + afterthought
}

fn main_advice(delay: &Delay) -> String {
    match delay.advice {
        Advice::Balance { gain_if_slower_seconds } => {
            let saving = describe_seconds(gain_if_slower_seconds);
            if delay.nature == Nature::WholeRank {
                format!(
                    "Give the ranks equal shares of the data: change the decomposition, or turn on the \
                     program's load balancing. If they have, that core or node is slow, and another \
                     would save {saving}."
                )
            } else {
                format!(
                    "Spread this work more evenly (change the decomposition, or turn on the program's \
                     load balancing). If it is the same work done more slowly (cache misses, denormal \
                     numbers), curing that would save {saving}."
                )
            }
        }
        Advice::BalanceDynamically { static_gain_seconds } => format!(
            "Rebalance again and again during the run, with the program's dynamic load balancing. Even \
             the best fixed decomposition would save only {}.",
            describe_seconds(static_gain_seconds)
        ),
        Advice::SpeedUpRole { factor, ratio_gain_seconds } => format!(
            "Work cannot move between roles. Make this {factor:.1} times as fast; or change the ratio \
             of ranks to give this role more, which saves at most {}.",
            describe_seconds(ratio_gain_seconds)
        ),
        Advice::ChangeRatio => {
            "Work cannot move between roles. Give this role more of the ranks, or let the same ranks \
             play both. Speeding it up helps too."
                .into()
        }
        Advice::CheckHosts => {
            "The slow ranks are just those of some nodes. Check those nodes' clocks and load, or run \
             on others. If the ranks there have more data, change the decomposition."
                .into()
        }
        Advice::SynchroniseLess => {
            "A fixed redistribution will not help. Synchronise less often (non-blocking calls, fewer \
             collectives) so that it evens out, or balance the work within each step."
                .into()
        }
        Advice::Share => {
            "Share this work among the ranks, or overlap it with work of theirs.".into()
        }
        Advice::Overlap => "Do this while the other ranks work, or in a background thread, or make it faster. Sharing it out would gain little.".into(),
        Advice::StopTakingTurns => {
            "Send what the next rank needs before computing (MPI_Isend), or pass the work on in smaller pieces \
             (a pipeline), so that the ranks work at the same time. Moving work will not help."
                .into()
        }
        Advice::SendFirst => {
            "Change the order: send what the others need, or hand out the next task, before this \
             work and not after it. Use MPI_Isend, since a blocking send may wait for its receiver."
                .into()
        }
        Advice::LongestTaskFirst => "Hand out the longest tasks first, or split them.".into(),
        Advice::RemoveSleep => {
            "Remove or shorten the sleep, or send what the others need before it.".into()
        }
        Advice::WriteBinary => WRITE_BINARY.into(),
        Advice::ShareIo => {
            "Share the I/O among the ranks (MPI-IO, parallel HDF5), move it to a background thread, \
             or read and write less."
                .into()
        }
        Advice::Unblock => {
            "Look for a sleep, file I/O or a lock there. Remove it, or move it to a background thread."
                .into()
        }
        Advice::AvoidKernel => {
            "Reuse memory instead of allocating and touching it anew, and make fewer system calls."
                .into()
        }
        Advice::UseThreads => {
            "Put this work in a parallel region, or use fewer threads and more ranks.".into()
        }
        Advice::OverlapGpu => {
            "The threads idle while one waits for the GPU or calls its runtime. Make the kernels \
             faster or copy less; or launch and copy asynchronously, and give the threads work meanwhile."
                .into()
        }
        Advice::OverlapCommunication => {
            "The threads idle while one communicates. Use non-blocking calls and compute meanwhile, \
             or use fewer threads and more ranks."
                .into()
        }
        Advice::OverlapGpuSetUp => {
            "This sets up the GPU, which more threads do not speed up. Let them prepare the host's \
             data meanwhile, or run longer."
                .into()
        }
        Advice::BalanceThreads => {
            "Share the loop's work more evenly among the threads, as with schedule(dynamic).".into()
        }
        Advice::CommunicateLess => {
            "The call itself holds up other ranks. Send fewer or smaller messages there, spread them \
             more evenly over the ranks, or serve first the ranks that wait."
                .into()
        }
        Advice::ProvideCpus => PROVIDE_CPUS.into(),
        Advice::CollectTogether => python::COLLECT_TOGETHER.into(),
        Advice::AvoidOverhead(overhead) => python::advice(overhead).into(),
    }
}

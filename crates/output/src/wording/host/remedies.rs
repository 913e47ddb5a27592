//! What to do about a problem on a host, in the options of the job's own launcher and scheduler.

use laggard_diagnose::GpuVendor;
use laggard_diagnose::rules::host::Remedy;
use laggard_diagnose::{JobSetup, Threading};
use laggard_model::launch::Launcher;

use crate::wording::launchers::{Binding, Request, bind, one_gpu_each, request};
use crate::words::count;

pub(super) fn word(remedy: &Remedy, setup: JobSetup) -> String {
    let JobSetup { launcher, scheduler, threading } = setup;
    match remedy {
        Remedy::RaiseQuota { cpus } => format!(
            "Raise the quota to {} (cpu.max, `docker run --cpus`, or the CPU limit of the job or \
             pod), or run fewer ranks and threads.",
            count(*cpus as u64, "CPU"),
        ),
        Remedy::FewerRanks { cores, ranks } => format!(
            "The job has {} on this node for {ranks} ranks. Start no more ranks than cores, or ask \
             for more, and bind them with {}.",
            count(*cores as u64, "core"),
            bind_threads(setup, 1),
        ),
        Remedy::FewerThreads { threads } => format!(
            "There is only one core a rank. Either {}, or start fewer ranks a node with {}.",
            set_threads(threading, 1),
            bind_threads(setup, *threads),
        ),
        Remedy::CoreForEachThread { threads } => {
            format!("Give each thread a core of its own: use {}.", bind_threads(setup, *threads))
        }
        Remedy::CoreForEachRank => {
            format!("Give each rank a core of its own: use {}.", bind_threads(setup, 1))
        }
        Remedy::StopProcess { name } => format!(
            "Stop {name} or move it to other CPUs (`taskset -pc CPUS PID`), or ask for whole \
             nodes{}.",
            request(scheduler, Request::WholeNodes),
        ),
        Remedy::LeaveTakenCpus => format!(
            "Other cores of the node had no work, but the ranks are bound. Jobs that are started \
             side by side all bind from the first core on: use {}, or give each its own CPUs.",
            bind(launcher, Binding::Free),
        ),
        Remedy::InspectHost { unbound_threads: Some(threads) } => format!(
            "Look at what else runs on the node, and bind the ranks with {}.",
            bind_threads(setup, *threads)
        ),
        Remedy::InspectHost { unbound_threads: None } => format!(
            "Look at what else runs on the node, or ask for whole nodes{}.",
            request(scheduler, Request::WholeNodes),
        ),
        Remedy::DedicatedCores => {
            "Use a virtual machine with dedicated cores, or a less busy host.".into()
        }
        Remedy::UseAllCores { cores, .. } if threading == Threading::None => {
            format!("Start {cores} ranks a node, or ask for fewer cores.")
        }
        Remedy::UseAllCores { cores, threads } => format!(
            "Start {cores} ranks a node; or, if the program can use more threads, use {}; or ask \
             for fewer cores.",
            bind_threads(setup, *threads),
        ),
        Remedy::BindToCores { threads } => {
            format!(
                "Bind to cores, not to hardware threads: use {}.",
                bind_threads(setup, *threads)
            )
        }
        Remedy::BindToNumaNode { threads } => format!(
            "Keep each rank in one NUMA node: use {}{}.",
            bind(launcher, Binding::NumaNode(*threads)),
            if threading == Threading::OpenMp {
                format!(", and set {ON_CORES}")
            } else {
                "".into()
            },
        ),
        Remedy::BindThreads { threads } => {
            format!("Bind them: use {}.", bind_threads(setup, *threads))
        }
        Remedy::HoldLocksLess => {
            "Hold the locks for less time, give each thread its own data, or use fewer threads and \
             more ranks."
                .into()
        }
        Remedy::RaiseMemoryLimit => format!(
            "Ask the scheduler or the container for more{}, or spread the ranks over more nodes.",
            request(scheduler, Request::MoreMemory),
        ),
        Remedy::UseLessNodeMemory => {
            "Start fewer ranks a node, use nodes with more memory, or check what else runs there."
                .into()
        }
        Remedy::GpuForEachRank { vendor } => format!(
            "Give each rank a GPU of its own: {}.",
            one_gpu_each(launcher, vendor.visible_devices_variable())
        ),
        Remedy::GpuPartForEachRank { vendor: GpuVendor::Nvidia } => {
            "Give each rank a MIG instance of its own: in a wrapper script, set \
             CUDA_VISIBLE_DEVICES to one of the UUIDs that `nvidia-smi -L` lists."
                .into()
        }
        Remedy::GpuPartForEachRank { .. } => {
            "Start one rank for each tile. In a wrapper script, set ZE_FLAT_DEVICE_HIERARCHY=FLAT, \
             and ZE_AFFINITY_MASK to the rank's number on its node."
                .into()
        }
        Remedy::EnableGpus => {
            "Check that the program is built for GPUs and is told to use them, or ask for none."
                .into()
        }
        Remedy::UseAllGpus { vendor } => format!(
            "Ask for fewer, or start one rank for each GPU and {}.",
            one_gpu_each(launcher, vendor.visible_devices_variable())
        ),
        Remedy::BindBesideGpu { cpus } => format!(
            "Bind each rank to the NUMA node of its GPU: use {}.",
            bind(launcher, Binding::Lists(cpus))
        ),
        Remedy::ChooseNearestGpu => format!(
            "Give each rank the GPU nearest to its cores{}, or ask for cores beside the GPUs.",
            if launcher == Launcher::Slurm { " (`srun --gpu-bind=closest`)" } else { "" },
        ),
        Remedy::AvoidHost => format!(
            "Use another node{}, and tell its administrators.",
            request(scheduler, Request::AvoidNode)
        ),
    }
}

/// Keeps OpenMP's threads on a core each.
const ON_CORES: &str = "OMP_PLACES=cores OMP_PROC_BIND=close";

/// Gives each rank a core of its own for each of its threads.
fn bind_threads(setup: JobSetup, threads: usize) -> String {
    let command = bind(setup.launcher, Binding::Cores(threads.max(1)));
    if threads <= 1 {
        return command;
    }
    let set_threads = set_threads(setup.threading, threads);
    match setup.threading {
        Threading::OpenMp => format!("{command}, and {set_threads} {ON_CORES}"),
        _ => format!("{command}, and {set_threads}"),
    }
}

fn set_threads(threading: Threading, threads: usize) -> String {
    let in_program = format!("have the program start {} a rank", count(threads as u64, "thread"));
    match threading {
        Threading::OpenMp => format!("set OMP_NUM_THREADS={threads}"),
        Threading::MaybeOpenBlas => {
            format!("{in_program} (for OpenBLAS, set OPENBLAS_NUM_THREADS={threads})")
        }
        Threading::Own | Threading::None => in_program,
    }
}

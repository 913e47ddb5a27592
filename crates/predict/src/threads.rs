//! The threads of a run by their numbers, and what their calls mean for a replay.

use std::collections::BTreeMap;

use laggard_model::{
    CallForm, MpiClass, MpiFunction, PathId, Process, Run, SendMode, Timeline, WindowSync,
};

use crate::protocol::Switches;
use crate::result::PredictError;

/// A message about an unknown host names this many that there are.
const MAX_NAMED_HOSTS: usize = 4;

/// What a call path means for the replay.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CallRole {
    /// Anything but MPI, and MPI's clock.
    Work,
    /// A test or a probe that does not block.
    Poll,
    Wait,
    SynchronousSend,
    /// File I/O, packing, or making and freeing objects.
    LocalWork,
    OtherCall,
}

impl CallRole {
    pub fn of(function: Option<MpiFunction>) -> CallRole {
        let Some(function) = function else { return CallRole::Work };
        match function.class {
            MpiClass::Clock => CallRole::Work,
            // It closes an epoch, which is replayed by itself.
            MpiClass::WindowSync(WindowSync::Test) => CallRole::OtherCall,
            MpiClass::Pack => CallRole::LocalWork,
            MpiClass::Wait(_) => CallRole::Wait,
            MpiClass::Send(SendMode::Synchronous) if function.form != CallForm::Persistent => {
                CallRole::SynchronousSend
            }
            _ if function.is_poll() => CallRole::Poll,
            _ if function.is_file_io() || function.is_management() => CallRole::LocalWork,
            _ => CallRole::OtherCall,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct RunThread<'a> {
    pub process: &'a Process,
    pub timeline: &'a Timeline,
    /// The host, counted from 0. In a run on one host, each rank counts as one.
    pub host: u32,
}

/// All threads of a run, rank by rank.
pub(crate) struct Threads<'a> {
    pub run: &'a Run,
    pub all: Vec<RunThread<'a>>,
    pub hosts: usize,
    pub is_one_host: bool,
    /// By call path.
    roles: Vec<CallRole>,
}

impl<'a> Threads<'a> {
    pub fn new(run: &'a Run) -> Self {
        let mut hosts: Vec<_> = run.processes.iter().map(|process| process.host).collect();
        hosts.sort_unstable();
        hosts.dedup();
        let is_one_host = hosts.len() < 2;
        let mut all = Vec::new();
        for (index, process) in run.processes.iter().enumerate() {
            let real_host = hosts.partition_point(|&host| host < process.host);
            let host = if is_one_host { index } else { real_host } as u32;
            all.extend(process.threads.iter().map(|timeline| RunThread {
                process,
                timeline,
                host,
            }));
        }
        let paths = (0..run.tree.path_count() as u32).map(PathId);
        let roles = paths.map(|path| CallRole::of(run.tree.mpi_function(path))).collect();
        let hosts = if is_one_host { run.processes.len() } else { hosts.len() };
        Threads { run, all, hosts, is_one_host, roles }
    }

    /// For each host, the number of its switch.
    pub fn switches(&self, switches: &Switches) -> Result<Vec<u32>, PredictError> {
        let mut of_hosts = vec![u32::MAX; self.hosts];
        match switches {
            Switches::OfSize(size) => {
                let mut count = 0;
                for thread in &self.all {
                    if of_hosts[thread.host as usize] == u32::MAX {
                        of_hosts[thread.host as usize] = count / size.get();
                        count += 1;
                    }
                }
            }
            Switches::Named(lists) => {
                let hosts = self.hosts_by_name();
                let lists = lists.iter().filter(|names| !names.is_empty());
                for (names, switch) in lists.clone().zip(0..) {
                    for name in names {
                        let host = hosts.get(&short_name(name)).ok_or_else(|| {
                            let known = hosts.keys().take(MAX_NAMED_HOSTS).cloned().collect();
                            PredictError::UnknownHost { name: name.clone(), known }
                        })?;
                        if std::mem::replace(&mut of_hosts[*host as usize], switch) != u32::MAX {
                            return Err(PredictError::RepeatedHost(name.clone()));
                        }
                    }
                }
                let rest = lists.count() as u32;
                of_hosts.iter_mut().for_each(|switch| *switch = rest.min(*switch));
            }
        }
        Ok(of_hosts)
    }

    fn hosts_by_name(&self) -> BTreeMap<String, u32> {
        let named = self.run.resources.iter().filter_map(|rank| {
            let first = self.all.partition_point(|thread| thread.process.rank.0 < rank.rank);
            Some((short_name(&rank.host), self.all.get(first)?.host))
        });
        named.collect()
    }

    #[inline]
    pub fn get(&self, thread: u32) -> RunThread<'a> {
        self.all[thread as usize]
    }

    pub fn rank(&self, thread: u32) -> u32 {
        self.get(thread).process.rank.0
    }

    pub fn role_of_path(&self, path: PathId) -> CallRole {
        self.roles[path.index()]
    }

    #[inline]
    pub fn role(&self, timeline: &Timeline, segment: u32) -> CallRole {
        single_path(timeline, segment).map_or(CallRole::Work, |path| self.role_of_path(path))
    }

    /// The MPI function of a segment, if it is a call.
    pub fn function(&self, timeline: &Timeline, segment: u32) -> Option<MpiFunction> {
        self.run.tree.mpi_function(single_path(timeline, segment)?)
    }
}

/// A host's name without its domain, in lower case.
fn short_name(name: &str) -> String {
    name.trim().split('.').next().unwrap_or_default().to_lowercase()
}

/// The call path of a segment, unless it is sampled time or lies past the end.
#[inline]
pub(crate) fn single_path(timeline: &Timeline, segment: u32) -> Option<PathId> {
    timeline.activities.get(segment as usize)?.path().ok()
}

//! The threads of a run by their numbers, and what their calls mean for a replay.

use laggard_model::{
    CallForm, MpiClass, MpiFunction, PathId, Process, Run, SendMode, Timeline, WindowSync,
};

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

/// The call path of a segment, unless it is sampled time or lies past the end.
#[inline]
pub(crate) fn single_path(timeline: &Timeline, segment: u32) -> Option<PathId> {
    timeline.activities.get(segment as usize)?.path().ok()
}

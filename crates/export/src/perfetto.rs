//! A timeline in the JSON form of trace events, which Perfetto and Chrome's viewer open.
//!
//! A rank is a process. Messages are flow events, which the viewers draw as arrows.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::iter::Peekable;
use std::rc::Rc;

use laggard_analysis::{MessagePair, MessageSide, pair_messages};
use laggard_model::{GpuStream, Nanos, PathId, Rank, RegionKind, Segment, Step};
use laggard_output::sanitise;
use serde_json::{Value, json};

use crate::Subject;
use crate::counters::{Counter, CounterPoint};

/// The fields of the slice at which arrows end.
const ARRIVAL: &str = r#""cat":"message","name":"[received]""#;

/// A time as microseconds, with all its digits.
struct Micros(Nanos);

impl Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// One end of an arrow. They sort in the order in which a thread's events are written.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ArrowEnd {
    process: u32,
    thread: u32,
    segment: Segment,
    is_head: bool,
    message: usize,
}

impl ArrowEnd {
    fn new(side: MessageSide, segment: Segment, is_head: bool, message: usize) -> ArrowEnd {
        ArrowEnd { process: side.process, thread: side.thread, segment, is_head, message }
    }
}

/// The thread whose events are being written.
struct Track {
    process: u32,
    thread: u32,
    /// The fields that put an event on it.
    ids: String,
}

/// Perfetto keeps the id 0 for the kernel's idle task.
fn pid(rank: u32) -> u64 {
    u64::from(rank) + 1
}

fn text(text: &str) -> Value {
    sanitise(text).into()
}

/// Writes all ranks of the subject's run. `progress` gets the ranks done and their total.
pub fn write_perfetto(
    subject: &Subject,
    out: &mut impl Write,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> io::Result<()> {
    let Subject { run, report, .. } = *subject;
    let about = json!({
        "program": run.program.as_deref().map(text),
        "mpi_library": run.mpi_library.as_deref().map(text),
        "notices": report.notices.iter().map(|notice| text(&notice.message)).collect::<Vec<_>>(),
    });
    write!(out, r#"{{"displayTimeUnit":"ns","metadata":{about},"traceEvents":["#)?;
    let pairs = pair_messages(run);
    let mut writer = EventWriter {
        subject,
        out,
        separator: "\n",
        labels: (0..run.tree.path_count() as u32).map(|id| label(subject, PathId(id))).collect(),
        arrow_ends: arrow_ends(subject, &pairs).into_iter().peekable(),
        pairs,
        last_tid: pid(run.world_size),
    };
    for process in 0..run.processes.len() as u32 {
        progress(process.into(), run.processes.len() as u64);
        writer.process(process)?;
    }
    subject.counters.iter().try_for_each(|counter| writer.counter(counter))?;
    out.write_all(b"\n]}\n")?;
    out.flush()
}

struct EventWriter<'a, W> {
    subject: &'a Subject<'a>,
    out: &'a mut W,
    /// What goes before the next event.
    separator: &'static str,
    /// By path.
    labels: Vec<Rc<str>>,
    pairs: Vec<MessagePair>,
    /// Those that have not been written.
    arrow_ends: Peekable<std::vec::IntoIter<ArrowEnd>>,
    /// A main thread has the id of its process. The others' come after all of those.
    last_tid: u64,
}

impl<W: Write> EventWriter<'_, W> {
    fn event(&mut self, fields: fmt::Arguments) -> io::Result<()> {
        write!(self.out, "{}{{{fields}}}", std::mem::replace(&mut self.separator, ",\n"))
    }

    /// Writes the process with this index in the run.
    fn process(&mut self, process: u32) -> io::Result<()> {
        let own = &self.subject.run.processes[process as usize];
        let Rank(rank) = own.rank;
        let pid = pid(rank);
        for (name, args) in [
            ("process_name", json!({"name": format!("rank {rank}")})),
            ("process_sort_index", json!({"sort_index": rank})),
        ] {
            self.event(format_args!(r#""ph":"M","pid":{pid},"name":"{name}","args":{args}"#))?;
        }
        for (timeline, thread) in own.shown_timelines().zip(0..) {
            self.last_tid += 1;
            let tid = if thread == 0 { pid } else { self.last_tid };
            let name = if thread == 0 { "main".into() } else { format!("thread {thread}") };
            let track = Track { process, thread, ids: format!(r#""pid":{pid},"tid":{tid}"#) };
            self.event(format_args!(
                r#""ph":"M",{},"name":"thread_name","args":{{"name":"{name}"}}"#,
                track.ids
            ))?;
            timeline.walk(&self.subject.run.tree, |time, step| self.step(&track, time, step))?;
        }
        own.gpu_streams
            .iter()
            .zip(1..)
            .try_for_each(|(stream, number)| self.stream(pid, stream, number))
    }

    /// Writes a GPU stream as one more thread of a process.
    fn stream(&mut self, pid: u64, stream: &GpuStream, number: u32) -> io::Result<()> {
        self.last_tid += 1;
        let ids = format!(r#""pid":{pid},"tid":{}"#, self.last_tid);
        self.event(format_args!(
            r#""ph":"M",{ids},"name":"thread_name","args":{{"name":"GPU stream {number}"}}"#
        ))?;
        for work in &stream.work {
            let start = Micros(work.start - self.subject.origin);
            let end = Micros(work.end - self.subject.origin);
            let label = Rc::clone(&self.labels[work.path.index()]);
            self.event(format_args!(r#""ph":"B",{ids},"ts":{start},{label}"#))?;
            self.event(format_args!(r#""ph":"E",{ids},"ts":{end}"#))?;
        }
        Ok(())
    }

    fn step(&mut self, track: &Track, time: Nanos, step: Step) -> io::Result<()> {
        let ts = Micros(time - self.subject.origin);
        let ids = &track.ids;
        match step {
            Step::Enter(path) => {
                let label = Rc::clone(&self.labels[path.index()]);
                self.event(format_args!(r#""ph":"B",{ids},"ts":{ts},{label}"#))
            }
            Step::Leave(_) => self.event(format_args!(r#""ph":"E",{ids},"ts":{ts}"#)),
            Step::Begin(segment) => self.arrows(track, ts, segment, false),
            Step::End(segment) => self.arrows(track, ts, segment, true),
        }
    }

    /// Writes the heads, or else the tails, of a segment's arrows.
    fn arrows(
        &mut self,
        track: &Track,
        ts: Micros,
        segment: Segment,
        is_head: bool,
    ) -> io::Result<()> {
        let &Track { process, thread, ref ids } = track;
        let here = ArrowEnd { process, thread, segment, is_head, message: usize::MAX };
        // Perfetto points an arrow at whichever slice began later, which would turn that of a late
        // sender round. So arrows end at a slice of their own.
        let has_arrived = is_head && self.arrow_ends.peek().is_some_and(|end| *end <= here);
        if has_arrived {
            self.event(format_args!(r#""ph":"B",{ids},"ts":{ts},{ARRIVAL}"#))?;
        }
        while let Some(ArrowEnd { message, .. }) = self.arrow_ends.next_if(|end| *end <= here) {
            let send = self.pairs[message].send;
            let bytes = self.subject.timeline(send).sends[send.index as usize].bytes;
            let phase = if is_head { r#""f","bp":"e""# } else { r#""s""# };
            self.event(format_args!(
                r#""ph":{phase},{ids},"ts":{ts},"id":{message},"cat":"message","name":"{bytes} bytes""#
            ))?;
        }
        if has_arrived {
            self.event(format_args!(r#""ph":"E",{ids},"ts":{ts}"#))?;
        }
        Ok(())
    }

    fn counter(&mut self, counter: &Counter) -> io::Result<()> {
        let pid = pid(counter.rank);
        let name = text(&counter.name);
        for CounterPoint { seconds, value } in &counter.points {
            let ts = Micros((seconds * 1e9).round() as Nanos);
            self.event(format_args!(
                r#""ph":"C","pid":{pid},"ts":{ts},"name":{name},"args":{{"value":{value}}}"#
            ))?;
        }
        Ok(())
    }
}

/// The fields that name a path's slices.
fn label(subject: &Subject, path: PathId) -> Rc<str> {
    let tree = &subject.run.tree;
    let category = match tree.kind(path) {
        RegionKind::Mpi => "mpi",
        RegionKind::Function | RegionKind::Library => "function",
        RegionKind::GpuKernel | RegionKind::GpuRuntime | RegionKind::GpuWait => "gpu",
        _ => "state",
    };
    let source = tree
        .source(path)
        .filter(|_| category == "mpi")
        .map(|source| format!(r#","args":{{"source":{}}}"#, text(&source.to_string())));
    format!(r#""cat":"{category}","name":{}{}"#, text(tree.name(path)), source.unwrap_or_default())
        .into()
}

/// An arrow runs from the start of a send to the end of the call that completed its receive.
fn arrow_ends(subject: &Subject, pairs: &[MessagePair]) -> Vec<ArrowEnd> {
    let mut ends = Vec::with_capacity(2 * pairs.len());
    for (message, &MessagePair { send, receive }) in pairs.iter().enumerate() {
        let start = subject.timeline(send).sends[send.index as usize].start;
        let completion = subject.timeline(receive).receives[receive.index as usize].completion;
        if completion != Segment::NONE {
            ends.push(ArrowEnd::new(send, start, false, message));
            ends.push(ArrowEnd::new(receive, completion, true, message));
        }
    }
    ends.sort_unstable();
    ends
}

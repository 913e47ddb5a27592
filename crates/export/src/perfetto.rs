//! A timeline in the JSON form of trace events, which Perfetto and Chrome's viewer open.
//!
//! A rank is a process. Messages are flow events, which the viewers draw as arrows.

use std::fmt::{self, Display};
use std::io::{self, Write};

use laggard_analysis::{Pair, Side, pair_messages};
use laggard_model::{Nanos, PathId, RegionKind, Segment, Step};
use laggard_output::sanitise;
use serde_json::{Value, json};

use crate::Subject;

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
    let Subject { run, report, origin, .. } = *subject;
    let about = json!({
        "program": run.program.as_deref().map(text),
        "mpi_library": run.mpi_library.as_deref().map(text),
        "notices": report.notices.iter().map(|notice| text(&notice.message)).collect::<Vec<_>>(),
    });
    write!(out, r#"{{"displayTimeUnit":"ns","metadata":{about},"traceEvents":["#)?;
    let mut separator = "\n";
    let mut event = |fields: fmt::Arguments| {
        write!(out, "{}{{{fields}}}", std::mem::replace(&mut separator, ",\n"))
    };
    let labels: Vec<_> =
        (0..run.tree.path_count() as u32).map(|p| label(subject, PathId(p))).collect();
    let pairs = pair_messages(run);
    let mut ends = arrow_ends(subject, &pairs).into_iter().peekable();
    let mut next_tid = pid(run.world_size);
    for (process, at) in run.processes.iter().zip(0..) {
        progress(at.into(), run.processes.len() as u64);
        let (rank, pid) = (process.rank.0, pid(process.rank.0));
        for (name, args) in [
            ("process_name", json!({"name": format!("rank {rank}")})),
            ("process_sort_index", json!({"sort_index": rank})),
        ] {
            event(format_args!(r#""ph":"M","pid":{pid},"name":"{name}","args":{args}"#))?;
        }
        for (timeline, thread) in process.threads.iter().zip(0..) {
            next_tid += 1;
            let (tid, name) = if thread == 0 {
                (pid, "main".into())
            } else {
                (next_tid, format!("thread {thread}"))
            };
            let place = format!(r#""pid":{pid},"tid":{tid}"#);
            event(format_args!(
                r#""ph":"M",{place},"name":"thread_name","args":{{"name":"{name}"}}"#
            ))?;
            timeline.walk(&run.tree, |time, step| {
                let ts = Micros(time - origin);
                let (segment, is_head) = match step {
                    Step::Enter(path) => {
                        let label = &labels[path.index()];
                        return event(format_args!(r#""ph":"B",{place},"ts":{ts},{label}"#));
                    }
                    Step::Leave(_) => return event(format_args!(r#""ph":"E",{place},"ts":{ts}"#)),
                    Step::Begin(segment) => (segment, false),
                    Step::End(segment) => (segment, true),
                };
                let here = ArrowEnd { process: at, thread, segment, is_head, message: usize::MAX };
                // Perfetto points an arrow at whichever slice began later, which would turn that of
                // a late sender round. So arrows end at a slice of their own.
                let has_arrived = is_head && ends.peek().is_some_and(|end| *end <= here);
                if has_arrived {
                    event(format_args!(r#""ph":"B",{place},"ts":{ts},{ARRIVAL}"#))?;
                }
                while let Some(ArrowEnd { message, .. }) = ends.next_if(|end| *end <= here) {
                    let send = pairs[message].send;
                    let bytes = subject.timeline(send).sends[send.index as usize].bytes;
                    let phase = if is_head { r#""f","bp":"e""# } else { r#""s""# };
                    event(format_args!(
                        r#""ph":{phase},{place},"ts":{ts},"id":{message},"cat":"message","name":"{bytes} bytes""#
                    ))?;
                }
                if has_arrived {
                    event(format_args!(r#""ph":"E",{place},"ts":{ts}"#))?;
                }
                Ok(())
            })?;
        }
    }
    for counter in subject.counters {
        let (pid, name) = (pid(counter.rank), text(&counter.name));
        for (seconds, value) in &counter.points {
            let ts = Micros((seconds * 1e9).round() as Nanos);
            event(format_args!(
                r#""ph":"C","pid":{pid},"ts":{ts},"name":{name},"args":{{"value":{value}}}"#
            ))?;
        }
    }
    out.write_all(b"\n]}\n")?;
    out.flush()
}

/// The fields that name a path's slices.
fn label(subject: &Subject, path: PathId) -> String {
    let tree = &subject.run.tree;
    let category = match tree.kind(path) {
        RegionKind::Mpi => "mpi",
        RegionKind::Function | RegionKind::Library => "function",
        _ => "state",
    };
    let source = tree.source(path).filter(|_| category == "mpi").map(|source| {
        format!(r#","args":{{"source":{}}}"#, text(&format!("{}:{}", source.file, source.line)))
    });
    format!(r#""cat":"{category}","name":{}{}"#, text(tree.name(path)), source.unwrap_or_default())
}

/// An arrow runs from the start of a send to the end of the call that completed its receive.
fn arrow_ends(subject: &Subject, pairs: &[Pair]) -> Vec<ArrowEnd> {
    let mut ends = Vec::with_capacity(2 * pairs.len());
    for (message, &Pair { send, receive }) in pairs.iter().enumerate() {
        let start = subject.timeline(send).sends[send.index as usize].start;
        let completion = subject.timeline(receive).receives[receive.index as usize].completion;
        if completion != Segment::NONE {
            ends.extend([(send, start, false), (receive, completion, true)].map(
                |(Side { process, thread, .. }, segment, is_head)| ArrowEnd {
                    process,
                    thread,
                    segment,
                    is_head,
                    message,
                },
            ));
        }
    }
    ends.sort_unstable();
    ends
}

//! A timeline as a stack that grows and shrinks, which is how trace formats hold one.

use std::ops::Range;

use crate::{CallTree, Nanos, PathId, RegionKind, SampleDistribution, Segment, Timeline};

/// Sampled time is laid out in pieces no shorter than this, which is far below a period of sampling.
const MIN_PIECE_NANOS: Nanos = 10_000;
/// Nor in more pieces than this, so that a long segment does not swell an export.
const MAX_PIECES_PER_SEGMENT: Nanos = 32;

/// What happens next on a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// It enters the last region of this path, from the path's parent.
    Enter(PathId),
    /// It leaves that region.
    Leave(PathId),
    /// A segment begins, and the thread has entered its path.
    Begin(Segment),
    /// A segment ends, and the thread has not yet left its path.
    End(Segment),
}

impl Timeline {
    /// Gives every step to `visit` with its time, until that fails. Enters and leaves pair up.
    ///
    /// Samples say how a stretch divides among paths, but not in which order. The pieces of a sample distribution
    /// are therefore made up, in such a way that each path gets its share over the whole thread.
    pub fn walk<E>(
        &self,
        tree: &CallTree,
        visit: impl FnMut(Nanos, Step) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut stack = WalkStack { tree, open: Vec::new(), entered: Vec::new(), visit };
        // For each sample distribution, the time that is still due to each of its paths.
        let mut dues = vec![Vec::new(); self.distributions.len()];
        let mut follows_samples = false;
        for (activity, segment) in self.activities.iter().zip((0..).map(Segment)) {
            let enter = self.enter(segment);
            let leave = self.leave(segment);
            // A sample may lie in an MPI function, which must not be joined to a call of it.
            let is_sampled = activity.path().is_err();
            if is_sampled || follows_samples {
                stack.leave_mpi(enter)?;
            }
            follows_samples = is_sampled;
            match activity.path() {
                Ok(path) => {
                    // Two calls from one place are two visits.
                    if stack.open.last() == Some(&path) && tree.kind(path) == RegionKind::Mpi {
                        stack.leave_to(stack.open.len() - 1, enter)?;
                    }
                    stack.move_to(path, enter)?;
                    (stack.visit)(enter, Step::Begin(segment))?;
                }
                Err(id) => {
                    (stack.visit)(enter, Step::Begin(segment))?;
                    let distribution = &self.distributions[id.index()];
                    stack.lay_out(distribution, &mut dues[id.index()], enter..leave)?;
                }
            }
            (stack.visit)(leave, Step::End(segment))?;
        }
        stack.leave_to(0, self.times.last().copied().unwrap_or(0))
    }
}

struct WalkStack<'a, F> {
    tree: &'a CallTree,
    /// From the root down, and so in ascending order.
    open: Vec<PathId>,
    /// Kept between moves only for its memory.
    entered: Vec<PathId>,
    visit: F,
}

impl<E, F: FnMut(Nanos, Step) -> Result<(), E>> WalkStack<'_, F> {
    /// Fills a span with pieces, each for the path that is due the most time.
    fn lay_out(
        &mut self,
        distribution: &SampleDistribution,
        dues: &mut Vec<f64>,
        span: Range<Nanos>,
    ) -> Result<(), E> {
        let length = span.end - span.start;
        dues.resize(distribution.shares.len(), 0.0);
        for (due, &(_, share)) in dues.iter_mut().zip(&distribution.shares) {
            *due += length as f64 * f64::from(share);
        }
        let shortest = MIN_PIECE_NANOS.max(length / MAX_PIECES_PER_SEGMENT);
        let mut now = span.start;
        while now < span.end {
            let paths = dues.iter_mut().zip(&distribution.shares);
            let Some((due, &(path, _))) = paths.max_by(|(a, _), (b, _)| a.total_cmp(b)) else {
                break;
            };
            self.move_to(path, now)?;
            let left = span.end - now;
            let wanted = shortest.max(*due as Nanos);
            let piece = if left - wanted < shortest { left } else { wanted };
            now += piece;
            *due -= piece as f64;
        }
        Ok(())
    }

    fn leave_mpi(&mut self, time: Nanos) -> Result<(), E> {
        let call = self.open.iter().position(|&path| self.tree.kind(path) == RegionKind::Mpi);
        self.leave_to(call.unwrap_or(usize::MAX), time)
    }

    fn leave_to(&mut self, depth: usize, time: Nanos) -> Result<(), E> {
        let mut left = self.open.drain(depth.min(self.open.len())..).rev();
        left.try_for_each(|path| (self.visit)(time, Step::Leave(path)))
    }

    fn move_to(&mut self, path: PathId, time: Nanos) -> Result<(), E> {
        let mut depth = 0;
        for path in self.tree.ancestry(path) {
            if let Ok(at) = self.open.binary_search(&path) {
                depth = at + 1;
                break;
            }
            self.entered.push(path);
        }
        self.leave_to(depth, time)?;
        while let Some(path) = self.entered.pop() {
            self.open.push(path);
            (self.visit)(time, Step::Enter(path))?;
        }
        Ok(())
    }
}

#[test]
fn each_sampled_path_gets_its_share_and_each_call_its_own_visit() {
    let mut tree = CallTree::default();
    let mut add = |parent, name, kind| {
        let region = tree.region(name, kind);
        tree.child(parent, region)
    };
    let main = add(None, "main", RegionKind::Function);
    let [rare, often] = ["rare", "often"].map(|name| add(Some(main), name, RegionKind::Function));
    let send = add(Some(main), "MPI_Send", RegionKind::Mpi);
    let mut timeline = Timeline::default();
    timeline.distributions.push(SampleDistribution { shares: vec![(rare, 0.1), (often, 0.9)] });
    for start in (0..1000).map(|step| step * 3000) {
        timeline.begin(start, send);
        timeline.begin(start + 500, send);
        timeline.begin(start + 1000, crate::DistributionId(0));
    }
    timeline.finish(3_000_000);

    let mut times = [0; 4];
    let mut visits = [0; 4];
    let walked = timeline.walk(&tree, |time, step| {
        match step {
            Step::Enter(path) => times[path.index()] -= time,
            Step::Leave(path) => {
                times[path.index()] += time;
                visits[path.index()] += 1;
            }
            _ => {}
        }
        Ok::<_, ()>(())
    });
    assert_eq!((walked, times), (Ok(()), [3_000_000, 200_000, 1_800_000, 1_000_000]));
    assert_eq!((visits[main.index()], visits[send.index()]), (1, 2000));
}

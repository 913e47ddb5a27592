//! A timeline as a stack that grows and shrinks, which is how trace formats hold one.

use crate::{CallTree, Nanos, PathId, RegionKind, Segment, Timeline};

/// Sampled time is laid out in pieces no shorter than this, and in no more than so many a segment.
const SHORTEST_PIECE: Nanos = 10_000;
const MOST_PIECES: Nanos = 32;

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
        let mut stack = Stack { tree, open: Vec::new(), entered: Vec::new(), visit };
        // For each sample distribution, the time that is due to each of its paths.
        let mut dues = vec![Vec::new(); self.distributions.len()];
        let mut after_sampled = false;
        for (activity, segment) in self.activities.iter().zip((0..).map(Segment)) {
            let (enter, leave) = (self.enter(segment), self.leave(segment));
            // A sample may lie in an MPI function, which must not be joined to a call of it.
            let is_sampled = activity.path().is_err();
            if std::mem::replace(&mut after_sampled, is_sampled) || is_sampled {
                let call = stack.open.iter().position(|&path| tree.kind(path) == RegionKind::Mpi);
                stack.leave_to(call.unwrap_or(usize::MAX), enter)?;
            }
            match activity.path() {
                Ok(path) => {
                    if stack.open.last() == Some(&path) && tree.kind(path) == RegionKind::Mpi {
                        stack.leave_to(stack.open.len() - 1, enter)?;
                    }
                    stack.move_to(path, enter)?;
                    (stack.visit)(enter, Step::Begin(segment))?;
                }
                Err(distribution) => {
                    let (shares, dues) = (
                        &self.distributions[distribution.index()].shares,
                        &mut dues[distribution.index()],
                    );
                    dues.resize(shares.len(), 0.0);
                    for (due, (_, share)) in dues.iter_mut().zip(shares) {
                        *due += (leave - enter) as f64 * f64::from(*share);
                    }
                    (stack.visit)(enter, Step::Begin(segment))?;
                    let (mut now, least) =
                        (enter, SHORTEST_PIECE.max((leave - enter) / MOST_PIECES));
                    while now < leave
                        && let Some((due, &(path, _))) =
                            dues.iter_mut().zip(shares).max_by(|a, b| a.0.total_cmp(b.0))
                    {
                        stack.move_to(path, now)?;
                        let piece = least.max(*due as Nanos);
                        let piece = if leave - now - piece < least { leave - now } else { piece };
                        (now, *due) = (now + piece, *due - piece as f64);
                    }
                }
            }
            (stack.visit)(leave, Step::End(segment))?;
        }
        stack.leave_to(0, self.times.last().copied().unwrap_or(0))
    }
}

struct Stack<'a, F> {
    tree: &'a CallTree,
    /// From the root down, and so in ascending order.
    open: Vec<PathId>,
    entered: Vec<PathId>,
    visit: F,
}

impl<E, F: FnMut(Nanos, Step) -> Result<(), E>> Stack<'_, F> {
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
    timeline
        .distributions
        .push(crate::SampleDistribution { shares: vec![(rare, 0.1), (often, 0.9)] });
    for start in (0..1000).map(|step| step * 3000) {
        timeline.begin(start, send);
        timeline.begin(start + 500, send);
        timeline.begin(start + 1000, crate::DistributionId(0));
    }
    timeline.finish(3_000_000);

    let (mut times, mut visits) = ([0; 4], [0; 4]);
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

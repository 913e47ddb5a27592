//! Where a prediction is unsound.

/// Something that the user must be told of a prediction or a sensitivity. Ranks are in order.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// What loading found.
    Input(laggard_model::Notice),
    /// What matching found.
    Analysis(laggard_analysis::Notice),
    /// Ranks, time or the other sides of messages are missing.
    IncompleteInput,
    /// On these ranks, a receive from any source would have suited several senders.
    RacingWildcards(Vec<u32>),
    /// The input does not mark wildcards, and on these ranks the senders follow no pattern.
    IrregularSenders(Vec<u32>),
    /// These ranks take whichever request ends first.
    CompletionOrder(Vec<u32>),
    /// The program works between its polls.
    WorkBetweenPolls,
    /// It has one-sided transfers or locks, which keep their recorded time.
    OneSided,
    /// On these ranks, several threads communicate.
    CommunicatingThreads(Vec<u32>),
    /// A new latency was given, and the run does not show its own.
    LatencyUnknown,
    /// The change takes off more latency than the run shows.
    LatencyBelowZero,
    /// The run has large messages, and does not show their time on the link.
    BandwidthUnknown,
    /// Short bursts passed the recorded link faster than long ones.
    ShapedLink,
    /// The messages are too much alike to show whether they would.
    OneMessageSize,
    /// Large messages took another time than the fitted network gives them.
    UnexplainedTransfers,
    /// Large messages go both ways on a TCP connection.
    CrossingMessages,
    /// On the new network, queues get long enough to drop frames.
    LongQueues,
    /// Delivery time explains the run times of a regression poorly.
    WeakCorrelation {
        /// Pearson's r.
        correlation: f64,
    },
}

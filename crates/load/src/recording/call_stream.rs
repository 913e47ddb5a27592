//! Decodes one thread's stream of calls, whether its file is finished or still growing.
//!
//! A call is an enter, some events and definitions, and a leave. Callbacks nest calls in calls. The
//! decoder checks that the records fit together, and holds each call's until it is closed.

use laggard_format::Malformed;
use laggard_format::event::{CallRecord, Codec, Definition, Event, Pattern};
use laggard_format::sample::MAX_FRAMES;
use laggard_model::Nanos;

/// A run of polls is written at least this often, so a thread that still spins has one as recent.
pub(super) const POLLS_PERIOD_NANOS: Nanos = 500_000_000;
/// Callbacks nest far less deeply. The limit keeps a damaged stream from filling the memory.
const MAX_NESTED_CALLS: usize = 256;
/// Likewise for the sites that one loss can have defined.
const MAX_LOST_SITES: usize = 1 << 16;
/// The name of the function at such a site.
const LOST_FUNCTION: &str = "[unknown MPI call]";

/// A call site, as the decoder's user numbers them. The stream's own numbers are reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct SiteId(pub u32);

impl SiteId {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An MPI function under one exact stack.
pub(super) struct SiteDefinition {
    pub function: String,
    /// Return addresses, the innermost first.
    pub frames: Vec<u64>,
    /// Whether those reach the root of the stack.
    pub is_whole: bool,
    /// The counter at the first call there, which tells what modules the addresses are in.
    pub time: u64,
}

/// A call that has been entered and not closed.
#[derive(Clone, Copy)]
pub(super) struct OpenCall {
    pub site: SiteId,
    /// The counter at its enter.
    pub enter: u64,
    first_event: usize,
    first_definition: usize,
}

/// What the decoder's user must act on.
pub(super) enum Decoded {
    /// This call is now the innermost open one.
    Entered(OpenCall),
    /// The innermost call ends at this reading of the counter. The user
    /// [closes](CallDecoder::close_call) it before it reads on.
    Left(u64),
    /// An event outside any call.
    BetweenCalls(Event),
}

/// One thread's stream, as far as it has been read.
#[derive(Default)]
pub(super) struct CallDecoder {
    codec: Codec,
    /// What the stream's own site numbers mean now.
    sites: Vec<SiteId>,
    /// Whether definitions may have been lost.
    has_loss: bool,
    open: Vec<OpenCall>,
    /// Those of all open calls, the outermost's first.
    events: Vec<Event>,
    definitions: Vec<Definition>,
}

impl CallDecoder {
    /// Reads the next call at once if it repeats an earlier one, as most do. It is then open, and ends at the
    /// reading of the counter that this gives.
    #[inline(always)]
    pub fn next_repeat(&mut self, input: &mut &[u8]) -> Result<Option<u64>, Malformed> {
        if !self.open.is_empty() || self.has_loss {
            return Ok(None);
        }
        let Some(call) = self.codec.get_repeat(input)? else { return Ok(None) };
        let site = *self.sites.get(call.site as usize).ok_or(Malformed)?;
        self.open.push(OpenCall {
            site,
            enter: call.enter.0,
            first_event: 0,
            first_definition: self.definitions.len(),
        });
        for &event in call.events {
            self.events.push(match event {
                Event::Polls { site, count, ticks } => Event::Polls {
                    site: self.sites.get(site as usize).ok_or(Malformed)?.0,
                    count,
                    ticks,
                },
                _ => event,
            });
        }
        Ok(Some(call.leave.0))
    }

    /// Reads on until there is something to act on, or `input` ends. `define_site` numbers each
    /// site that the stream defines, and [`Event::Polls`] then have those numbers too.
    #[inline(always)]
    pub fn next(
        &mut self,
        input: &mut &[u8],
        mut define_site: impl FnMut(SiteDefinition) -> SiteId,
    ) -> Result<Option<Decoded>, Malformed> {
        while !input.is_empty() {
            match self.codec.get(input)? {
                CallRecord::Enter(..) if self.open.len() >= MAX_NESTED_CALLS => {
                    return Err(Malformed);
                }
                CallRecord::Enter(number, time) => {
                    let call = OpenCall {
                        site: self.site(number, &mut define_site)?,
                        enter: time.0,
                        first_event: self.events.len(),
                        first_definition: self.definitions.len(),
                    };
                    self.open.push(call);
                    return Ok(Some(Decoded::Entered(call)));
                }
                CallRecord::Event(Event::Leave { .. }) if self.open.is_empty() => {
                    return Err(Malformed);
                }
                CallRecord::Event(Event::Leave { time }) => return Ok(Some(Decoded::Left(time.0))),
                CallRecord::Event(Event::SampledGap { before, after, start, end }) => {
                    let before = self.site(before, &mut define_site)?.0;
                    let after = self.site(after, &mut define_site)?.0;
                    let gap = Event::SampledGap { before, after, start, end };
                    return Ok(Some(Decoded::BetweenCalls(gap)));
                }
                CallRecord::Event(event) if self.open.is_empty() => {
                    return Ok(Some(Decoded::BetweenCalls(event)));
                }
                CallRecord::Event(Event::Polls { site, count, ticks }) => {
                    let site = self.site(site, &mut define_site)?.0;
                    self.events.push(Event::Polls { site, count, ticks });
                }
                CallRecord::Event(event) => self.events.push(event),
                CallRecord::Definition(definition) => {
                    self.define(*definition, input, &mut define_site)?
                }
            }
        }
        Ok(None)
    }

    #[inline]
    fn site(
        &mut self,
        number: u32,
        define_site: impl FnOnce(SiteDefinition) -> SiteId,
    ) -> Result<SiteId, Malformed> {
        if number as usize >= self.sites.len() {
            self.define_lost_sites(number as usize + 1, define_site)?;
        }
        Ok(self.sites[number as usize])
    }

    /// Makes the sites so many, if their definitions can have been lost.
    #[cold]
    fn define_lost_sites(
        &mut self,
        count: usize,
        define_site: impl FnOnce(SiteDefinition) -> SiteId,
    ) -> Result<(), Malformed> {
        if !self.has_loss || count > self.sites.len() + MAX_LOST_SITES {
            return Err(Malformed);
        }
        let function = LOST_FUNCTION.to_owned();
        self.sites.resize(
            count,
            define_site(SiteDefinition { function, frames: Vec::new(), is_whole: false, time: 0 }),
        );
        Ok(())
    }

    /// Goes on at a restart, after chunks that are lost. The calls that were open are lost with them.
    pub fn restart(&mut self) {
        *self = CallDecoder {
            sites: std::mem::take(&mut self.sites),
            has_loss: true,
            ..CallDecoder::default()
        };
    }

    #[cold]
    fn define(
        &mut self,
        definition: Definition,
        rest: &[u8],
        mut define_site: impl FnMut(SiteDefinition) -> SiteId,
    ) -> Result<(), Malformed> {
        let Definition::Site { site: number, function, frames, whole } = definition else {
            self.definitions.push(definition);
            return Ok(());
        };
        if frames.len() > MAX_FRAMES {
            return Err(Malformed);
        }
        if number as usize > self.sites.len() {
            self.define_lost_sites(number as usize, &mut define_site)?;
        }
        // The definition comes before its call's time, which is the first after any new module's.
        let time = self.codec.peek_enter(rest).map_or(u64::MAX, |time| time.0);
        let id = define_site(SiteDefinition { function, frames, is_whole: whole, time });
        match self.sites.get_mut(number as usize) {
            Some(former) => *former = id,
            None => self.sites.push(id),
        }
        Ok(())
    }

    /// The outermost first.
    #[inline]
    pub fn open_calls(&self) -> &[OpenCall] {
        &self.open
    }

    /// The events of the innermost open call.
    #[inline]
    pub fn events(&self) -> &[Event] {
        self.open.last().map_or(&[], |call| &self.events[call.first_event..])
    }

    /// The definitions of the innermost open call.
    #[inline]
    pub fn definitions(&self) -> &[Definition] {
        self.open.last().map_or(&[], |call| &self.definitions[call.first_definition..])
    }

    /// Forgets the innermost open call.
    #[inline]
    pub fn close_call(&mut self) {
        if let Some(call) = self.open.pop() {
            self.events.truncate(call.first_event);
            if self.definitions.len() > call.first_definition {
                self.definitions.truncate(call.first_definition);
            }
        }
    }
}

/// Whether a call with these events is really a run of polls that found nothing.
#[inline]
pub(super) fn is_run_of_polls(events: &[Event]) -> bool {
    matches!(events, [Event::Polls { .. }, ..])
}

/// Whether a call with these events starts MPI, which makes its thread the main one.
#[inline]
pub(super) fn is_init(events: &[Event]) -> bool {
    matches!(events, [Event::Collective { pattern: Pattern::Init, .. }])
}

//! How single values become bytes: LEB128 integers, time differences and remembered handles.

/// A reading of a rank's own clock. [`Anchor`](crate::meta::Anchor)s give its rate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticks(pub u64);

/// An MPI handle as the process saw it. The library reuses handles once they are freed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Handle(pub u64);

/// Bytes that passed their checksum but are no valid record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a record is malformed")]
pub struct Malformed;

/// The handles that a stream remembers: as many as seven bits can name.
const HANDLE_SLOTS: usize = 128;

/// What a stream's earlier records leave behind for the later ones.
#[derive(Clone, Debug)]
pub struct StreamState {
    time: u64,
    handles: [u64; HANDLE_SLOTS],
    /// For each pair of slots, a bit that says which one the writer fills next.
    next_slots: u64,
}

impl StreamState {
    /// The stream's latest time.
    pub fn time(&self) -> Ticks {
        Ticks(self.time)
    }

    /// Moves on to a time, and gives the step. A time that runs backwards is held.
    #[inline(always)]
    pub fn step_to(&mut self, time: Ticks) -> u64 {
        let step = time.0.saturating_sub(self.time);
        self.time += step;
        step
    }
}

impl Default for StreamState {
    fn default() -> Self {
        StreamState { time: 0, handles: [0; HANDLE_SLOTS], next_slots: 0 }
    }
}

/// Where encoded bytes go.
pub trait Sink {
    fn byte(&mut self, byte: u8);
    fn varint(&mut self, value: u64);
}

impl Sink for Vec<u8> {
    fn byte(&mut self, byte: u8) {
        self.push(byte);
    }

    fn varint(&mut self, value: u64) {
        put_varint(self, value);
    }
}

/// A sink that cannot allocate or fail. `N` is a power of two that the record is known to fit in.
pub struct FixedSink<'a, const N: usize> {
    pub bytes: &'a mut [u8; N],
    pub length: usize,
}

impl<const N: usize> Sink for FixedSink<'_, N> {
    #[inline(always)]
    fn byte(&mut self, byte: u8) {
        self.bytes[self.length % N] = byte;
        self.length += 1;
    }

    /// Most values take one byte. A loop for the others at each use would double the wrappers' code.
    #[inline(always)]
    fn varint(&mut self, value: u64) {
        match value {
            ..0x80 => self.byte(value as u8),
            _ => self.length = put_long_varint(self.bytes, self.length, value),
        }
    }
}

/// Writes a number from `start` on, and returns where it ends.
#[cold]
#[inline(never)]
fn put_long_varint<const N: usize>(bytes: &mut [u8; N], start: usize, value: u64) -> usize {
    let mut out = FixedSink { bytes, length: start };
    put_varint(&mut out, value);
    out.length
}

#[inline(always)]
fn put_varint(out: &mut impl Sink, mut value: u64) {
    while value >= 0x80 {
        out.byte(value as u8 | 0x80);
        value >>= 7;
    }
    out.byte(value as u8);
}

#[inline]
pub fn varint(input: &mut &[u8]) -> Result<u64, Malformed> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let &byte = input.split_off_first().ok_or(Malformed)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(Malformed)
}

#[inline(always)]
pub fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline(always)]
pub fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

/// A value that can be a field of a record.
pub trait Field: Sized {
    fn put(&self, context: &mut StreamState, out: &mut impl Sink);
    fn get(context: &mut StreamState, input: &mut &[u8]) -> Result<Self, Malformed>;
}

impl Field for u64 {
    #[inline(always)]
    fn put(&self, _: &mut StreamState, out: &mut impl Sink) {
        out.varint(*self);
    }
    #[inline]
    fn get(_: &mut StreamState, input: &mut &[u8]) -> Result<Self, Malformed> {
        varint(input)
    }
}

impl Field for u32 {
    #[inline(always)]
    fn put(&self, _: &mut StreamState, out: &mut impl Sink) {
        out.varint(u64::from(*self));
    }
    #[inline]
    fn get(_: &mut StreamState, input: &mut &[u8]) -> Result<Self, Malformed> {
        varint(input)?.try_into().map_err(|_| Malformed)
    }
}

/// Ranks and tags. Their few negative values are markers, so they are stored plus four.
impl Field for i32 {
    #[inline(always)]
    fn put(&self, _: &mut StreamState, out: &mut impl Sink) {
        out.varint(u64::from(self.wrapping_add(4) as u32));
    }
    #[inline]
    fn get(context: &mut StreamState, input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok((u32::get(context, input)? as i32).wrapping_sub(4))
    }
}

impl Field for bool {
    #[inline(always)]
    fn put(&self, _: &mut StreamState, out: &mut impl Sink) {
        out.byte(u8::from(*self));
    }
    fn get(_: &mut StreamState, input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok(varint(input)? != 0)
    }
}

/// The step from the stream's previous time.
impl Field for Ticks {
    #[inline(always)]
    fn put(&self, context: &mut StreamState, out: &mut impl Sink) {
        out.varint(context.step_to(*self));
    }
    #[inline]
    fn get(context: &mut StreamState, input: &mut &[u8]) -> Result<Self, Malformed> {
        context.time = context.time.checked_add(varint(input)?).ok_or(Malformed)?;
        Ok(Ticks(context.time))
    }
}

/// One byte that names a slot. With its top bit set, the change to that slot's handle follows.
impl Field for Handle {
    #[inline(always)]
    fn put(&self, context: &mut StreamState, out: &mut impl Sink) {
        // With one slot for each hash, two handles in constant use could displace each other for ever.
        let pair = (self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58) as usize;
        if context.handles[2 * pair] == self.0 {
            out.byte(2 * pair as u8);
        } else if context.handles[2 * pair + 1] == self.0 {
            out.byte(2 * pair as u8 + 1);
        } else {
            let slot = 2 * pair + (context.next_slots >> pair & 1) as usize;
            context.next_slots ^= 1 << pair;
            let known = &mut context.handles[slot];
            out.byte(slot as u8 | 0x80);
            out.varint(zigzag(self.0.wrapping_sub(*known) as i64));
            *known = self.0;
        }
    }
    #[inline]
    fn get(context: &mut StreamState, input: &mut &[u8]) -> Result<Self, Malformed> {
        let &byte = input.split_off_first().ok_or(Malformed)?;
        let known = &mut context.handles[usize::from(byte & 0x7f)];
        if byte >= 0x80 {
            *known = known.wrapping_add_signed(unzigzag(varint(input)?));
        }
        Ok(Handle(*known))
    }
}

impl<T: Field> Field for Vec<T> {
    fn put(&self, context: &mut StreamState, out: &mut impl Sink) {
        out.varint(self.len() as u64);
        self.iter().for_each(|item| item.put(context, out));
    }
    fn get(context: &mut StreamState, input: &mut &[u8]) -> Result<Self, Malformed> {
        // Collecting results reserves nothing ahead, so a false length only runs out of input.
        (0..varint(input)?).map(|_| T::get(context, input)).collect()
    }
}

impl Field for String {
    fn put(&self, _: &mut StreamState, out: &mut impl Sink) {
        out.varint(self.len() as u64);
        self.bytes().for_each(|byte| out.byte(byte));
    }
    fn get(_: &mut StreamState, input: &mut &[u8]) -> Result<Self, Malformed> {
        let length = usize::try_from(varint(input)?).map_err(|_| Malformed)?;
        let bytes = input.split_off(..length).ok_or(Malformed)?;
        String::from_utf8(bytes.to_vec()).map_err(|_| Malformed)
    }
}

/// A value as the probe's hot path stores it: at its full width, which takes one instruction.
pub trait Fixed: Sized {
    const BYTES: usize;
    /// `out` has room.
    fn store(self, out: &mut [u8]);
    fn load(input: &mut &[u8]) -> Option<Self>;
}

macro_rules! fixed_as {
    ($($type:ty: $word:ty, $to_word:expr, $from_word:expr;)*) => {$(
        impl $crate::wire::Fixed for $type {
            const BYTES: usize = size_of::<$word>();
            #[inline(always)]
            fn store(self, out: &mut [u8]) {
                if let Some(room) = out.first_chunk_mut() {
                    *room = <$word>::to_ne_bytes($to_word(self));
                }
            }
            #[inline(always)]
            fn load(input: &mut &[u8]) -> Option<Self> {
                let (bytes, rest) = input.split_first_chunk()?;
                *input = rest;
                $from_word(<$word>::from_ne_bytes(*bytes))
            }
        }
    )*};
}

fixed_as! {
    u64: u64, u64::from, Some;
    u32: u32, u32::from, Some;
    i32: i32, i32::from, Some;
    bool: u8, u8::from, |byte| Some(byte != 0);
    Ticks: u64, |Ticks(ticks)| ticks, |ticks| Some(Ticks(ticks));
    Handle: u64, |Handle(handle)| handle, |handle| Some(Handle(handle));
}

/// Declares an enum without data whose numbers are part of the format.
macro_rules! codes {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $code:literal => $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name { $($(#[$variant_doc])* $variant = $code,)* }

        impl $name {
            pub(crate) fn from_code(code: u64) -> Option<Self> {
                match code { $($code => Some(Self::$variant),)* _ => None }
            }
        }

        $crate::wire::fixed_as! {
            $name: u8, |code| code as u8, |byte: u8| $name::from_code(byte.into());
        }

        impl $crate::wire::Field for $name {
            #[inline(always)]
            fn put(&self, _: &mut $crate::wire::StreamState, out: &mut impl $crate::wire::Sink) {
                out.byte(*self as u8);
            }
            fn get(_: &mut $crate::wire::StreamState, input: &mut &[u8]) -> Result<Self, $crate::Malformed> {
                Self::from_code($crate::wire::varint(input)?).ok_or($crate::Malformed)
            }
        }
    };
}

/// Declares an enum of records, each stored as its tag and then its fields in order.
macro_rules! records {
    ($(#[$doc:meta])* $name:ident {
        $($(#[$variant_doc:meta])* $tag:literal => $variant:ident { $($field:ident: $type:ty),* },)*
    }) => {
        $(#[$doc])*
        #[allow(missing_docs, reason = "a record's comment covers its fields")]
        pub enum $name { $($(#[$variant_doc])* $variant { $($field: $type),* },)* }

        impl $name {
            #[inline(always)]
            pub(crate) fn put(&self, context: &mut $crate::wire::StreamState, out: &mut impl $crate::wire::Sink) {
                match self {$(
                    Self::$variant { $($field),* } => {
                        out.byte($tag);
                        $($crate::wire::Field::put($field, context, out);)*
                    }
                )*}
            }

            #[inline]
            pub(crate) fn get(
                tag: u64,
                context: &mut $crate::wire::StreamState,
                input: &mut &[u8],
            ) -> Result<Self, $crate::Malformed> {
                match tag {
                    $($tag => Ok(Self::$variant {
                        $($field: $crate::wire::Field::get(context, input)?),*
                    }),)*
                    _ => Err($crate::Malformed),
                }
            }
        }
    };
}

/// Like [`records`], for records that also have a form of [`Fixed`] fields, which is never in a file.
macro_rules! fixed_records {
    ($(#[$doc:meta])* $name:ident {
        $($(#[$variant_doc:meta])* $tag:literal => $variant:ident { $($field:ident: $type:ty),* },)*
    }) => {
        records! {
            $(#[$doc])* $name { $($(#[$variant_doc])* $tag => $variant { $($field: $type),* },)* }
        }

        impl $name {
            /// Stores the tag and then each field at its full width, and gives the length.
            #[inline(always)]
            #[allow(unused_mut, reason = "some records have no field")]
            pub fn store(self, out: &mut [u8; MAX_EVENT_BYTES]) -> usize {
                use $crate::wire::Fixed;
                match self {$(
                    Self::$variant { $($field),* } => {
                        out[0] = $tag;
                        let mut length = 1;
                        $(
                            $field.store(&mut out[length..]);
                            length += <$type>::BYTES;
                        )*
                        length
                    }
                )*}
            }

            /// Takes a record that was [stored](Self::store) from the front of `input`.
            #[inline(always)]
            pub fn load(input: &mut &[u8]) -> Option<Self> {
                match *input.split_off_first()? {
                    $($tag => Some(Self::$variant { $($field: $crate::wire::Fixed::load(input)?),* }),)*
                    _ => None,
                }
            }
        }
    };
}

pub(crate) use {codes, fixed_as, fixed_records, records};

#[test]
fn any_two_handles_in_constant_use_take_a_byte_each() {
    for other in 1..2000 {
        let handles = [Handle(0x5555_0000_1000), Handle(0x7f00_0000_0000 + 64 * other)];
        let mut context = StreamState::default();
        let mut out = Vec::new();
        handles.iter().for_each(|handle| handle.put(&mut context, &mut out));
        let introduced = out.len();
        handles.iter().for_each(|handle| handle.put(&mut context, &mut out));
        assert_eq!(out.len(), introduced + 2);
        let mut context = StreamState::default();
        let mut input = &out[..];
        assert!(
            handles.repeat(2).iter().all(|&own| Handle::get(&mut context, &mut input) == Ok(own))
        );
    }
}

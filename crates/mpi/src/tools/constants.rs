//! The constants and types of MPI_T in each binary interface.

use std::ffi::{CStr, c_int};

use crate::{Family, Handle};

/// The class of a performance variable. Every library numbers them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the standard documents them")]
pub enum Class {
    State,
    Level,
    Size,
    Percentage,
    HighWatermark,
    LowWatermark,
    Counter,
    Aggregate,
    Timer,
    Generic,
}

impl Class {
    const ALL: [(Class, &str); 10] = [
        (Class::State, "state"),
        (Class::Level, "level"),
        (Class::Size, "size"),
        (Class::Percentage, "percentage"),
        (Class::HighWatermark, "highwatermark"),
        (Class::LowWatermark, "lowwatermark"),
        (Class::Counter, "counter"),
        (Class::Aggregate, "aggregate"),
        (Class::Timer, "timer"),
        (Class::Generic, "generic"),
    ];

    /// The end of its name in the standard, in lower case.
    pub fn name(self) -> &'static str {
        Class::ALL[self as usize].1
    }
}

/// The type of a variable's values. The numbers are widths in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are C's")]
pub enum Element {
    Signed(usize),
    Unsigned(usize),
    Double,
    Text,
}

impl Element {
    pub(super) fn is_number(self) -> bool {
        self != Element::Text
    }

    /// An integer of an array that lies in `words`.
    fn integer(self, words: &[u64], index: usize) -> i128 {
        let (Element::Signed(width) | Element::Unsigned(width)) = self else { return 0 };
        let offset = index * width;
        let spare = 64 - 8 * width;
        let top = words[offset / 8] >> (8 * (offset % 8)) << spare;
        match self {
            Element::Signed(_) => (top as i64 >> spare).into(),
            _ => (top >> spare).into(),
        }
    }

    pub(super) fn number(self, words: &[u64], index: usize) -> f64 {
        match self {
            Element::Double => f64::from_bits(words[index]),
            _ => self.integer(words, index) as f64,
        }
    }

    pub(super) fn describe(self, words: &[u64], count: usize) -> String {
        let value = |index| match self {
            Element::Double => self.number(words, index).to_string(),
            _ => self.integer(words, index).to_string(),
        };
        match self {
            Element::Text => {
                super::text(&words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>())
            }
            _ => (0..count).map(value).collect::<Vec<_>>().join(":"),
        }
    }
}

/// Each datatype: Open MPI's variable, MPICH's handle and the standard one.
const DATATYPES: [(Element, &CStr, usize, usize); 14] = [
    (Element::Unsigned(8), c"ompi_mpi_unsigned_long_long", 0x4c00_0819, 0x20f),
    (Element::Unsigned(8), c"ompi_mpi_unsigned_long", 0x4c00_0808, 0x20e),
    (Element::Unsigned(8), c"ompi_mpi_uint64_t", 0x4c00_083e, 0x259),
    (Element::Unsigned(4), c"ompi_mpi_unsigned", 0x4c00_0406, 0x20d),
    (Element::Unsigned(4), c"ompi_mpi_uint32_t", 0x4c00_043d, 0x251),
    (Element::Unsigned(1), c"ompi_mpi_c_bool", 0x4c00_013f, 0x238),
    (Element::Signed(8), c"ompi_mpi_count", 0x4c00_0845, 0x202),
    (Element::Signed(8), c"ompi_mpi_long", 0x4c00_0807, 0x20a),
    (Element::Signed(8), c"ompi_mpi_long_long_int", 0x4c00_0809, 0x20b),
    (Element::Signed(8), c"ompi_mpi_int64_t", 0x4c00_083a, 0x258),
    (Element::Signed(4), c"ompi_mpi_int", 0x4c00_0405, 0x209),
    (Element::Signed(4), c"ompi_mpi_int32_t", 0x4c00_0439, 0x250),
    (Element::Double, c"ompi_mpi_double", 0x4c00_080b, 0x214),
    (Element::Text, c"ompi_mpi_char", 0x4c00_0101, 0x243),
];

/// The constants of one library. Each is named as in `mpi.h`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the standard documents them")]
pub struct ToolConstants {
    pub thread_multiple: c_int,
    pub user_basic: c_int,
    pub no_object: c_int,
    pub err_not_initialized: c_int,
    pub err_invalid: c_int,
    pub err_invalid_index: c_int,
    pub err_invalid_session: c_int,
    pub err_invalid_handle: c_int,
    pub err_no_startstop: c_int,
    pub err_no_write: c_int,
    first_class: c_int,
    datatypes: [Handle; DATATYPES.len()],
}

impl ToolConstants {
    /// `address` gives the addresses of the library's variables as the application sees them.
    pub fn new(family: Family, address: impl Fn(&CStr) -> Option<usize>) -> ToolConstants {
        let pick = |open_mpi, mpich, standard| match family {
            Family::OpenMpi => open_mpi,
            Family::Mpich => mpich,
            Family::Standard => standard,
        };
        let datatype = |(_, open_mpi, mpich, standard)| match family {
            Family::OpenMpi => Handle(address(open_mpi).unwrap_or(usize::MAX)),
            Family::Mpich => Handle(mpich),
            Family::Standard => Handle(standard),
        };
        ToolConstants {
            thread_multiple: pick(3, 3, 4096),
            user_basic: pick(0, 221, 9),
            no_object: pick(0, 9700, 1),
            err_not_initialized: pick(55, 60, 1003),
            err_invalid: pick(72, 74, 1006),
            err_invalid_index: pick(57, 62, 1007),
            err_invalid_session: pick(62, 67, 1009),
            err_invalid_handle: pick(59, 64, 1010),
            err_no_startstop: pick(65, 70, 1017),
            err_no_write: pick(66, 71, 1016),
            first_class: pick(0, 240, 1),
            datatypes: DATATYPES.map(datatype),
        }
    }

    /// `MPI_UNSIGNED_LONG_LONG`.
    pub fn unsigned_long_long(&self) -> Handle {
        self.datatypes[0]
    }

    /// The library's number for a class.
    pub fn class_code(&self, class: Class) -> c_int {
        self.first_class + class as c_int
    }

    pub(super) fn class(&self, code: c_int) -> Class {
        let known = Class::ALL.get(code.wrapping_sub(self.first_class) as usize);
        known.map_or(Class::Generic, |known| known.0)
    }

    pub(super) fn element(&self, datatype: Handle) -> Option<Element> {
        Some(DATATYPES[self.datatypes.iter().position(|&known| known == datatype)?].0)
    }
}

#[test]
fn values_are_read_at_their_width_and_sign() {
    let words = [0xffff_fffe_0000_0007, u64::MAX];
    assert_eq!(Element::Signed(4).describe(&words, 2), "7:-2");
    assert_eq!(Element::Unsigned(8).describe(&words[1..], 1), u64::MAX.to_string());
    assert_eq!(Element::Text.describe(&[u64::from_le_bytes(*b"ob1\0junk")], 8), "ob1");
}

//! The tool information interface, MPI_T: the library's control and performance variables.

mod constants;
mod memory;
mod open_mpi;

use std::ffi::{CStr, c_char, c_int, c_void};

pub use self::constants::{Class, Element, ToolConstants};
pub use self::memory::MemoryVariables;
use crate::library::{IntOut, bind};
use crate::{Error, Handle, Mpi};

type TextOut = *mut c_char;
/// A handle that a function writes.
type HandleOut = *mut usize;

/// More than any library's name, description or text value of a variable.
const MAX_TEXT_BYTES: usize = 1 << 13;
/// The most values of one variable that are read: more than any job has ranks.
const MAX_VALUES: usize = 1 << 24;

/// What the library says of a variable.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Variable {
    /// Its name.
    pub name: String,
    /// What it means.
    pub description: String,
    /// The class of a performance variable.
    pub class: Option<Class>,
    /// The type of its values, if that is a usual one.
    pub element: Option<Element>,
    /// Whether it has its values for each MPI object of some kind.
    pub is_bound: bool,
    index: c_int,
    is_continuous: bool,
}

/// A library whose tool interface is initialised. It stays so: MPICH does not survive its end
/// while MPI is in use.
#[derive(Debug)]
pub struct Tools {
    constants: ToolConstants,
    control_count: unsafe extern "C" fn(IntOut) -> c_int,
    control_info: unsafe extern "C" fn(
        c_int,
        TextOut,
        IntOut,
        IntOut,
        HandleOut,
        HandleOut,
        TextOut,
        IntOut,
        IntOut,
        IntOut,
    ) -> c_int,
    control_open: unsafe extern "C" fn(c_int, usize, HandleOut, IntOut) -> c_int,
    control_read: unsafe extern "C" fn(usize, *mut c_void) -> c_int,
    control_close: unsafe extern "C" fn(HandleOut) -> c_int,
    count: unsafe extern "C" fn(IntOut) -> c_int,
    #[allow(clippy::type_complexity, reason = "it is the standard's")]
    info: unsafe extern "C" fn(
        c_int,
        TextOut,
        IntOut,
        IntOut,
        IntOut,
        HandleOut,
        HandleOut,
        TextOut,
        IntOut,
        IntOut,
        IntOut,
        IntOut,
        IntOut,
    ) -> c_int,
    session: unsafe extern "C" fn(HandleOut) -> c_int,
    open: unsafe extern "C" fn(usize, c_int, usize, HandleOut, IntOut) -> c_int,
    start: unsafe extern "C" fn(usize, usize) -> c_int,
    read: unsafe extern "C" fn(usize, usize, *mut c_void) -> c_int,
}

/// What a library writes of a variable: its name and description, their lengths, and its type.
struct VariableInfo {
    texts: [Vec<u8>; 2],
    lengths: [c_int; 2],
    datatype: usize,
    binding: c_int,
}

impl VariableInfo {
    fn new() -> VariableInfo {
        let texts = [(); 2].map(|()| vec![0; MAX_TEXT_BYTES]);
        VariableInfo { texts, lengths: [MAX_TEXT_BYTES as c_int - 1; 2], datatype: 0, binding: 0 }
    }

    fn variable(self, constants: &ToolConstants, index: c_int) -> Variable {
        let [name, description] = self.texts.map(|bytes| text(&bytes));
        Variable {
            name,
            description,
            class: None,
            element: constants.element(Handle(self.datatype)),
            is_bound: self.binding != constants.no_object,
            index,
            is_continuous: true,
        }
    }
}

fn text(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().into()
}

impl Tools {
    /// Initialises the interface, before or after MPI itself.
    ///
    /// # Safety
    /// `address` gives the addresses of the symbols of `mpi`'s library.
    pub unsafe fn init(mpi: &Mpi, address: impl Fn(&CStr) -> Option<usize>) -> Result<Self, Error> {
        // SAFETY: the standard gives the functions these types.
        unsafe {
            let tools = Tools {
                constants: ToolConstants::new(mpi.abi.family, &address),
                control_count: bind(&address, c"PMPI_T_cvar_get_num")?,
                control_info: bind(&address, c"PMPI_T_cvar_get_info")?,
                control_open: bind(&address, c"PMPI_T_cvar_handle_alloc")?,
                control_read: bind(&address, c"PMPI_T_cvar_read")?,
                control_close: bind(&address, c"PMPI_T_cvar_handle_free")?,
                count: bind(&address, c"PMPI_T_pvar_get_num")?,
                info: bind(&address, c"PMPI_T_pvar_get_info")?,
                session: bind(&address, c"PMPI_T_pvar_session_create")?,
                open: bind(&address, c"PMPI_T_pvar_handle_alloc")?,
                start: bind(&address, c"PMPI_T_pvar_start")?,
                read: bind(&address, c"PMPI_T_pvar_read")?,
            };
            let init: unsafe extern "C" fn(c_int, IntOut) -> c_int =
                bind(&address, c"PMPI_T_init_thread")?;
            match init(tools.constants.thread_multiple, &mut 0) {
                0 => Ok(tools),
                code => Err(Error::Call("MPI_T_init_thread", code)),
            }
        }
    }

    fn indices(count: unsafe extern "C" fn(IntOut) -> c_int) -> std::ops::Range<c_int> {
        let mut number = 0;
        // SAFETY: the interface is initialised.
        unsafe { count(&mut number) };
        0..number
    }

    /// The control variables. Indices that the library calls invalid are passed over.
    pub fn control_variables(&self) -> impl Iterator<Item = Variable> {
        Tools::indices(self.control_count).filter_map(|index| {
            let mut info = VariableInfo::new();
            let VariableInfo {
                texts: [name, words],
                lengths: [name_length, description_length],
                datatype,
                binding,
            } = &mut info;
            // SAFETY: every pointer has the room that the standard asks for.
            let code = unsafe {
                (self.control_info)(
                    index,
                    name.as_mut_ptr().cast(),
                    name_length,
                    &mut 0,
                    datatype,
                    &mut 0,
                    words.as_mut_ptr().cast(),
                    description_length,
                    binding,
                    &mut 0,
                )
            };
            (code == 0).then(|| info.variable(&self.constants, index))
        })
    }

    /// The performance variables. Indices that the library calls invalid are passed over.
    pub fn performance_variables(&self) -> impl Iterator<Item = Variable> {
        Tools::indices(self.count).filter_map(|index| {
            let mut info = VariableInfo::new();
            let mut class = 0;
            let mut continuous = 0;
            let VariableInfo {
                texts: [name, words],
                lengths: [name_length, description_length],
                datatype,
                binding,
            } = &mut info;
            // SAFETY: every pointer has the room that the standard asks for.
            let code = unsafe {
                (self.info)(
                    index,
                    name.as_mut_ptr().cast(),
                    name_length,
                    &mut 0,
                    &mut class,
                    datatype,
                    &mut 0,
                    words.as_mut_ptr().cast(),
                    description_length,
                    binding,
                    &mut 0,
                    &mut continuous,
                    &mut 0,
                )
            };
            (code == 0).then(|| Variable {
                class: Some(self.constants.class(class)),
                is_continuous: continuous != 0,
                ..info.variable(&self.constants, index)
            })
        })
    }

    /// A control variable's value as text, unless it is bound to objects or cannot be read.
    pub fn control_value(&self, variable: &Variable) -> Option<String> {
        let element =
            variable.element.filter(|_| !variable.is_bound && variable.class.is_none())?;
        let mut handle = 0;
        let mut count = 0;
        // SAFETY: the index is the library's, and the buffer holds `count` values. Open MPI copies
        // a text whatever its length, so there is ample room beyond that.
        let (code, words) = unsafe {
            if (self.control_open)(variable.index, 0, &mut handle, &mut count) != 0 {
                return None;
            }
            let mut words = vec![0u64; count.max(0) as usize + MAX_TEXT_BYTES];
            let code = (self.control_read)(handle, words.as_mut_ptr().cast());
            (self.control_close)(&mut handle);
            (code, words)
        };
        (code == 0).then(|| element.describe(&words, count.max(0) as usize))
    }

    fn gauges(&self, wanted: impl Fn(&str) -> bool) -> Vec<Gauge> {
        let mut session = 0;
        let gauge = |variable: Variable| {
            let element = variable.element.filter(|element| element.is_number())?;
            let mut handle = 0;
            let mut count = 0;
            // SAFETY: the index is the library's, and the variable needs no object.
            let is_open = unsafe {
                (session != 0 || (self.session)(&mut session) == 0)
                    && (self.open)(session, variable.index, 0, &mut handle, &mut count) == 0
                    && (variable.is_continuous || (self.start)(session, handle) == 0)
            };
            let read = self.read;
            // SAFETY: the handle stays open, and the gauge gives room for `count` values.
            let read = move |values| unsafe { read(session, handle, values) };
            is_open.then(|| Gauge::new(variable.name, variable.class?, element, count, read))?
        };
        let variables = self.performance_variables();
        variables.filter(|own| !own.is_bound && wanted(&own.name)).filter_map(gauge).collect()
    }
}

/// A performance variable that is ready to be read.
pub struct Gauge {
    /// Its name.
    pub name: String,
    /// Its class.
    pub class: Class,
    /// Whether it has a value for each rank of `MPI_COMM_WORLD`.
    pub is_by_peer: bool,
    element: Element,
    count: usize,
    read: Box<dyn Fn(*mut c_void) -> c_int + Send>,
}

impl Gauge {
    fn new(
        name: String,
        class: Class,
        element: Element,
        count: c_int,
        read: impl Fn(*mut c_void) -> c_int + Send + 'static,
    ) -> Option<Gauge> {
        let count = usize::try_from(count).ok().filter(|&n| n > 0 && n <= MAX_VALUES)?;
        Some(Gauge { name, class, is_by_peer: false, element, count, read: Box::new(read) })
    }

    /// How many values it has.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Its values.
    ///
    /// # Safety
    /// MPI is initialised, and the calling thread may call it now.
    pub unsafe fn read(&mut self) -> Option<impl Iterator<Item = u64>> {
        let mut words = vec![0u64; self.count];
        let element = self.element;
        let code = (self.read)(words.as_mut_ptr().cast());
        let value = move |index| element.number(&words, index).max(0.0) as u64;
        (code == 0).then(|| (0..self.count).map(value))
    }
}

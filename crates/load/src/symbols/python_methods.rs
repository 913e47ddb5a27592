//! Names the functions of a stripped Python extension, or interpreter, as Python calls them.
//!
//! Each function that Python can call has a `PyMethodDef` among the file's data: four words, which are
//! the address of its name, its own address, flags, and the address of its documentation. Nothing
//! points to those tables, so they are known by that shape.

use std::collections::BTreeMap;
use std::ops::Range;

use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget};

/// A file that defines or calls one of these makes Python modules.
const SIGNS_OF_PYTHON: [&str; 2] = ["PyModule_Create2", "PyModuleDef_Init"];
const TABLE_SECTIONS: [&str; 2] = [".data", ".data.rel.ro"];
/// `METH_VARARGS`, `METH_NOARGS`, `METH_O` and `METH_FASTCALL`. A method has just one of them…
const CONVENTIONS: u64 = 0x1 | 0x4 | 0x8 | 0x80;
/// …and no flag above `METH_METHOD`.
const FLAGS_END: u64 = 0x400;
const MAX_NAME_BYTES: usize = 64;

/// The names by the first address of their function. `functions` are all that the file has, in order.
pub(super) fn find(file: &object::File, functions: &[Range<u64>]) -> BTreeMap<u64, String> {
    let mut names = BTreeMap::new();
    let mut symbols = file.dynamic_symbols().filter_map(|symbol| symbol.name().ok());
    if !symbols.any(|name| SIGNS_OF_PYTHON.contains(&name)) {
        return names;
    }
    for section in TABLE_SECTIONS.iter().filter_map(|name| file.section_by_name(name)) {
        for entry in words(file, &section).windows(3) {
            let &[name, function, flags] = entry else { continue };
            let is_method = flags < FLAGS_END
                && (flags & CONVENTIONS).count_ones() == 1
                && functions.binary_search_by_key(&function, |own| own.start).is_ok();
            if let Some(name) = is_method.then(|| identifier_at(file, name)).flatten() {
                names.entry(function).or_insert_with(|| name.to_owned());
            }
        }
    }
    names
}

/// A section's words, with the addresses that the loader would fill in.
fn words(file: &object::File, section: &object::Section) -> Vec<u64> {
    let bytes = section.data().unwrap_or_default();
    let mut words: Vec<u64> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
    for (address, relocation) in file.dynamic_relocations().into_iter().flatten() {
        let index = address.wrapping_sub(section.address()) / 8;
        if relocation.target() == RelocationTarget::Absolute
            && let Some(word) = words.get_mut(index as usize)
        {
            *word = relocation.addend() as u64;
        }
    }
    words
}

fn identifier_at<'a>(file: &object::File<'a>, address: u64) -> Option<&'a str> {
    let section = file.section_by_name(".rodata")?;
    let bytes = section.data().ok()?.get(address.checked_sub(section.address())? as usize..)?;
    let length = bytes.iter().take(MAX_NAME_BYTES).position(|&byte| byte == 0)?;
    let name = std::str::from_utf8(&bytes[..length]).ok()?;
    (length > 0 && name.chars().all(|own| own.is_ascii_alphanumeric() || own == '_'))
        .then_some(name)
}

//! Attribute lists: values that a writer attached to an event.

use crate::LocalDefinitions;
use crate::cursor::Cursor;
use crate::local::table;

/// One attribute of an event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attribute {
    /// The global id of its definition.
    pub id: u32,
    /// Its value.
    pub value: Value,
}

/// The value of an [`Attribute`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    /// An unsigned number of any width.
    Unsigned(u64),
    /// A signed number of any width.
    Signed(i64),
    /// A floating-point number of either width.
    Float(f64),
    /// The global id of a definition.
    Reference(u64),
}

/// The attributes of an event, decoded on demand. The list ends early at a malformed one.
#[derive(Clone, Copy, Debug)]
pub struct Attributes<'a> {
    /// The entries left, and their number.
    pub(crate) list: Option<(Cursor<'a>, u32)>,
    pub(crate) local: &'a LocalDefinitions,
}

impl Iterator for Attributes<'_> {
    type Item = Attribute;

    fn next(&mut self) -> Option<Attribute> {
        /// The types from this one on refer to definitions, in the order of the mapping tables.
        const FIRST_REFERENCE: usize = 11;
        let (mut c, count) = self.list.take().filter(|&(_, count)| count > 0)?;
        let id = self.local.global(table::ATTRIBUTE, c.u32()?.into()) as u32;
        let value = match usize::from(c.u8()?) {
            1 => Value::Unsigned(c.u8()?.into()),
            2 => Value::Unsigned(c.fixed(2)?),
            3 => Value::Unsigned(c.u32()?.into()),
            5 => Value::Signed((c.u8()? as i8).into()),
            6 => Value::Signed((c.fixed(2)? as i16).into()),
            7 => Value::Signed((c.u32()? as i32).into()),
            8 => Value::Signed(c.u64()? as i64),
            9 => Value::Float(f32::from_bits(c.fixed(4)? as u32).into()),
            10 => Value::Float(f64::from_bits(c.fixed(8)?)),
            kind if (FIRST_REFERENCE..FIRST_REFERENCE + table::COUNT).contains(&kind) => {
                let table = kind - FIRST_REFERENCE;
                let id = if table == table::LOCATION { c.u64()? } else { c.u32()?.into() };
                Value::Reference(self.local.global(table, id))
            }
            // 64-bit numbers, and every type that a newer writer may add.
            _ => Value::Unsigned(c.u64()?),
        };
        self.list = Some((c, count - 1));
        Some(Attribute { id, value })
    }
}

//! The encodings of [`crate::cursor`], for writing.

/// Appends the fields of records.
pub(crate) trait Fields {
    fn u8(&mut self, value: u8) -> &mut Self;
    fn u32(&mut self, value: u32) -> &mut Self;
    fn u64(&mut self, value: u64) -> &mut Self;
    fn fixed(&mut self, value: u64) -> &mut Self;
    fn string(&mut self, text: &str) -> &mut Self;
    /// A record with its length.
    fn record(&mut self, kind: u8, fields: impl FnOnce(&mut Self)) -> &mut Self;
}

impl Fields for Vec<u8> {
    fn u8(&mut self, value: u8) -> &mut Self {
        self.push(value);
        self
    }

    fn u32(&mut self, value: u32) -> &mut Self {
        self.u64(if value == u32::MAX { u64::MAX } else { value.into() })
    }

    fn u64(&mut self, value: u64) -> &mut Self {
        if value == u64::MAX {
            return self.u8(u8::MAX);
        }
        let width = 8 - value.leading_zeros() as usize / 8;
        self.u8(width as u8).extend(&value.to_le_bytes()[..width]);
        self
    }

    fn fixed(&mut self, value: u64) -> &mut Self {
        self.extend(value.to_le_bytes());
        self
    }

    fn string(&mut self, text: &str) -> &mut Self {
        self.extend(text.bytes().map(|byte| if byte == 0 { b'?' } else { byte }));
        self.u8(0)
    }

    fn record(&mut self, kind: u8, fields: impl FnOnce(&mut Self)) -> &mut Self {
        let start = self.u8(kind).u8(u8::MAX).len();
        fields(self);
        match self.len() - start {
            short @ ..255 => self[start - 1] = short as u8,
            long => drop(self.splice(start..start, (long as u64).to_le_bytes())),
        }
        self
    }
}

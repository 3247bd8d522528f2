//! Stray keys: those that a batch returns though nobody asked for them.
//!
//! A store may return a key in its own spelling: in another case, padded, or cut to a date. The row
//! then seems to answer nobody, and its caller would be told that there is none.

use std::hash::{Hash, Hasher};

/// Whether `key` is an integer, bare or wrapped. It has one spelling, so a stray one is just extra.
#[cold]
pub(super) fn is_one_integer<Q: Hash + ?Sized>(key: &Q) -> bool {
    let mut written = Written::Nothing;
    key.hash(&mut written);
    written == Written::OneInteger
}

/// What a key's `Hash` has written.
#[derive(PartialEq)]
enum Written {
    Nothing,
    OneInteger,
    Other,
}

macro_rules! write_integers {
    ($($method:ident: $integer:ty),*) => {$(
        fn $method(&mut self, _: $integer) {
            *self = match self {
                Self::Nothing => Self::OneInteger,
                Self::OneInteger | Self::Other => Self::Other,
            };
        }
    )*};
}

impl Hasher for Written {
    fn write(&mut self, _: &[u8]) {
        *self = Self::Other;
    }

    // The methods for signed integers call these.
    write_integers!(
        write_u8: u8,
        write_u16: u16,
        write_u32: u32,
        write_u64: u64,
        write_u128: u128,
        write_usize: usize
    );

    fn finish(&self) -> u64 {
        0
    }
}

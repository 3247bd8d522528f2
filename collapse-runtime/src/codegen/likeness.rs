//! Whether a store may take two keys for one, because their text differs only in case, accents,
//! padding or a UUID's punctuation.
//!
//! Likeness never gives a key a row. It only sends keys to the body, so too much of it costs a
//! query, while too little costs a wrong answer. A key shows its text through its `Hash`.

use std::hash::{BuildHasher, Hash, Hasher};

use any_ascii::any_ascii;
use foldhash::fast::{FixedState, FoldHasher};

/// Equal for keys that are alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Likeness(u64);

impl Likeness {
    pub(super) fn of<Q: Hash + ?Sized>(key: &Q) -> Self {
        Self(Folder::of(key).finish())
    }
}

/// A batch's keys, without their type.
pub(super) trait Spellings {
    /// If not, no two keys are alike. For integer keys the compiler works this out.
    fn have_text(&self) -> bool;
    fn likeness(&self, index: usize) -> Likeness;
}

impl<K: Hash> Spellings for &[K] {
    fn have_text(&self) -> bool {
        for key in *self {
            if Folder::of(key).has_text {
                return true;
            }
        }
        false
    }

    fn likeness(&self, index: usize) -> Likeness {
        Likeness::of(&self[index])
    }
}

/// Hashes text in its plainest spelling, and all else as it is.
struct Folder {
    hasher: FoldHasher<'static>,
    has_text: bool,
}

impl Folder {
    #[inline]
    fn of<Q: Hash + ?Sized>(key: &Q) -> Self {
        let mut folder = Self {
            hasher: FixedState::default().build_hasher(),
            has_text: false,
        };
        key.hash(&mut folder);
        folder
    }

    /// `text` must be ASCII. A byte at a time, FNV is several times as quick as the main hasher.
    fn write_text(&mut self, text: &[u8]) {
        const FNV_PRIME: u64 = 0x100_0000_01b3;
        let mut hash = 0;
        for byte in text {
            match byte {
                b' ' | b'\t' | b'\r' | b'\n' | b'-' | b'{' | b'}' => {}
                b'0' if hash == 0 => {}
                _ => hash = (hash ^ u64::from(byte.to_ascii_lowercase())).wrapping_mul(FNV_PRIME),
            }
        }
        self.hasher.write_u64(hash);
        self.has_text = true;
    }
}

macro_rules! write_integers {
    ($($method:ident: $integer:ty),*) => {$(
        #[inline]
        fn $method(&mut self, integer: $integer) {
            self.hasher.$method(integer);
        }
    )*};
}

impl Hasher for Folder {
    fn write(&mut self, bytes: &[u8]) {
        // Small numbers in an array are valid UTF-8 too, but have zero bytes.
        if bytes.contains(&0) {
            self.hasher.write(bytes);
        } else if bytes.is_ascii() {
            self.write_text(bytes);
        } else if let Ok(text) = std::str::from_utf8(bytes) {
            self.write_text(any_ascii(&text.to_lowercase()).as_bytes());
        } else {
            self.hasher.write(bytes);
        }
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
        self.hasher.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn are_alike<K: Hash>(a: K, b: K) -> bool {
        Likeness::of(&a) == Likeness::of(&b)
    }

    #[test]
    fn spellings_of_one_key_are_alike() {
        for (a, b) in [
            ("core", "CoRe"),
            ("ab", " ab  "),
            ("7", "007"),
            ("Zoë", "zoe"),
            ("é", "e\u{301}"),
            ("Straße", "STRASSE"),
            ("İstanbul", "istanbul"),
            ("Nguyễn", "nguyen"),
            ("Ёлка", "елка"),
            ("Οδός", "ΟΔΟΣ"),
            ("{0A0B-0C}", "0a0b0c"),
        ] {
            assert!(are_alike(a, b), "{a} and {b}");
            assert!(are_alike((1, Some(a)), (1, Some(b))), "{a} and {b}");
        }
    }

    #[test]
    fn other_keys_are_not() {
        for (a, b) in [("ab", "ba"), ("10", "100"), ("a.b", "ab"), ("東", "西")] {
            assert!(!are_alike(a, b), "{a} and {b}");
        }
        assert!(!are_alike(("a", "bc"), ("ab", "c")));
        assert!(!are_alike((b'a', "x"), (b'A', "x")));
        assert!(!are_alike([65_u32], [97]));
    }
}

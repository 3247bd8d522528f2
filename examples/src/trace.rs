//! The keys that clients ask for, in order.

use std::fs;
use std::path::Path;

use anyhow::{Context, ensure};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand_distr::{Distribution, Zipf};

use crate::model::PRODUCT_IDS;

/// The keys in `file`, one a line. Without a file, 50,000 Zipf keys from a fixed seed.
pub fn load(file: Option<&Path>) -> anyhow::Result<Vec<i64>> {
    match file {
        Some(file) => {
            read(file).with_context(|| format!("cannot read the trace {}", file.display()))
        }
        None => zipf(50_000),
    }
}

fn zipf(count: usize) -> anyhow::Result<Vec<i64>> {
    let ranks = Zipf::new(PRODUCT_IDS.end as f64, 1.0)?.sample_iter(StdRng::seed_from_u64(1));
    Ok(ranks.take(count).map(|rank| rank as i64 - 1).collect())
}

fn read(file: &Path) -> anyhow::Result<Vec<i64>> {
    parse(&fs::read(file)?)
}

fn parse(bytes: &[u8]) -> anyhow::Result<Vec<i64>> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let mut keys = Vec::new();
    let lines = text.lines().flat_map(|line| line.split('\r'));
    for (number, line) in (1_u64..).zip(lines.map(str::trim)) {
        if !line.is_empty() {
            keys.push(key(line).with_context(|| {
                let start: String = line.chars().take(40).collect();
                format!("line {number}: expected one 64-bit integer, found {start:?}")
            })?);
        }
    }
    ensure!(
        !keys.is_empty(),
        "it has no keys: expected one integer a line"
    );
    Ok(keys)
}

/// Traces of hashed keys use all 64 bits, signed or not. SQL has only the signed kind.
fn key(text: &str) -> Option<i64> {
    text.parse()
        .or_else(|_| text.parse().map(u64::cast_signed))
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_carriage_return_ends_a_line() {
        assert_eq!(parse(b"1\r2\r\n3\r").unwrap(), [1, 2, 3]);
    }

    #[test]
    fn a_trace_reads_the_same_however_it_was_saved() {
        let utf16 = "\u{feff}7\r\n0\r\n7\r\n".encode_utf16();
        let utf16: Vec<_> = utf16.flat_map(u16::to_le_bytes).collect();
        for saved in [
            b"7\n0\n7",
            "\u{feff}7\r\n\r\n 0\t\r\n7\r\n\r\n".as_bytes(),
            &utf16,
        ] {
            assert_eq!(parse(saved).unwrap(), [7, 0, 7]);
        }
    }

    #[test]
    fn keys_may_use_all_64_bits() {
        let keys = parse(b"-5\n9223372036854775807\n9223372036854775808").unwrap();
        assert_eq!(keys, [-5, i64::MAX, i64::MIN]);
    }

    #[test]
    fn a_bad_line_is_named() {
        for bad in ["sku-1", "1.5", "1 2", "18446744073709551616"] {
            let error = parse(format!("1\n\n{bad}\n").as_bytes()).unwrap_err();
            let expected = format!("line 3: expected one 64-bit integer, found {bad:?}");
            assert_eq!(error.to_string(), expected);
        }
    }

    #[test]
    fn a_trace_without_keys_is_refused() {
        for empty in ["", "\u{feff}\r\n \n"] {
            let error = parse(empty.as_bytes()).unwrap_err();
            assert!(error.to_string().contains("no keys"), "{error}");
        }
    }

    #[test]
    fn the_default_keys_repeat_and_are_in_the_catalogue() {
        let keys = load(None).unwrap();
        assert_eq!(keys, load(None).unwrap());
        assert!(keys.iter().all(|key| PRODUCT_IDS.contains(key)));
    }
}

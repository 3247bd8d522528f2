//! Seeded texts. A pass costs the same whatever the words say, so they need not make sense.

use std::collections::HashSet;
use std::ops::RangeInclusive;

/// Each is one token.
const WORDS: &str = "the a red small quiet old cheap warm train river kitchen letter garden winter \
    market window doctor bridge coffee ticket finds opens carries sells needs leaves near under \
    after with and today";

/// `count` texts whose lengths are spread evenly over `words`. No two are equal: the attribute
/// would merge those, and look better for it.
pub fn distinct(count: usize, words: RangeInclusive<usize>) -> Vec<String> {
    let vocabulary: Vec<&str> = WORDS.split(' ').collect();
    let mut random = fastrand::Rng::with_seed(1);
    let texts = std::iter::repeat_with(|| {
        let text =
            (0..random.usize(words.clone())).map(|_| vocabulary[random.usize(..vocabulary.len())]);
        text.collect::<Vec<_>>().join(" ")
    });
    let mut seen = HashSet::new();
    texts
        .filter(|text| seen.insert(text.clone()))
        .take(count)
        .collect()
}

//! The user's statement, as the attribute has read it.

use std::ops::Range;

#[derive(Debug)]
pub struct Statement {
    pub text: &'static str,
    /// Where the text ends, without any `;`.
    pub end: usize,
    /// Where each `$n` stands, in order, and its `n`.
    pub placeholders: &'static [(Range<usize>, usize)],
    /// The query ends in `fetch_one` or `fetch_optional`.
    pub takes_first_row: bool,
    /// The user's code can see a row's columns, as a `FromRow` can. Otherwise it reads them by
    /// position, and would not notice one more.
    pub shows_columns: bool,
}

impl Statement {
    /// The text, fit to stand in parentheses, with `value(n)` for each `$n`.
    pub(super) fn with_values(&self, value: impl Fn(usize) -> String) -> String {
        let (mut text, mut copied) = (String::new(), 0);
        for (place, number) in self.placeholders {
            text += &self.text[copied..place.start];
            text += &value(*number);
            copied = place.end;
        }
        // The line break ends any comment.
        text + &self.text[copied..self.end] + "\n"
    }

    /// A start for our aliases that the text does not contain, so that they capture none of its names.
    pub(super) fn unused_prefix(&self) -> String {
        let (text, mut prefix) = (self.text.to_lowercase(), "collapse_".to_owned());
        while text.contains(&prefix) {
            prefix.push('_');
        }
        prefix
    }
}

//! Reads a statement's tokens: where its parameters are, and whether it only reads.
//!
//! What the tokens do not show, such as a function that writes, is asked of the server at run time.

use std::ops::Range;

use squawk_lexer::{TokenKind, tokenize};

const USE_WRITE_COLLAPSER: &str = "this statement writes, and a batch of reads may be sent twice or \
    dropped; use `#[write_collapser]`, or move the query to a function without the attribute";
const LOCKS: &str = "this statement locks rows, which a batch would hold for all its callers; \
    remove the `FOR` clause, or move the query to a function without the attribute";
const NOT_A_QUERY: &str = "only a `SELECT`, `WITH`, `VALUES` or `TABLE` can be batched; \
    move this statement to a function without the attribute";
const SEVERAL: &str = "this is more than one statement; give each a query of its own";

#[derive(Debug, PartialEq)]
pub(crate) struct Statement {
    /// Where the text ends, without any `;`.
    pub(crate) end: usize,
    /// Where each `$n` stands, and its `n`.
    pub(crate) placeholders: Vec<(Range<usize>, usize)>,
}

impl Statement {
    /// `values` is how many the query binds. The error says why it cannot be batched.
    pub(crate) fn read(text: &str, values: usize) -> Result<Self, String> {
        let mut tokens = significant_tokens(text);
        let mut end = text.len();
        while let Some((_, place)) = tokens.pop_if(|(kind, _)| *kind == TokenKind::Semi) {
            end = place.start;
        }

        let words = tokens
            .iter()
            .map(|(_, place)| text[place.clone()].to_lowercase());
        let words = Vec::from_iter(words);
        check_only_reads(&Vec::from_iter(words.iter().map(String::as_str)))?;

        let number = |place: &Range<usize>| text[place.clone()].strip_prefix('$')?.parse().ok();
        let placeholders = tokens.into_iter().filter_map(|(_, place)| {
            let number = number(&place).filter(|number| *number > 0)?;
            Some((place, number))
        });
        let placeholders = Vec::from_iter(placeholders);
        let highest = placeholders.iter().map(|(_, number)| *number).max();
        match highest.unwrap_or(0) {
            highest if highest == values => Ok(Self { end, placeholders }),
            0 => Err(
                "this statement has no `$1`, though a value is bound; `#[sql_collapser]` is \
                for PostgreSQL, so for another database write a batch function and use \
                `#[request_collapser]`"
                    .to_owned(),
            ),
            highest => Err(format!(
                "this statement's last parameter is `${highest}`, so bind {highest} and not {values}"
            )),
        }
    }
}

fn significant_tokens(text: &str) -> Vec<(TokenKind, Range<usize>)> {
    let mut start = 0;
    let placed = tokenize(text).map(|token| {
        let place = start..start + token.len as usize;
        start = place.end;
        (token.kind, place)
    });
    let is_filler = |kind: &TokenKind| {
        use TokenKind::{BlockComment, LineComment, Whitespace};
        matches!(kind, Whitespace | LineComment | BlockComment { .. })
    };
    placed.filter(|(kind, _)| !is_filler(kind)).collect()
}

/// A string or a quoted name keeps its quotes, so it equals no keyword.
fn check_only_reads(words: &[&str]) -> Result<(), &'static str> {
    match words.iter().find(|word| **word != "(") {
        Some(&("select" | "with" | "values" | "table")) => {}
        Some(&("insert" | "update" | "delete" | "merge")) => return Err(USE_WRITE_COLLAPSER),
        _ => return Err(NOT_A_QUERY),
    }
    for start in 0..words.len() {
        match words[start..] {
            [";", ..] => return Err(SEVERAL),
            ["for", "update" | "share", ..]
            | ["for", "no", "key", ..]
            | ["for", "key", "share", ..] => {
                return Err(LOCKS);
            }
            // `into` is reserved, except as a column's name. `update` and `delete` are not, and begin
            // a statement only inside a `WITH` or after one.
            [before, "into", ..] if before != "as" && before != "." => {
                return Err(USE_WRITE_COLLAPSER);
            }
            ["as" | "materialized", "(", "update" | "delete", ..]
            | [")", "update" | "delete", ..] => {
                return Err(USE_WRITE_COLLAPSER);
            }
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_real_placeholder_is_found() {
        for decoy in [
            "'$2'",
            "'it''s $2'",
            r"'\'",
            r"E'\' $2'",
            r"E'\\'",
            r"e'a''\' $2'",
            "U&'$2'",
            r#""$2""#,
            r#""a"" $2""#,
            "$$ $2 $$",
            "$$ $ $2 ' $$",
            "$a$ $$ $2 $b$ $a$",
            "$a$ $2 $$a$",
            "$é$ $2 $é$",
            "a$2",
            "e$2",
            "é$2",
            "-- $2 '\n",
            "-- $2 '\r",
            "/* /* $2 */ $2 ' */",
            "1 +-- $2\n",
        ] {
            let text = format!("SELECT {decoy}, $1::text,$1");
            let found = Statement::read(&text, 1).unwrap_or_else(|error| panic!("{text}: {error}"));
            let last = text.len() - 2;
            assert_eq!(
                found.placeholders,
                [(last - 9..last - 7, 1), (last..last + 2, 1)],
                "{text}"
            );
        }
    }

    #[test]
    fn a_final_semicolon_is_cut_off() {
        assert_eq!(Statement::read("SELECT ';' ; -- done", 0).unwrap().end, 11);
    }

    #[test]
    fn writes_and_locks_are_refused() {
        for (text, reason) in [
            ("Insert into t values (1)", USE_WRITE_COLLAPSER),
            ("/* hint */ UPDATE t SET a = 1", USE_WRITE_COLLAPSER),
            (
                "WITH d AS (DELETE FROM t RETURNING a) TABLE d",
                USE_WRITE_COLLAPSER,
            ),
            (
                "WITH u AS MATERIALIZED (UPDATE t SET a = 1) SELECT 1",
                USE_WRITE_COLLAPSER,
            ),
            (
                "WITH s AS (SELECT 1) UPDATE t SET a = 1",
                USE_WRITE_COLLAPSER,
            ),
            (
                "WITH s AS (SELECT 1) INSERT INTO t TABLE s",
                USE_WRITE_COLLAPSER,
            ),
            ("SELECT 1 INTO t", USE_WRITE_COLLAPSER),
            ("SELECT a FROM t FOR UPDATE", LOCKS),
            ("SELECT a FROM (SELECT a FROM t FOR NO KEY UPDATE) s", LOCKS),
            ("SELECT a FROM t FOR KEY SHARE", LOCKS),
            ("SELECT 1; SELECT 2", SEVERAL),
            ("CALL p()", NOT_A_QUERY),
            ("", NOT_A_QUERY),
        ] {
            assert_eq!(Statement::read(text, 0), Err(reason.to_owned()), "{text}");
        }
    }

    #[test]
    fn their_words_may_be_names() {
        let text =
            r#"(SELECT update, count(delete), t.into, 1 AS into, 'for update', "insert" FROM t)"#;
        assert!(Statement::read(text, 0).is_ok());
    }
}

//! Splits source text into just enough tokens to tell code from comments and strings.
//!
//! The compiler's own lexer would fail the build on a file that it rejects, and `proc-macro2`'s is
//! too slow without optimization. This one accepts anything.

#[derive(Debug, PartialEq)]
pub(super) enum Token<'a> {
    /// An identifier without its `r#`, a keyword, a number, or a lifetime with its `'`.
    Word(&'a str),
    /// What stands between a string's quotes.
    Text(&'a str),
    Punct(u8),
    /// The opening bracket, and what it encloses.
    Group(u8, Vec<Token<'a>>),
}

pub(super) fn tokens(source: &str) -> Vec<Token<'_>> {
    let source = source.trim_start_matches('\u{feff}');
    Lexer { source, at: 0 }.group()
}

struct Lexer<'a> {
    source: &'a str,
    at: usize,
}

impl<'a> Lexer<'a> {
    /// The tokens up to the next closing bracket.
    fn group(&mut self) -> Vec<Token<'a>> {
        let (bytes, mut tokens) = (self.source.as_bytes(), Vec::new());
        while self.at < bytes.len() {
            let (start, byte) = (self.at, bytes[self.at]);
            self.at += 1;
            match byte {
                b' ' | b'\t' | b'\r' | b'\n' => {}
                b'(' | b'[' | b'{' => tokens.push(Token::Group(byte, self.group())),
                b')' | b']' | b'}' => break,
                b'/' if self.next_is(b'/') => self.skip_line(),
                b'/' if self.next_is(b'*') => self.skip_block_comment(),
                b'"' => tokens.push(Token::Text(self.string())),
                b'\'' if self.skip_character() => {}
                b'\'' => tokens.push(self.word(start)),
                _ if is_in_word(byte) => tokens.push(self.word(start)),
                _ => tokens.push(Token::Punct(byte)),
            }
        }
        tokens
    }

    fn next_is(&self, byte: u8) -> bool {
        self.at < self.source.len() && self.source.as_bytes()[self.at] == byte
    }

    fn rest(&self) -> &'a str {
        &self.source[self.at..]
    }

    fn skip_line(&mut self) {
        self.at += self.rest().find('\n').unwrap_or(self.rest().len());
    }

    fn skip_block_comment(&mut self) {
        self.at += 1;
        let mut depth = 1;
        while depth > 0 {
            let (nesting, len) = match self.source.as_bytes()[self.at..] {
                [b'/', b'*', ..] => (1, 2),
                [b'*', b'/', ..] => (-1, 2),
                [_, ..] => (0, 1),
                [] => return,
            };
            depth += nesting;
            self.at += len;
        }
    }

    /// After a `'`. Returns false, and stays, if that began a lifetime.
    fn skip_character(&mut self) -> bool {
        let mut rest = self.rest().char_indices();
        let end = match rest.next() {
            Some((_, '\\')) => rest.skip(1).find(|(_, next)| *next == '\''),
            _ => rest.next().filter(|(_, next)| *next == '\''),
        };
        self.at += end.map_or(0, |(end, _)| end + 1);
        end.is_some()
    }

    fn string(&mut self) -> &'a str {
        let (bytes, start) = (self.source.as_bytes(), self.at);
        while self.at < bytes.len() && bytes[self.at] != b'"' {
            self.at += if bytes[self.at] == b'\\' { 2 } else { 1 };
        }
        self.at += 1;
        self.source.get(start..self.at - 1).unwrap_or_default()
    }

    fn word(&mut self, start: usize) -> Token<'a> {
        let bytes = self.source.as_bytes();
        while self.at < bytes.len() && is_in_word(bytes[self.at]) {
            self.at += 1;
        }
        match bytes[start..self.at] {
            [b'r'] | [b'b' | b'c', b'r'] if self.next_is(b'"') || self.next_is(b'#') => self.raw(),
            _ => Token::Word(&self.source[start..self.at]),
        }
    }

    /// After the `r` of a raw string or a raw identifier.
    fn raw(&mut self) -> Token<'a> {
        let hashes = self.rest().bytes().take_while(|it| *it == b'#').count();
        self.at += hashes;
        let Some(rest) = self.rest().strip_prefix('"') else {
            return self.word(self.at);
        };
        let end = format!("\"{}", "#".repeat(hashes));
        let text = rest.split_once(&end).map_or(rest, |(text, _)| text);
        self.at += 1 + text.len() + end.len();
        Token::Text(text)
    }
}

fn is_in_word(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | 0x80..)
}

#[cfg(test)]
mod tests {
    use super::Token::*;
    use super::*;

    #[test]
    fn comments_strings_and_characters_hide_no_code_and_show_none() {
        let source = r####"a // b "
            /* c /* " */ d */ "e\"" '"' '\'' '}' 'é' br##"f"#"## r#g &'static h"####;
        let expected = [
            Word("a"),
            Text("e\\\""),
            Text("f\"#"),
            Word("g"),
            Punct(b'&'),
            Word("'static"),
            Word("h"),
        ];
        assert_eq!(tokens(source), expected);
    }

    #[test]
    fn a_file_that_is_cut_anywhere_keeps_its_earlier_tokens() {
        let source = "\u{feff}a { /* é */ \"é\\é\" '\\u{e9}' r#\"é\"# 'é r#é } // é";
        for (end, _) in source.char_indices().skip(2) {
            assert_eq!(tokens(&source[..end])[0], Word("a"));
        }
    }
}

//! Reads the keys and strings of a TOML file that cargo has already accepted.
//!
//! Cargo's own parser would add two crates to every user's build, and without optimization, which is
//! how a macro's dependencies are built, it takes several times as long.

/// Each value under its whole key. The elements of an array share theirs. The header of a table has
/// an empty value, as has whatever is not a string.
pub(super) type Entries = Vec<(Vec<String>, String)>;

pub(super) fn entries(text: &str) -> Entries {
    let mut reader = Reader {
        text: text.trim_start_matches('\u{feff}').as_bytes(),
        entries: Vec::new(),
    };
    let mut table = Vec::new();
    while reader.peek().is_some() {
        if reader.eat(b'[') {
            let is_array = reader.eat(b'[');
            table = reader.key(&[]);
            _ = reader.eat(b']') && is_array && reader.eat(b']');
            reader.entries.push((table.clone(), String::new()));
        } else {
            reader.pair(&table);
        }
    }
    reader.entries
}

struct Reader<'a> {
    /// What is still to be read.
    text: &'a [u8],
    entries: Entries,
}

impl<'a> Reader<'a> {
    /// Skips spaces, comments and commas, none of which is needed to find where a value ends.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match self.text {
                [b' ' | b'\t' | b'\r' | b'\n' | b',', rest @ ..] => self.text = rest,
                [b'#', ..] => _ = self.until(|byte| byte == b'\n'),
                rest => return rest.first().copied(),
            }
        }
    }

    fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.text = &self.text[usize::from(is_next)..];
        is_next
    }

    /// Takes at least one byte, if there is one, so that a mistake in the file cannot stop the reader.
    fn until(&mut self, is_end: fn(u8) -> bool) -> &'a [u8] {
        let mut len = self.text.len().min(1);
        while len < self.text.len() && !is_end(self.text[len]) {
            len += 1;
        }
        let taken;
        (taken, self.text) = self.text.split_at(len);
        taken
    }

    fn pair(&mut self, table: &[String]) {
        let key = self.key(table);
        if self.eat(b'=') {
            self.value(&key);
        }
    }

    fn key(&mut self, table: &[String]) -> Vec<String> {
        let mut key = table.to_vec();
        loop {
            key.push(self.string().unwrap_or_else(|| {
                let bare = self.until(|byte| matches!(byte, 0..=b' ' | b'.' | b'=' | b']'));
                String::from_utf8_lossy(bare).into_owned()
            }));
            if !self.eat(b'.') {
                return key;
            }
        }
    }

    fn value(&mut self, key: &[String]) {
        if self.eat(b'[') {
            while self.peek().is_some() && !self.eat(b']') {
                self.value(key);
            }
        } else if self.eat(b'{') {
            while self.peek().is_some() && !self.eat(b'}') {
                self.pair(key);
            }
        } else {
            let string = self.string();
            if string.is_none() {
                self.until(|byte| matches!(byte, b'\n' | b'#' | b',' | b']' | b'}'));
            }
            self.entries
                .push((key.to_vec(), string.unwrap_or_default()));
        }
    }

    /// Of the escapes, only `\\` and `\"` come out right, which is all that a path needs.
    fn string(&mut self) -> Option<String> {
        let quote = self.peek().filter(|next| matches!(next, b'"' | b'\''))?;
        let is_long = self.text.starts_with(&[quote; 3]);
        let (mut rest, mut string) = (&self.text[if is_long { 3 } else { 1 }..], Vec::new());
        self.text = loop {
            rest = match rest {
                [] => break rest,
                [b'\\', escaped, rest @ ..] if quote == b'"' => {
                    string.push(*escaped);
                    rest
                }
                [byte, rest @ ..] if *byte == quote && !is_long => break rest,
                // A long string may itself end in a quote or two.
                [a, b, c, rest @ ..]
                    if is_long && [*a, *b, *c] == [quote; 3] && rest.first() != Some(&quote) =>
                {
                    break rest;
                }
                [byte, rest @ ..] => {
                    string.push(*byte);
                    rest
                }
            };
        };
        Some(String::from_utf8_lossy(&string).into_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "\u{feff}top = 1.5 # '\r\n[ a . 'b c' ]\nd.e = \"x\\\\\\\"#é\" # f = 2\n\
        g = { h = ['y\\', \"\",], i = true,\n}\nlong = \"\"\"\n[no]\"\"\"\"\n\
        [[j]]\nk=[{l='3'},{l='''4'''}]\n[m]\n[n]\nday = 1979-05-27 07:32:00Z";

    #[test]
    fn each_way_to_write_a_key_gives_the_whole_key() {
        let flat = |(key, value): (Vec<String>, _)| format!("{}={value}", key.join("/"));
        let entries: Vec<_> = entries(TEXT).into_iter().map(flat).collect();
        assert_eq!(
            entries.join(";"),
            "top=;a/b c=;a/b c/d/e=x\\\"#é;a/b c/g/h=y\\;a/b c/g/h=;a/b c/g/i=;a/b c/long=\n[no]\";\
             j=;j/k/l=3;j/k/l=4;m=;n=;n/day="
        );
    }

    #[test]
    fn a_mistake_anywhere_hides_nothing_before_it() {
        for (at, _) in TEXT.char_indices().skip(10) {
            let (before, after) = TEXT.split_at(at);
            for broken in [before.to_owned(), format!("{before}]}}={after}")] {
                assert_eq!(entries(&broken)[0].0, ["top"]);
            }
        }
    }
}

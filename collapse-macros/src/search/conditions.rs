//! Whether an attribute removes its item from the build.

use super::tokens::Token::{self, Group, Punct, Text, Word};

/// What is known of a crate's `cfg`. An item counts unless this shows that it is left out.
#[derive(Clone, Default)]
pub(super) struct Conditions {
    pub(super) is_test: bool,
    /// Known only for the crate that is being compiled.
    pub(super) features: Option<Vec<String>>,
}

impl Conditions {
    /// `attribute` is what stands between the brackets.
    pub(super) fn removes(&self, attribute: &[Token<'_>]) -> bool {
        match attribute {
            [Word("cfg"), Group(_, predicate)] => self.all(predicate) == Some(false),
            [Word("test")] => !self.is_test,
            // Such as `#[tokio::test(start_paused = true)]`.
            [.., Punct(b':'), Word("test")] | [.., Punct(b':'), Word("test"), Group(..)] => {
                !self.is_test
            }
            _ => false,
        }
    }

    /// `None` if it may or may not.
    fn holds(&self, predicate: &[Token<'_>]) -> Option<bool> {
        match predicate {
            [Word("test")] => Some(self.is_test),
            [Word("feature"), Punct(b'='), Text(name)] => {
                Some(self.features.as_ref()?.iter().any(|it| it == name))
            }
            [Word("not"), Group(_, inner)] => self.all(inner).map(|holds| !holds),
            [Word("all"), Group(_, list)] => self.all(list),
            [Word("any"), Group(_, list)] => self.decided_by(true, list),
            _ => None,
        }
    }

    fn all(&self, list: &[Token<'_>]) -> Option<bool> {
        self.decided_by(false, list)
    }

    /// One `decisive` predicate in the list decides, whatever the others are.
    fn decided_by(&self, decisive: bool, list: &[Token<'_>]) -> Option<bool> {
        let predicates = list.split(|token| *token == Punct(b','));
        let predicates = predicates.filter(|predicate| !predicate.is_empty());
        let values: Vec<_> = predicates.map(|predicate| self.holds(predicate)).collect();
        match values.contains(&Some(decisive)) {
            true => Some(decisive),
            false => (!values.contains(&None)).then_some(!decisive),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::tokens::tokens;

    #[test]
    fn only_what_is_surely_left_out_is_removed() {
        let known = Conditions {
            is_test: false,
            features: Some(vec!["on".to_owned()]),
        };
        for (attribute, is_removed) in [
            ("cfg(test)", true),
            ("cfg(all(unix, test,))", true),
            ("cfg(any(test, feature = \"off\"))", true),
            ("tokio::test(start_paused = true)", true),
            ("cfg(not(test))", false),
            ("cfg(any(test, unix))", false),
            ("cfg(not(unix))", false),
            ("cfg(feature = \"on\")", false),
            ("cfg_attr(test, derive(Debug))", false),
        ] {
            assert_eq!(known.removes(&tokens(attribute)), is_removed, "{attribute}");
        }
        assert!(!Conditions::default().removes(&tokens("cfg(feature = \"off\")")));
    }
}

//! Finds the names that have settings but belong to nothing, and what was probably meant.

use std::collections::BTreeSet;
use std::iter;

use super::values::LOG_TARGET;
use crate::observe::contained;

pub(crate) struct Misspelt {
    name: String,
    nearest: Option<String>,
}

/// Those of `names` that are neither `declared` nor `seen` in use. With no declaration, any name may
/// yet come into use, so none is misspelt.
pub(crate) fn misspelt<'a>(
    names: impl Iterator<Item = &'a String>,
    declared: Option<&'a BTreeSet<String>>,
    seen: impl Iterator<Item = &'a str>,
) -> Vec<Misspelt> {
    let Some(declared) = declared else {
        return Vec::new();
    };
    let real = Vec::from_iter(declared.iter().map(String::as_str).chain(seen));
    let unknown = names.filter(|name| !real.contains(&name.as_str()));
    let with_nearest = |name: &String| {
        let nearest = real.iter().min_by_key(|real| distance(name, real));
        Misspelt {
            name: name.clone(),
            nearest: nearest.map(|&nearest| nearest.to_owned()),
        }
    };
    unknown.map(with_nearest).collect()
}

/// The fewest edits that turn `written` into `real` or into a tail of its path, since people write
/// `Users::fetch` for `app::Users::fetch`.
fn distance(written: &str, real: &str) -> Option<usize> {
    let tails = iter::successors(Some(real), |path| Some(path.split_once("::")?.1));
    tails.map(|tail| strsim::osa_distance(written, tail)).min()
}

impl Misspelt {
    /// `kind` is what it should have been the name of.
    pub(crate) fn warn(&self, kind: &str) {
        let (name, nearest) = (&self.name, self.nearest.as_ref());
        let hint = nearest.map_or_else(String::new, |it| format!("; the nearest is `{it}`"));
        contained(|| {
            tracing::warn!(
                target: LOG_TARGET,
                "`{name}` has settings, but no {kind} has that name{hint}",
            )
        });
    }
}

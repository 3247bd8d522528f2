//! Finds the names that have settings but belong to nothing, and what was probably meant.

use std::iter;

use super::LOG_TARGET;
use crate::observe::contained;

pub(crate) struct Misspelt {
    /// What it should be the name of.
    kind: &'static str,
    name: String,
    nearest: Option<String>,
}

/// Those of `names` that are not `real`.
pub(crate) fn misspelt<'a>(
    kind: &'static str,
    names: impl Iterator<Item = &'a String>,
    real: &[&str],
) -> Vec<Misspelt> {
    let unknown = names.filter(|name| !real.contains(&name.as_str()));
    let with_nearest = |name: &String| {
        let nearest = real.iter().min_by_key(|real| distance(name, real));
        Misspelt {
            kind,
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
    pub(crate) fn warn(&self) {
        let Self { kind, name, .. } = self;
        let nearest = self.nearest.as_ref();
        let hint = nearest.map_or_else(String::new, |it| format!("; the nearest is `{it}`"));
        contained(|| {
            tracing::warn!(
                target: LOG_TARGET,
                "`{name}` has settings, but no {kind} has that name{hint}",
            )
        });
    }
}

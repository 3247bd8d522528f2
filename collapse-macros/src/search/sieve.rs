//! Rules out, cheaply, the files and directories that can lead to no declaration.

use std::path::{Component, Path, PathBuf};
use std::{fs, thread};

const THREADS: usize = 4;
/// Fewer files are read in less time than a thread takes to start.
const SMALLEST_SHARE: usize = 16;

#[derive(Default)]
pub(super) struct Sieve {
    /// The directories whose files have all been read, at any depth.
    sifted: Vec<PathBuf>,
    /// Those of their files that may declare a task-local, or take in a file from elsewhere.
    notable: Vec<PathBuf>,
}

impl Sieve {
    /// Whether the module in `file`, whose own modules are in `directory`, must be looked into.
    pub(super) fn keeps(&mut self, file: &Path, directory: &Path) -> bool {
        if !self.has_sifted(directory) && directory.is_dir() {
            self.sift(directory);
            self.sifted.push(directory.to_owned());
        }
        let is_in_module = |notable: &PathBuf| notable == file || notable.starts_with(directory);
        self.notable.iter().any(is_in_module) || !self.has_sifted(file) && is_notable(file)
    }

    fn has_sifted(&self, path: &Path) -> bool {
        // A `#[path]` can lead out again.
        let stays_inside = |rest: &Path| rest.components().all(|it| it != Component::ParentDir);
        let mut sifted = self.sifted.iter();
        sifted.any(|sifted| path.strip_prefix(sifted).is_ok_and(stays_inside))
    }

    /// Reading the files is most of the search, so many are shared out among threads.
    fn sift(&mut self, directory: &Path) {
        let mut files = Vec::new();
        add_files(directory, &mut files);
        let notable = |share: &[PathBuf]| {
            Vec::from_iter(share.iter().filter(|file| is_notable(file)).cloned())
        };
        let mut shares = files.chunks(files.len().div_ceil(THREADS).max(SMALLEST_SHARE));
        let own = shares.next().unwrap_or_default();
        thread::scope(|scope| {
            let others = Vec::from_iter(shares.map(|share| scope.spawn(move || notable(share))));
            self.notable.extend(notable(own));
            for other in others {
                self.notable
                    .extend(other.join().expect("reading does not panic"));
            }
        });
    }
}

fn add_files(directory: &Path, files: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let path = entry.path();
        match path.extension() == Some("rs".as_ref()) {
            true => files.push(path),
            false => add_files(&path, files),
        }
    }
}

/// Whether the file has `task_local`, `include!`, `#[path` or a `#[cfg_attr` that may set a path.
fn is_notable(file: &Path) -> bool {
    let Ok(text) = fs::read_to_string(file) else {
        return false;
    };
    // Searching for a character runs the standard library's optimized code, while searching for a
    // string is compiled with this crate. So each marker is found by its rarest character.
    let (bytes, at_each) = (text.as_bytes(), |rare: char| text.match_indices(rare));
    let attribute = |at: usize| text[at..].split(']').next().unwrap_or_default();
    at_each('k').any(|(at, _)| matches!(bytes[at..], [_, b'_', b'l', b'o', b'c', b'a', b'l', ..]))
        || at_each('!').any(|(at, _)| matches!(bytes[..at], [.., b'c', b'l', b'u', b'd', b'e']))
        || at_each('#').any(|(at, _)| match bytes[at..] {
            [_, b'[', b'p', b'a', b't', b'h', ..] => true,
            [_, b'[', b'c', b'f', b'g', b'_', ..] => attribute(at).contains("path"),
            _ => false,
        })
}

//! The runtimes that are measured on.

use std::io;

use tokio::runtime::{Builder, Runtime};

#[derive(Clone, Copy)]
pub enum Threads {
    One,
    TwoWorkers,
}

impl Threads {
    /// Each run gets its own, since some peers leave a task behind.
    pub fn runtime(self) -> io::Result<Runtime> {
        match self {
            Self::One => Builder::new_current_thread().enable_all().build(),
            Self::TwoWorkers => Builder::new_multi_thread()
                .worker_threads(2)
                .enable_all()
                .build(),
        }
    }
}

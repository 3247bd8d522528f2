//! The runtimes that are measured on.

use std::io;

use tokio::runtime::{Builder, Runtime};

#[derive(Clone, Copy)]
pub enum Threads {
    One,
    TwoWorkers,
    /// More than the machine may have cores, so that a thread can be preempted while it holds a lock.
    Workers(usize),
}

impl Threads {
    /// Each run gets its own, since some peers leave a task behind.
    pub fn runtime(self) -> io::Result<Runtime> {
        match self {
            Self::One => Builder::new_current_thread().enable_all().build(),
            Self::TwoWorkers => Self::Workers(2).runtime(),
            Self::Workers(count) => Builder::new_multi_thread()
                .worker_threads(count)
                .enable_all()
                .build(),
        }
    }
}

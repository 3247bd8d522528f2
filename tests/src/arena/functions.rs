//! The annotated functions. Each has statics of its own, and all use the one backend.

use std::sync::Arc;

use collapse_runtime::{request_collapser, write_collapser};

use super::backend::{Backend, Error, Row};
use super::scenario::Scenario;

/// The most functions that a scenario can have of each kind.
pub const FUNCTIONS: usize = 8;

/// The name in `stats` of the function that a trace shows.
pub fn first_function(scenario: &Scenario) -> &'static str {
    match scenario.readers {
        0 => "put_0",
        _ if scenario.sheds => "get_or_shed",
        _ => "get_0",
    }
}

macro_rules! functions {
    ($($number:literal $read:ident $read_name:tt $write:ident $write_name:tt,)*) => {
        impl Backend {
            $(
                #[request_collapser(batch = "get_many", key = key, name = $read_name)]
                async fn $read(&self, scope: u32, key: u64) -> Result<Row, Error> {
                    self.get(scope, key).await
                }

                #[write_collapser(
                    batch = "put_many",
                    item = item,
                    independent,
                    positional,
                    split_if = Error::wrote_nothing,
                    name = $write_name
                )]
                async fn $write(self: &Arc<Self>, scope: u32, item: u64) -> Result<u64, Error> {
                    self.put(scope, item).await
                }
            )*

            pub async fn get_collapsed(
                &self,
                function: usize,
                scope: u32,
                key: u64,
            ) -> Result<Row, Error> {
                match function {
                    $($number => self.$read(scope, key).await,)*
                    _ => panic!("there are only {FUNCTIONS} functions that read"),
                }
            }

            pub async fn put_collapsed(
                self: &Arc<Self>,
                function: usize,
                scope: u32,
                item: u64,
            ) -> Result<u64, Error> {
                match function {
                    $($number => self.$write(scope, item).await,)*
                    _ => panic!("there are only {FUNCTIONS} functions that write"),
                }
            }
        }
    };
}

functions! {
    0 get_0 "get_0" put_0 "put_0",
    1 get_1 "get_1" put_1 "put_1",
    2 get_2 "get_2" put_2 "put_2",
    3 get_3 "get_3" put_3 "put_3",
    4 get_4 "get_4" put_4 "put_4",
    5 get_5 "get_5" put_5 "put_5",
    6 get_6 "get_6" put_6 "put_6",
    7 get_7 "get_7" put_7 "put_7",
}

impl Backend {
    #[request_collapser(
        batch = "get_many",
        key = key,
        spawn,
        max_concurrent_batches = 1,
        max_batch_size = 50,
        on_timeout = || Error::Shed,
        name = "get_or_shed"
    )]
    pub async fn get_or_shed(self: &Arc<Self>, scope: u32, key: u64) -> Result<Row, Error> {
        self.get(scope, key).await
    }
}

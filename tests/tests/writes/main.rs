//! `#[write_collapser]`: a module for each promise, and for the code that it accepts.

mod alone;
mod at_most_once;
mod gathering;
mod observing;
mod own_result;
mod properties;
mod request_cache;
mod row_key;
mod runtimes;
mod shapes;
mod stuck;
mod table;
mod unique;
mod waiting;
mod withdrawing;

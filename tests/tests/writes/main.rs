//! `#[write_collapser]`: a module for each promise, and for the code that it accepts.

mod at_most_once;
mod gathering;
mod observing;
mod own_result;
mod properties;
mod runtimes;
mod shapes;
mod table;
mod waiting;
mod withdrawing;

//! The options for a backend that is slow, or bills for each item.

mod api;
mod on_timeout;
mod single_flight;
mod spawn;
mod weight;

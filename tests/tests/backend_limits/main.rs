//! The options for a backend that is slow, bills for each item, has a quota or has no batch call.

mod api;
mod on_timeout;
mod quota;
mod single_flight;
mod spawn;
mod weight;

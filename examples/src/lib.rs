//! What the examples share: a product catalogue in two databases, and the load to put on it.

pub mod database;
pub mod model;
pub mod replay;
pub mod trace;

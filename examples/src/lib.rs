//! What the examples share: a product catalogue in two databases, a table of accounts, and the
//! load to put on them.

pub mod accounts;
pub mod database;
pub mod model;
pub mod replay;
pub mod trace;

//! What the tests share.

pub mod arena;
mod docs;

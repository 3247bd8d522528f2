//! What the tests share.

pub mod arena;
pub mod backend;
mod docs;

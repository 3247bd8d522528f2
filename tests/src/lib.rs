//! What the tests share.

mod docs;

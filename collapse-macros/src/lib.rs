//! The `#[request_collapser]` attribute.
#![forbid(unsafe_code)]

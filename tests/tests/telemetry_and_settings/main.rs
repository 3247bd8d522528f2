//! What an operator relies on. Each test has functions and names of its own, since stats and
//! settings belong to the process. Process-wide settings are tested in `global_settings.rs`.

mod advice;
mod cache;
mod cache_entries;
mod isolation;
mod metrics;
mod names;
mod settings;
mod stats;
mod stray_keys;
mod support;
mod traces;
mod trouble;
mod verify;
mod watching;

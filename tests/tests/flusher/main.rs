//! The Flusher, as its users see it.

mod backend;
mod building;
mod ending;
mod failure;
mod flush;
mod lanes;
mod observing;
mod order;
mod properties;
mod rejections;
mod room;
mod settings;
mod splitting;
mod triggers;
mod weight;

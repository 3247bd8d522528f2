//! The three ways in which the schema's resolvers get their rows.

mod attribute;
mod dataloader;
mod direct;

use async_graphql::Result;

pub use self::attribute::Collapsed;
pub use self::dataloader::Loaders;
pub use self::direct::Direct;
use crate::database::{Customer, Order, Product};

/// DataLoader's default. The attribute is given the same, so that their queries can be compared.
pub const BATCH_SIZE: usize = 1000;

pub trait Source: Send + Sync + 'static {
    fn orders(&self, customer: i64) -> impl Future<Output = Result<Vec<Order>>> + Send;
    fn customer(&self, id: i64) -> impl Future<Output = Result<Option<Customer>>> + Send;
    fn product(&self, id: i64) -> impl Future<Output = Result<Option<Product>>> + Send;
}

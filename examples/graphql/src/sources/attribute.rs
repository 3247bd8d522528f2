//! The functions of `direct.rs`, each with the attribute.

use std::sync::Arc;

use async_graphql::Result;
use collapse_runtime::request_collapser;

use super::{BATCH_SIZE, Source};
use crate::database::{Customer, Database, Order, Product};

pub struct Collapsed {
    pub db: Arc<Database>,
}

impl Source for Collapsed {
    #[request_collapser(
        batch = |customers| self.db.orders_of_all(&customers),
        group_by = |order| order.customer_id,
        max_batch_size = BATCH_SIZE
    )]
    async fn orders(&self, customer: i64) -> Result<Vec<Order>> {
        Ok(self.db.orders_of(customer).await?)
    }

    #[request_collapser(
        batch = |ids| self.db.customers(&ids),
        row_key = |customer| customer.id,
        max_batch_size = BATCH_SIZE
    )]
    async fn customer(&self, id: i64) -> Result<Option<Customer>> {
        Ok(self.db.customer(id).await?)
    }

    #[request_collapser(
        batch = |ids| self.db.products(&ids),
        row_key = |product| product.id,
        max_batch_size = BATCH_SIZE
    )]
    async fn product(&self, id: i64) -> Result<Option<Product>> {
        Ok(self.db.product(id).await?)
    }
}

//! One query for each field: the N+1 problem.

use std::sync::Arc;

use async_graphql::Result;

use super::Source;
use crate::database::{Customer, Database, Order, Product};

pub struct Direct {
    pub db: Arc<Database>,
}

impl Source for Direct {
    async fn orders(&self, customer: i64) -> Result<Vec<Order>> {
        Ok(self.db.orders_of(customer).await?)
    }

    async fn customer(&self, id: i64) -> Result<Option<Customer>> {
        Ok(self.db.customer(id).await?)
    }

    async fn product(&self, id: i64) -> Result<Option<Product>> {
        Ok(self.db.product(id).await?)
    }
}

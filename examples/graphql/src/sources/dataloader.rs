//! async-graphql's DataLoader, with a loader for each kind of row. All requests share them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_graphql::Result;
use async_graphql::dataloader::{DataLoader, Loader};

use super::Source;
use crate::database::{Customer, Database, Order, Product};

pub struct Loaders {
    customers: DataLoader<CustomerLoader>,
    orders: DataLoader<OrderLoader>,
    products: DataLoader<ProductLoader>,
}

impl Loaders {
    pub fn new(db: &Arc<Database>, delay: Duration) -> Self {
        Self {
            customers: DataLoader::new(CustomerLoader(db.clone()), tokio::spawn).delay(delay),
            orders: DataLoader::new(OrderLoader(db.clone()), tokio::spawn).delay(delay),
            products: DataLoader::new(ProductLoader(db.clone()), tokio::spawn).delay(delay),
        }
    }
}

impl Source for Loaders {
    async fn orders(&self, customer: i64) -> Result<Vec<Order>> {
        Ok(self.orders.load_one(customer).await?.unwrap_or_default())
    }

    async fn customer(&self, id: i64) -> Result<Option<Customer>> {
        self.customers.load_one(id).await
    }

    async fn product(&self, id: i64) -> Result<Option<Product>> {
        self.products.load_one(id).await
    }
}

struct CustomerLoader(Arc<Database>);

impl Loader<i64> for CustomerLoader {
    type Value = Customer;
    type Error = async_graphql::Error;

    async fn load(&self, ids: &[i64]) -> Result<HashMap<i64, Customer>> {
        let customers = self.0.customers(ids).await?;
        Ok(customers.into_iter().map(|row| (row.id, row)).collect())
    }
}

struct OrderLoader(Arc<Database>);

impl Loader<i64> for OrderLoader {
    type Value = Vec<Order>;
    type Error = async_graphql::Error;

    async fn load(&self, customers: &[i64]) -> Result<HashMap<i64, Vec<Order>>> {
        let mut groups = HashMap::<_, Vec<_>>::with_capacity(customers.len());
        for order in self.0.orders_of_all(customers).await? {
            groups.entry(order.customer_id).or_default().push(order);
        }
        Ok(groups)
    }
}

struct ProductLoader(Arc<Database>);

impl Loader<i64> for ProductLoader {
    type Value = Product;
    type Error = async_graphql::Error;

    async fn load(&self, ids: &[i64]) -> Result<HashMap<i64, Product>> {
        let products = self.0.products(ids).await?;
        Ok(products.into_iter().map(|row| (row.id, row)).collect())
    }
}

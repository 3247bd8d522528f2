//! Customers, their orders, and each order's product, resolved from any [`Source`].

use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;

use async_graphql::{Context, EmptyMutation, EmptySubscription, Object, Response, Result, Schema};

use crate::database::{Customer, Database, Order, Product};
use crate::sources::Source;

/// Executes a GraphQL query.
pub type Server = Box<dyn Fn(String) -> Pin<Box<dyn Future<Output = Response> + Send>>>;

pub fn server<S: Source>(db: &Arc<Database>, source: S) -> Server {
    let schema = Schema::build(Query::<S>(PhantomData), EmptyMutation, EmptySubscription)
        .data(db.clone())
        .data(source)
        .finish();
    Box::new(move |query| {
        let schema = schema.clone();
        Box::pin(async move { schema.execute(query).await })
    })
}

struct Query<S>(PhantomData<S>);

/// A row whose fields are resolved from `S`.
struct Node<Row, S>(Row, PhantomData<S>);

fn node<Row, S>(row: Row) -> Node<Row, S> {
    Node(row, PhantomData)
}

#[Object]
impl<S: Source> Query<S> {
    async fn customers(&self, ctx: &Context<'_>, first: i64) -> Result<Vec<Node<Customer, S>>> {
        let customers = ctx.data::<Arc<Database>>()?.first_customers(first).await?;
        Ok(customers.into_iter().map(node).collect())
    }

    async fn customer(&self, ctx: &Context<'_>, id: i64) -> Result<Option<Node<Customer, S>>> {
        Ok(ctx.data::<S>()?.customer(id).await?.map(node))
    }
}

#[Object(name = "Customer")]
impl<S: Source> Node<Customer, S> {
    async fn name(&self) -> &str {
        &self.0.name
    }

    async fn orders(&self, ctx: &Context<'_>) -> Result<Vec<Node<Order, S>>> {
        let orders = ctx.data::<S>()?.orders(self.0.id).await?;
        Ok(orders.into_iter().map(node).collect())
    }
}

#[Object(name = "Order")]
impl<S: Source> Node<Order, S> {
    async fn id(&self) -> i64 {
        self.0.id
    }

    async fn product(&self, ctx: &Context<'_>) -> Result<Option<Product>> {
        ctx.data::<S>()?.product(self.0.product_id).await
    }
}

#[Object]
impl Product {
    async fn name(&self) -> &str {
        &self.name
    }
}

//! The service's state and routes.

use std::collections::HashMap;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use collapse_examples::database::Database;
use collapse_examples::model::{Event, EventRow, Product};
use collapse_runtime::request::RequestScopeLayer;
use collapse_runtime::{Scope, request_collapser};
use metrics_exporter_prometheus::PrometheusHandle;

use super::events::EventWriter;

/// What settings, metrics and logs call the collapsed read.
pub const PRODUCT: &str = "product";

#[derive(Clone)]
pub struct App {
    database: Database,
    events: EventWriter,
    share_in_flight: bool,
    /// axum clones the state for each request. This token lets the clones share batches.
    scope: Scope,
}

impl App {
    pub fn new(database: Database, events: EventWriter, share_in_flight: bool) -> Self {
        Self {
            database,
            events,
            share_in_flight,
            scope: Scope::new(),
        }
    }

    pub fn router(self, metrics: PrometheusHandle) -> Router {
        Router::new()
            .route("/products/{id}", get(get_product))
            .route("/events", post(post_event))
            .route("/metrics", get(async move || metrics.render()))
            // For `request_cache`: whatever else asks for a product during a request, such as
            // middleware added above this line, shares one answer with the handler.
            .layer(RequestScopeLayer::new())
            .with_state(self)
    }

    #[request_collapser(batch = "products", name = PRODUCT, scope = self.scope, request_cache)]
    async fn product(&self, id: i64) -> sqlx::Result<Option<Product>> {
        self.database.product(id).await
    }

    /// May answer from a query that began before the request did. A real service would keep only
    /// one of these two methods.
    #[request_collapser(
        batch = "products", name = PRODUCT, scope = self.scope, request_cache, share_in_flight
    )]
    async fn shared_product(&self, id: i64) -> sqlx::Result<Option<Product>> {
        self.database.product(id).await
    }

    async fn products(&self, ids: &[i64]) -> sqlx::Result<HashMap<i64, Product>> {
        self.database.products(ids).await
    }
}

async fn get_product(
    State(app): State<App>,
    Path(id): Path<String>,
) -> Result<Json<Product>, StatusCode> {
    let id = id.parse().map_err(|_| StatusCode::NOT_FOUND)?;
    let product = if app.share_in_flight {
        app.shared_product(id).await
    } else {
        app.product(id).await
    };
    let product = product.map_err(|error| {
        tracing::error!(%error, "cannot read a product");
        StatusCode::INTERNAL_SERVER_ERROR
    })?;
    product.map(Json).ok_or(StatusCode::NOT_FOUND)
}

/// Refuses rather than waits, so that a slow database cannot pile up open requests.
async fn post_event(State(app): State<App>, Json(event): Json<Event>) -> StatusCode {
    match app.events.try_push(EventRow::new(event)) {
        Ok(()) => StatusCode::ACCEPTED,
        Err(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

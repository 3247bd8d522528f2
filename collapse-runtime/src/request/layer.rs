//! Tower middleware that opens a request scope.

use std::sync::Arc;
use std::task::{Context, Poll};

use tower_layer::Layer;
use tower_service::Service;

use super::current::{CURRENT, InRequest, Request};

/// Runs each request in a [`request_scope`](super::request_scope) of its own (feature `tower`).
///
/// The scope ends with the response future, so a streamed body needs [`carry`](super::carry).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RequestScopeLayer;

impl RequestScopeLayer {
    /// The layer, for example for axum's `Router::layer`.
    #[must_use]
    pub const fn new() -> Self {
        Self
    }
}

impl<S> Layer<S> for RequestScopeLayer {
    type Service = RequestScopeService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        RequestScopeService { inner }
    }
}

/// The service that [`RequestScopeLayer`] makes.
#[derive(Clone, Debug)]
pub struct RequestScopeService<S> {
    inner: S,
}

impl<S: Service<R>, R> Service<R> for RequestScopeService<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = InRequest<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, input: R) -> Self::Future {
        let request = Request::new();
        // A service may do part of its work before it returns its future.
        let future = CURRENT.sync_scope(Some(Arc::clone(&request)), || self.inner.call(input));
        InRequest::new(Some(request), future)
    }
}

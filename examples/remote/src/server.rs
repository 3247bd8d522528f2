//! Somebody else's API, on loopback.
//!
//! - `GET /prices/1,2,3` takes 50 ids a request and 10 requests a second. Beyond that it says 429, with
//!   `Retry-After`. One id that it does not know makes it refuse the whole request.
//! - `GET /rates/EUR` has no batch form, and is slow.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use tokio::net::TcpListener;
use tokio::time::sleep;

pub const UNKNOWN_ID: u32 = 666;
pub const RATE: u32 = 108;
const MOST_IDS: usize = 50;
const REQUESTS_A_SECOND: u32 = 10;

pub fn price_of(id: u32) -> u32 {
    id * 3
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub requests: u32,
    pub over_quota: u32,
}

pub struct Server {
    pub url: String,
    meter: Mutex<Meter>,
}

struct Meter {
    counts: Counts,
    second_began: Instant,
    this_second: u32,
}

impl Server {
    pub async fn start() -> Result<Arc<Self>> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let server = Arc::new(Self {
            url: format!("http://{}", listener.local_addr()?),
            meter: Mutex::new(Meter {
                counts: Counts::default(),
                second_began: Instant::now(),
                this_second: 0,
            }),
        });
        let routes = Router::new()
            .route("/prices/{ids}", get(prices))
            .route("/rates/{currency}", get(rate))
            .with_state(Arc::clone(&server));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(server)
    }

    pub fn counts(&self) -> Counts {
        self.meter.lock().unwrap().counts
    }

    fn is_within_quota(&self) -> bool {
        let mut meter = self.meter.lock().unwrap();
        if meter.second_began.elapsed() >= Duration::from_secs(1) {
            (meter.second_began, meter.this_second) = (Instant::now(), 0);
        }
        meter.this_second += 1;
        let is_within = meter.this_second <= REQUESTS_A_SECOND;
        meter.counts.requests += 1;
        meter.counts.over_quota += u32::from(!is_within);
        is_within
    }
}

async fn prices(State(server): State<Arc<Server>>, Path(ids): Path<String>) -> Response {
    if !server.is_within_quota() {
        return (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, "1")]).into_response();
    }
    sleep(Duration::from_millis(20)).await;
    match ids
        .split(',')
        .map(str::parse)
        .collect::<Result<Vec<u32>, _>>()
    {
        Ok(ids) if ids.len() <= MOST_IDS && !ids.contains(&UNKNOWN_ID) => {
            Json(Vec::from_iter(ids.into_iter().map(price_of))).into_response()
        }
        _ => StatusCode::BAD_REQUEST.into_response(),
    }
}

async fn rate(State(server): State<Arc<Server>>) -> Json<u32> {
    server.meter.lock().unwrap().counts.requests += 1;
    sleep(Duration::from_millis(200)).await;
    Json(RATE)
}

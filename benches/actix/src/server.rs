//! An actix-web server on loopback, whose one route calls a collapsed function.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::time::Duration;

use actix_web::dev::ServerHandle;
use actix_web::{App, HttpServer, web};
use anyhow::Result;
use collapse_runtime::request_collapser;
use collapse_runtime::settings::Settings;
use tokio::runtime::{Handle, Runtime};

pub const NAME: &str = "double";

/// What a query takes, however many keys it has. tokio's timer adds up to a millisecond.
const QUERY_TIME: Duration = Duration::from_millis(2);

#[request_collapser(batch = "doubles", positional, name = "double")]
async fn double(id: u64) -> u64 {
    tokio::time::sleep(QUERY_TIME).await;
    id * 2
}

async fn doubles(ids: &[u64]) -> Vec<u64> {
    tokio::time::sleep(QUERY_TIME).await;
    ids.iter().map(|id| id * 2).collect()
}

async fn on_worker(id: web::Path<u64>) -> String {
    double(*id).await.to_string()
}

async fn on_shared_runtime(id: web::Path<u64>, shared: web::Data<Handle>) -> String {
    let answer = shared.spawn(double(*id)).await;
    answer.expect("the call does not panic").to_string()
}

/// Where and how the handler calls the collapsed function.
#[derive(Clone, Copy)]
pub enum CallsOn {
    Worker,
    WorkerWithWindow { ms: u64 },
    SharedRuntime,
}

impl fmt::Display for CallsOn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Worker => write!(f, "on the worker"),
            Self::WorkerWithWindow { ms } => write!(f, "on the worker, `window_ms = {ms}`"),
            Self::SharedRuntime => write!(f, "on one shared runtime"),
        }
    }
}

pub struct Server {
    pub address: SocketAddr,
    handle: ServerHandle,
    /// Takes the server's commands, and is the shared runtime. Each worker builds its own.
    runtime: Runtime,
}

impl Server {
    pub fn start(workers: usize, calls: CallsOn) -> Result<Self> {
        let settings = match calls {
            CallsOn::WorkerWithWindow { ms } => Settings::new().window_ms(ms),
            CallsOn::Worker | CallsOn::SharedRuntime => Settings::new(),
        };
        settings.apply_to(NAME)?;

        let runtime = Runtime::new()?;
        let shared = web::Data::new(runtime.handle().clone());
        let app = move || {
            let route = match calls {
                CallsOn::SharedRuntime => web::get().to(on_shared_runtime),
                CallsOn::Worker | CallsOn::WorkerWithWindow { .. } => web::get().to(on_worker),
            };
            App::new().app_data(shared.clone()).route("/{id}", route)
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let address = listener.local_addr()?;
        let server = HttpServer::new(app).workers(workers).disable_signals();
        let server = server.listen(listener)?.run();
        let handle = server.handle();
        runtime.spawn(server);
        Ok(Self {
            address,
            handle,
            runtime,
        })
    }

    pub fn stop(self) {
        self.runtime.block_on(self.handle.stop(false));
    }
}

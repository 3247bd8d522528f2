//! How many queries the service's requests make. It runs in this process, where a watch can see it.

#[path = "../app.rs"]
mod app;
#[expect(dead_code, reason = "no test here shuts the writer down")]
#[path = "../events.rs"]
mod events;

use collapse_examples::database::Database;
use collapse_runtime::{Settings, testing};
use futures_util::future::join_all;
use metrics_exporter_prometheus::PrometheusBuilder;
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::app::{App, PRODUCT};

#[tokio::test]
async fn requests_on_separate_connections_share_one_query() {
    // A batch leaves when it is full, however slowly the requests arrive.
    let settings = Settings::new().max_batch_size(3);
    let settings = settings.window_ms(60_000).max_wait_ms(90_000);
    settings.apply_to(PRODUCT).unwrap();

    let folder = TempDir::new().unwrap();
    let file = folder.path().join("shop.db");
    let database = Database::sqlite(&file).await.unwrap();
    let events = events::writer(database.clone(), 1).unwrap();
    let metrics = PrometheusBuilder::new().build_recorder().handle();
    let router = App::new(database, events, false).router(metrics);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, router).into_future());

    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let status_of = async |id: i64| {
        let request = client.get(format!("http://{address}/products/{id}"));
        request.send().await.unwrap().status().as_u16()
    };

    let watch = testing::strict();
    assert_eq!(join_all([1, 2, -1].map(status_of)).await, [200, 200, 404]);
    assert_eq!(watch.queries(), 1, "{watch:?}");
}

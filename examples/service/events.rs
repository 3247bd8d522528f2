//! Writes each event that the service has acknowledged, exactly once.

use std::fmt::Display;
use std::time::Duration;

use anyhow::bail;
use collapse_examples::database::{Database, is_bad_row};
use collapse_examples::model::EventRow;
use collapse_runtime::flusher::BuildError;
use collapse_runtime::{Batch, Flusher};

/// What settings, metrics and logs call the Flusher.
pub const NAME: &str = "events";

pub type EventWriter = Flusher<EventRow, (), sqlx::Error>;

pub fn writer(database: Database, queue_capacity: usize) -> Result<EventWriter, BuildError> {
    EventWriter::builder()
        .name(NAME)
        .queue_capacity(queue_capacity)
        // No retry mends a bad row, so find it and write the others.
        .split_if(is_bad_row)
        // Any other error may pass, if only once someone has mended the database. Until then the
        // queue fills and new events are refused. The rows' ids make a repeat harmless.
        .retries(u32::MAX, Duration::from_millis(100))
        .max_backoff(Duration::from_secs(1))
        .on_failure(|rows, cause| async move { log_unwritten(&rows, cause) })
        .build(move |rows: Batch<EventRow>| async move { database.insert_event_rows(&rows).await })
}

/// Fails if any event that was ever accepted is not known to be written.
pub async fn shut_down(writer: &EventWriter, grace: Duration) -> anyhow::Result<()> {
    if let Err(error) = writer.shutdown_timeout(grace).await {
        let summary = error.to_string();
        log_unwritten(&error.into_inner(), "the service is stopping");
        bail!(summary);
    }
    Ok(())
}

/// In full, with the id, so that they can be inserted later and still only once.
fn log_unwritten(rows: &[EventRow], cause: impl Display) {
    for row in rows {
        tracing::error!(?row, %cause, "event not written");
    }
}

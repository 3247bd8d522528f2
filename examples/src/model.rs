//! The rows of the shop's two tables.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The products that every catalogue is seeded with.
pub const PRODUCT_IDS: Range<i64> = 0..20_484;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Product {
    pub id: i64,
    pub name: String,
    pub price_cents: i64,
}

impl Product {
    /// What the catalogue holds for `id`, so that any answer can be checked.
    pub fn seeded(id: i64) -> Option<Self> {
        PRODUCT_IDS.contains(&id).then(|| Self {
            id,
            name: format!("Product {id}"),
            price_cents: 99 + id * 7_919 % 20_000,
        })
    }
}

/// Something that a visitor did with a product.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub product_id: i64,
    pub kind: EventKind,
}

/// An event as it is stored. The id stays the same through retries, so the table can tell a repeat
/// from a second event that looks the same.
#[derive(Clone, Debug, Serialize)]
pub struct EventRow {
    id: String,
    #[serde(flatten)]
    event: Event,
}

impl EventRow {
    /// The id is random, so replicas need not agree on it.
    pub fn new(event: Event) -> Self {
        let id = format!("{:032x}", rand::random::<u128>());
        Self { id, event }
    }
}

/// A closed set rather than text, so that a bad value is refused before it is acknowledged.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EventKind {
    View,
    Cart,
    Purchase,
}

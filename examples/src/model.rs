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

/// A closed set rather than text: one value that the database refuses would fail its whole batch.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EventKind {
    View,
    Cart,
    Purchase,
}

//! Backends that answer at once, so that batching is all there is to measure.

use collapse_runtime::request_collapser;

use super::{Backend, Tally};

/// `u64` keys and rows.
#[derive(Default)]
pub struct Numbers(Tally);

impl Backend for Numbers {
    type Key = u64;
    type Row = u64;

    fn key(id: u64) -> u64 {
        id
    }

    fn row(key: &u64) -> u64 {
        !key
    }

    fn id(row: &u64) -> u64 {
        !row
    }

    fn tally(&self) -> &Tally {
        &self.0
    }

    #[request_collapser(batch = "many")]
    async fn collapsed(&self, key: u64) -> Option<u64> {
        self.fall_back(key).await
    }
}

/// `String` keys, and rows with 200 bytes on the heap.
#[derive(Default)]
pub struct Profiles(Tally);

#[derive(Clone)]
pub struct Profile {
    id: u64,
    _text: Vec<u8>,
}

impl Backend for Profiles {
    type Key = String;
    type Row = Profile;

    fn key(id: u64) -> String {
        format!("profile:{id}")
    }

    fn row(key: &String) -> Profile {
        Profile {
            id: key["profile:".len()..].parse().expect("made by `key`"),
            _text: vec![b'x'; 200],
        }
    }

    fn id(row: &Profile) -> u64 {
        row.id
    }

    fn tally(&self) -> &Tally {
        &self.0
    }

    #[request_collapser(batch = "many")]
    async fn collapsed(&self, key: String) -> Option<Profile> {
        self.fall_back(key).await
    }
}

/// [`Numbers`], spread over 1,000 tenants.
#[derive(Default)]
pub struct Tenants(Tally);

impl Backend for Tenants {
    type Key = u64;
    type Row = u64;

    const TENANTS: usize = 1000;

    fn key(id: u64) -> u64 {
        id
    }

    fn row(key: &u64) -> u64 {
        !key
    }

    fn id(row: &u64) -> u64 {
        !row
    }

    fn tenant(key: &u64) -> usize {
        *key as usize % Self::TENANTS
    }

    fn tally(&self) -> &Tally {
        &self.0
    }

    #[request_collapser(batch = "many", partition_by = Self::tenant(&key))]
    async fn collapsed(&self, key: u64) -> Option<u64> {
        self.fall_back(key).await
    }
}

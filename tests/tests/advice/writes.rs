//! The advice of `#[write_collapser]`. That for sqlx is in `collapse-sqlx/tests/mistakes`.

use std::error::Error;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use collapse_runtime::write_collapser;

#[derive(Clone)]
struct Event {
    id: u64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Id(u64);

/// Not `Clone`.
struct Client(Mutex<u64>, AtomicU64);

enum MyError {
    Missing,
    Batch(String),
}

type BoxError = Box<dyn Error + Send + Sync>;

async fn insert_many<T>(items: &[T]) {}
async fn ids(events: &[Event]) -> Vec<u64> {
    todo!()
}
async fn rows(events: &[Event]) -> Vec<Event> {
    todo!()
}
async fn results(events: &[Event]) -> Vec<Result<Arc<u64>, BoxError>> {
    todo!()
}
async fn cloned_error(events: &[Event]) -> Result<(), String> {
    todo!()
}
async fn io_error(events: &[Event]) -> io::Result<()> {
    todo!()
}
async fn boxed_error(events: &[Event]) -> Result<(), BoxError> {
    todo!()
}
async fn from_vec(events: Vec<Event>) {}
async fn with<C>(context: C, events: &[Event]) {}

/// An annotated function for each `#[options] signature;`. Its body does not matter.
macro_rules! compiles {
    ($(#[$($option:tt)*] fn $name:ident $arguments:tt $(-> $output:ty)?;)*) => {
        $(#[write_collapser($($option)*)] async fn $name $arguments $(-> $output)? { todo!() })*
    };
}

compiles! {
    // The advice is to remove something, or to write the plain form.
    // Cases: function_returns_nothing write_option_batch_missing write_option_min_batch_size
    // Cases: write_option_on_timeout write_option_request_cache write_option_spawn write_option_verify
    // Cases: write_row_key_without_rows write_without_item
    #[batch = "insert_many", independent] fn plain(event: Event);

    // Cases: write_without_unique_by write_unique_by_and_independent write_unique_by_not_ordered
    #[batch = "insert_many", unique_by = event.id] fn by_field(event: Event);
    #[batch = "insert_many", unique_by = id] fn by_derived(id: Id);

    // Cases: write_batch_returns_a_map write_batch_returns_nothing write_without_row_key
    // Cases: write_row_key_and_independent write_row_key_and_positional write_row_of_another_type
    #[batch = "ids", independent, positional] fn in_order(event: Event) -> Result<u64, MyError>;
    #[batch = "insert_many", independent] fn nothing(event: Event) -> Result<(), MyError>;
    #[batch = "rows", unique_by = event.id, row_key = |row| row.id] fn bare_row(event: Event) -> Event;
    #[batch = "rows", unique_by = event.id, row_key = |row| row.id]
    fn row_in_result(event: Event) -> Result<Event, MyError>;

    // Cases: write_result_not_send write_split_if_without_result
    #[batch = "results", independent, positional] fn own_result(event: Event) -> Result<Arc<u64>, BoxError>;

    // Cases: write_on_missing_fallback write_on_missing_without_result write_on_missing_without_row_key
    #[batch = "rows", unique_by = event.id, row_key = |row| row.id]
    fn or_none(event: Event) -> Option<Event>;
    #[batch = "rows", unique_by = event.id, row_key = |row| row.id, on_missing = || MyError::Missing]
    fn or_error(event: Event) -> Result<Event, MyError>;

    // Cases: write_error_not_clone write_error_of_another_type write_error_without_result
    // Cases: write_on_error_without_result write_option_misspelt write_without_split_if
    // Cases: write_without_split_if_beside_on_error
    #[batch = "cloned_error", independent, split_if = |error| error.is_empty()]
    fn same_error(event: Event) -> Result<(), String>;
    #[batch = "io_error", independent, split_if = |_| false, on_error = |error| MyError::Batch(error.to_string())]
    fn built_error(event: Event) -> Result<(), MyError>;

    // Cases: write_error_not_send
    #[batch = "boxed_error", independent, split_if = |_| false, on_error = |error| error.to_string().into()]
    fn boxed(event: Event) -> Result<(), BoxError>;

    // Cases: write_batch_takes_a_vec write_option_key
    #[batch = |items| from_vec(items.to_vec()), independent] fn converted(event: Event);
    #[batch = "with", independent, item = event] fn named_item(tenant: Id, event: Event);

    // Cases: write_in_a_transaction write_pool_taken_for_an_item
    #[batch = "with", independent, context(pool)] fn in_pool(pool: &Arc<Client>, event: Event);

    // Cases: write_item_borrowed_without_clone write_item_not_send
    #[batch = "insert_many", independent] fn by_value(item: Client);
    #[batch = "insert_many", independent] fn borrowed(event: &Event);
    #[batch = "insert_many", independent] fn encoded(bytes: Vec<u8>);
}

// Cases: write_item_is_a_parameter
#[write_collapser(batch = "insert_many", independent)]
async fn generic<T: ToString + Send + Sync + 'static>(message: T) {}

// Cases: write_item_is_a_borrowed_parameter
#[write_collapser(batch = "insert_many", independent)]
async fn borrowed_generic<T: ToString + Clone + Send + Sync + 'static>(message: &T) {}

// Cases: write_item_is_self
impl Event {
    async fn save(&self, db: &Arc<Client>) {
        Self::save_record(db, self).await
    }

    #[write_collapser(batch = "Self::save_all", independent, context(db))]
    async fn save_record(db: &Arc<Client>, record: &Self) {}

    async fn save_all(db: &Arc<Client>, records: &[Self]) {}
}

// Cases: write_self_without_clone
impl Client {
    #[write_collapser(batch = "insert_all", independent)]
    async fn insert(self: &Arc<Self>, event: Event) {}

    async fn insert_all(&self, events: &[Event]) {}
}

#[derive(Clone)]
struct Service(Arc<Client>);

impl Service {
    #[write_collapser(batch = |events| self.0.insert_all(events), independent, scope = global)]
    async fn insert(&self, event: Event) {}
}

#[async_trait]
trait Store {
    async fn add(self: Arc<Self>, event: Event);
}

#[async_trait]
impl Store for Client {
    #[write_collapser(batch = "insert_all", independent)]
    async fn add(self: Arc<Self>, event: Event) {}
}

fn as_dyn(client: Arc<Client>) -> Arc<dyn Store> {
    client
}

// Cases: spawn_self_not_send
#[async_trait]
trait WithDefault: Send + Sync + 'static {
    #[write_collapser(batch = "push_all", independent)]
    async fn push(self: Arc<Self>, event: Event) {}

    async fn push_all(&self, events: &[Event]);
}

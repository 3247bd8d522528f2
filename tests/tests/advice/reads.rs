//! The advice of `#[request_collapser]`.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::error::Error;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use collapse_runtime::{Scope, request_collapser};

#[derive(Clone, Default, PartialEq)]
struct User {
    id: u64,
    owner: u64,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Id(u64);

#[derive(Clone)]
struct Pool {
    scope: Scope,
}

/// Neither `Clone` nor comparable.
struct Client(Mutex<u64>, AtomicU64);

enum MyError {
    Busy,
    Missing,
    Batch(String),
}

type BoxError = Box<dyn Error + Send + Sync>;

async fn load_many(ids: &[u64]) -> HashMap<u64, User> {
    todo!()
}
async fn try_many(ids: &[u64]) -> Result<HashMap<u64, User>, String> {
    todo!()
}
async fn rows(ids: &[u64]) -> Vec<User> {
    todo!()
}
async fn by_any<K>(keys: &[K]) -> HashMap<K, User> {
    todo!()
}

/// An annotated function for each `#[options] signature;`. Its body does not matter.
macro_rules! compiles {
    ($(#[$($option:tt)*] fn $name:ident $arguments:tt -> $output:ty;)*) => {
        $(#[request_collapser($($option)*)] async fn $name $arguments -> $output { todo!() })*
    };
}

compiles! {
    // The advice is to remove something, or to write the plain form.
    // Cases: function_is_a_struct function_not_async function_returns_impl_trait function_without_key
    // Cases: key_removed_by_cfg limit_zero option_repeated on_error_without_result
    // Cases: on_timeout_without_result
    #[batch = "load_many"] fn plain(id: u64) -> Option<User>;

    // Cases: option_batch_missing single_flight_and_batch single_flight_on_error_without_result
    // Cases: single_flight_with_a_batch_size single_flight_with_retry_after
    #[single_flight] fn without_batch(id: u64) -> u64;

    // Cases: option_misspelt option_number_quoted option_without_comma window_not_below_max_wait
    #[batch = "load_many", window_ms = 100, max_wait_ms = 500] fn waiting(id: u64) -> User;

    // Cases: rate_with_min_batch_size
    #[batch = "load_many", max_requests_per_second = 10] fn paced(id: u64) -> User;

    // Cases: max_batch_weight_without_weight weight_is_a_closure
    #[batch = "by_any", weight = text.len(), max_batch_weight = 9] fn weighed(text: String) -> User;
    #[batch = "by_any", max_batch_size = 9] fn counted(text: String) -> User;

    // Cases: when_is_a_closure
    #[batch = "by_any", when = range.is_some()] fn at_times(range: Option<Range<u64>>) -> User;

    // Cases: verify_without_number verify_without_partial_eq
    #[batch = "load_many", verify = 100] fn verified(id: u64) -> User;

    // Cases: batch_returns_wrong_keys batch_returns_wrong_values rows_without_option
    // Cases: group_by_for_one_row row_key_for_many_rows rows_of_wrong_type options_exclude_each_other
    // Cases: option_flag_with_value option_row_key_is_a_field option_without_value
    // Cases: match_by_with_positional positional_with_a_map
    #[batch = "rows", row_key = |row| row.id] fn one_row(id: u64) -> User;
    #[batch = "rows", group_by = |row| row.owner] fn many_rows(id: u64) -> Vec<User>;
    #[batch = "rows", positional] fn in_order(id: u64) -> User;
    #[batch = async |ids| vec![Some(0_u64)], positional] fn with_gaps(id: u64) -> u64;

    // Cases: key_error_not_send key_error_of_wrong_type key_error_without_result
    #[batch = "each_result", positional] fn own_result(id: u64) -> Result<User, BoxError>;
    #[batch = "keyed_results"] fn own_keyed_result(id: u64) -> Result<User, BoxError>;

    // Cases: batch_takes_wrong_keys positional_with_a_set
    #[batch = "from_hash_set"] fn hash_set(id: u64) -> User;
    #[batch = "from_tree_set", row_key = |row| row.id] fn tree_set(id: u64) -> User;
    #[batch = "from_vec", positional] fn vec(id: u64) -> User;
    #[batch = "from_references", positional] fn references(id: u64) -> User;
    #[batch = "from_vec_of_references", positional] fn vec_of_references(id: u64) -> User;
    #[batch = "from_texts", positional] fn texts(id: String) -> User;
    #[batch = |keys| from_vec(convert(keys)), positional] fn converted(id: u32) -> User;

    // Cases: tenant_taken_for_a_key key_also_context key_names_no_argument option_item_on_a_read
    #[batch = "of_tenant", key = id] fn named_key(tenant: Id, id: u64) -> User;

    // Cases: match_by_cannot_be_compared
    #[batch = "by_any", match_by = |mail| mail.to_lowercase()] fn matched(mail: String) -> User;

    // Cases: key_is_a_float key_without_clone key_without_hash
    #[batch = "by_any"] fn derived_key(id: Id) -> User;

    // Cases: key_borrows
    #[batch = "by_any"] fn borrowed(name: &str, alias: Cow<'_, str>) -> User;
    #[batch = "by_any"] fn borrowed_inside(a: Option<&str>, b: &[&str], c: Vec<&str>) -> User;

    // Cases: mutable_argument option_context_assigned pool_taken_for_a_key pool_cannot_be_compared
    #[batch = "with", context(pool)] fn by_reference(pool: &Client, id: u64) -> User;

    // Cases: context_by_value_without_clone context_by_value_without_scope option_scope_quoted
    // Cases: pool_by_value_cannot_be_compared scope_cannot_be_compared request_cache_without_scope
    #[batch = "with", context(pool)] fn in_arc(pool: Arc<Client>, id: u64) -> User;
    #[batch = "with", context(db: Pool), scope = global] fn any_pool(db: Pool, id: u64) -> User;
    #[batch = "with", context(db), scope = db.scope] fn equal_pools(db: Pool, id: u64) -> User;
    #[batch = "with", context(db: Pool), scope = global, request_cache]
    fn cached(db: &Pool, id: u64) -> User;

    // Cases: context_dyn_with_type context_dyn_without_type context_impl_trait_without_type
    // Cases: context_parameter_without_type
    #[batch = "with", context(db: Pool), scope = global]
    fn one_type(db: &impl Connection, id: u64) -> User;
    #[batch = "with", context(db: _), scope = global]
    fn any_type(db: &impl Connection, id: u64) -> User;
    #[batch = "with", context(db: _), scope = global, when = !db.is_transaction()]
    fn any_dyn(db: &dyn Connection, id: u64) -> User;

    // Cases: spawn_argument_borrows spawn_argument_without_clone
    #[batch = "with", context(columns), spawn] fn owned_columns(columns: &[String], id: u64) -> User;
    #[batch = "with", context(pool), spawn] fn spawned(pool: &Arc<Client>, id: u64) -> User;

    // Cases: value_not_send value_without_clone
    #[batch = async |ids| Vec::<Arc<Client>>::new(), positional] fn shared(id: u64) -> Arc<Client>;

    // Cases: on_missing_takes_the_key on_missing_without_default on_missing_without_result
    // Cases: option_on_missing_unknown
    #[batch = "load_many", on_missing = fallback] fn or_body(id: u64) -> User;
    #[batch = "load_many", on_missing = default] fn or_default(id: u64) -> User;
    #[batch = "load_many", on_missing = || MyError::Missing] fn or_error(id: u64) -> Result<User, MyError>;

    // Cases: on_timeout_not_a_closure
    #[batch = "load_many", on_timeout = || MyError::Busy] fn or_busy(id: u64) -> Result<User, MyError>;

    // Cases: on_error_cannot_share_the_error split_if_without_on_error
    #[batch = "boxed", on_error = |error| error.to_string().into()]
    fn boxed_error(id: u64) -> Result<User, BoxError>;
    #[batch = "try_many", split_if = |error| error.is_empty(), on_error = |error| error.clone()]
    fn split(id: u64) -> Result<User, String>;
}

async fn each_result(ids: &[u64]) -> Vec<Result<User, BoxError>> {
    todo!()
}
async fn keyed_results(ids: &[u64]) -> Vec<(u64, Result<User, BoxError>)> {
    todo!()
}
async fn boxed(ids: &[u64]) -> Result<HashMap<u64, User>, BoxError> {
    todo!()
}
async fn from_hash_set(ids: HashSet<u64>) -> HashMap<u64, User> {
    todo!()
}
async fn from_tree_set(ids: BTreeSet<u64>) -> Vec<User> {
    todo!()
}
async fn from_vec(ids: Vec<u64>) -> Vec<User> {
    todo!()
}
async fn from_references(ids: &[&u64]) -> Vec<User> {
    todo!()
}
async fn from_vec_of_references(ids: Vec<&u64>) -> Vec<User> {
    todo!()
}
async fn from_texts(ids: &[&str]) -> Vec<User> {
    todo!()
}
async fn of_tenant(tenant: Id, ids: &[u64]) -> HashMap<u64, User> {
    todo!()
}
async fn with<C>(context: C, ids: &[u64]) -> HashMap<u64, User> {
    todo!()
}

fn convert(ids: Vec<u32>) -> Vec<u64> {
    todo!()
}

trait Connection: Sync {
    fn is_transaction(&self) -> bool;
}

impl Connection for Pool {
    fn is_transaction(&self) -> bool {
        false
    }
}

// Cases: scope_missing_on_clone spawn_self_without_clone
impl Pool {
    #[request_collapser(batch = async |ids| load_many(&ids).await, scope = global, spawn)]
    async fn any(&self, id: u64) -> User {
        todo!()
    }

    #[request_collapser(batch = async |ids| load_many(&ids).await, scope = self.scope)]
    async fn equal(&self, id: u64) -> User {
        todo!()
    }

    #[request_collapser(batch = async |ids| load_many(&ids).await, scope = instance)]
    async fn apart(&self, id: u64) -> User {
        todo!()
    }
}

// Cases: mutable_self spawn_self_not_send
impl Client {
    #[request_collapser(batch = "load_many")]
    async fn by_reference(&self, id: u64) -> User {
        todo!()
    }

    #[request_collapser(batch = "load_many", spawn)]
    async fn spawned(self: &Arc<Self>, id: u64) -> User {
        todo!()
    }

    async fn load_many(&self, ids: &[u64]) -> HashMap<u64, User> {
        todo!()
    }
}

// Cases: function_without_body
#[async_trait]
trait Users {
    async fn load(self: Arc<Self>, id: u64) -> User;
}

#[async_trait]
impl Users for Client {
    #[request_collapser(batch = "load_many", spawn)]
    async fn load(self: Arc<Self>, id: u64) -> User {
        todo!()
    }
}

fn as_dyn(client: Arc<Client>) -> Arc<dyn Users> {
    client
}

// Cases: context_parameter_without_clone
#[request_collapser(batch = "with", context(db: _), scope = global)]
async fn cloned_parameter<E: Clone>(db: E, id: u64) -> User {
    todo!()
}

// Cases: key_parameter_without_bounds compared_parameter_without_bounds
#[request_collapser(batch = "of_any_type", positional, key = id)]
async fn bounded_parameters<T, K>(tenant: &T, id: K) -> T
where
    T: std::hash::Hash + Eq + Clone + Send + Sync + 'static,
    K: std::hash::Hash + Eq + Clone + Send + Sync + 'static,
{
    todo!()
}

async fn of_any_type<T, K>(tenant: &T, ids: &[K]) -> Vec<T> {
    todo!()
}

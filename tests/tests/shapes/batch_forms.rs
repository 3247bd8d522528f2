//! What the function may return, and what its batch may take and return.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasherDefault, DefaultHasher};

use collapse_runtime::request_collapser;

use crate::support::*;

/// A test in which 1, the absent id and 1 again are asked for.
macro_rules! return_forms {
    ($($name:ident: $output:ty = |$found:ident| $wrap:expr, $queries:expr;)*) => {$(
        #[tokio::test(start_paused = true)]
async fn $name() {
            fn wrap($found: Option<Row>) -> $output {
                $wrap
            }

            #[request_collapser(batch = |ids| db.map(&ids), context(db))]
            async fn one(db: &Db, id: u64) -> $output {
                wrap(db.one(id).await)
            }

            let db = leak(Db::new());
            let answers = spawn_each([1, ABSENT, 1], |id| one(db, id)).await;
            assert_eq!(answers, [Some(row(1)), None, Some(row(1))].map(wrap));
            assert_eq!(db.queries(), $queries);
        }
    )*};
}

const BATCH_ONLY: [&str; 1] = ["many [1, 404]"];
const THEN_BODY: [&str; 2] = ["many [1, 404]", "one 404"];
type Lookup = Res<Option<Row>>;

return_forms! {
    an_absent_value_comes_from_the_body: Row = |found| found.unwrap_or(row(0)), THEN_BODY;
    an_absent_option_is_none: Option<Row> = |found| found, BATCH_ONLY;
    an_absent_result_comes_from_the_body: Res<Row> = |found| found.ok_or(Error("no".into())), THEN_BODY;
    an_absent_result_of_option_is_none: Result<Option<Row>, Error> = |found| Ok(found), BATCH_ONLY;
    an_alias_is_seen_through: Lookup = |found| Ok(found), BATCH_ONLY;
}

/// A test in which the batch must be sent "b" and "a", in the order `$sent`.
macro_rules! keys_forms {
    ($($name:ident: $keys:ty, $sent:literal;)*) => {$(
        #[tokio::test(start_paused = true)]
async fn $name() {
            #[request_collapser(batch = "many", context(db))]
            async fn one(db: &Db, name: &str) -> String {
                db.log("one", name).await;
                String::new()
            }

            async fn many(db: &Db, names: $keys) -> HashMap<String, String> {
                let in_order: Vec<_> = names.iter().map(|name| name.to_string()).collect();
                let sorted = BTreeSet::from_iter(&in_order);
                match $sent {
                    "any" => db.log("many", Vec::from_iter(sorted.into_iter().rev())).await,
                    _ => db.log("many", &in_order).await,
                }
                in_order.iter().map(|name| (name.clone(), name.to_uppercase())).collect()
            }

            let db = leak(Db::new());
            assert_eq!(spawn_each(["b", "a", "b"], |name| one(db, name)).await, ["B", "A", "B"]);
            assert_eq!(db.queries(), [r#"many ["b", "a"]"#]);
        }
    )*};
}

keys_forms! {
    keys_as_a_slice: &[String], "arrival";
    keys_as_a_vec: Vec<String>, "arrival";
    keys_as_a_hash_set: HashSet<String>, "any";
    keys_as_a_btree_set: BTreeSet<String>, "any";
    keys_as_a_slice_of_references: &[&String], "arrival";
    keys_as_a_vec_of_references: Vec<&String>, "arrival";
    keys_as_a_slice_of_str: &[&str], "arrival";
}

/// A test of a batch that answers 1, and has nothing for 2.
macro_rules! map_forms {
    ($($name:ident: $map:ty = $value:expr;)*) => {$(
        #[tokio::test(start_paused = true)]
async fn $name() {
            #[request_collapser(batch = "many", context(db))]
            async fn one(db: &Db, id: u64) -> Res<Option<Row>> {
                Ok(db.one(id).await)
            }

            async fn many(db: &Db, ids: &[u64]) -> $map {
                db.log("many", ids).await;
                $value
            }

            let db = leak(Db::new());
            assert_eq!(spawn_each([1, 2], |id| one(db, id)).await, [Ok(Some(row(1))), Ok(None)]);
            assert_eq!(db.queries(), ["many [1, 2]"]);
        }
    )*};
}

fn pairs<M: FromIterator<(u64, Row)>>() -> M {
    M::from_iter([(1, row(1))])
}

struct Opaque;

map_forms! {
    a_hash_map: HashMap<u64, Row> = pairs();
    a_hash_map_with_its_own_hasher: HashMap<u64, Row, BuildHasherDefault<DefaultHasher>> = pairs();
    a_btree_map: BTreeMap<u64, Row> = pairs();
    a_vec_of_pairs: Vec<(u64, Row)> = pairs();
    a_map_in_a_result: Res<HashMap<u64, Row>> = Ok(pairs());
    an_error_that_implements_nothing: Result<Vec<(u64, Row)>, Opaque> = Ok(pairs());
    an_error_that_is_not_send: Result<Vec<(u64, Row)>, Box<dyn std::error::Error>> = Ok(pairs());
    a_map_of_options: HashMap<u64, Option<Row>> = [(1, Some(row(1))), (2, None)].into();
}

#[tokio::test(start_paused = true)]
async fn a_map_may_borrow_the_keys_that_it_was_lent() {
    #[request_collapser(batch = "many")]
    async fn one(name: &str) -> usize {
        unreachable!("{name} is in the batch")
    }

    async fn many<'a>(names: &'a [&'a str]) -> HashMap<&'a str, usize> {
        names
            .iter()
            .map(|name| (*name, name.len() * names.len()))
            .collect()
    }

    assert_eq!(spawn_each(["a", "bcd"], one).await, [2, 6]);
}

#[tokio::test(start_paused = true)]
async fn borrowed_and_optional_keys_are_stored_owned() {
    type Key = (Vec<u8>, Option<String>);

    #[request_collapser(batch = "many", positional)]
    async fn one(digest: &[u8], locale: Option<&str>) -> (Key, usize) {
        unreachable!("{digest:?} {locale:?} is in the batch")
    }

    async fn many(keys: &[Key]) -> Vec<(Key, usize)> {
        keys.iter().map(|key| (key.clone(), keys.len())).collect()
    }

    let answers = spawn_each([Some("en"), None], |locale| one(&[7], locale)).await;
    assert_eq!(
        answers,
        [((vec![7], Some("en".into())), 2), ((vec![7], None), 2)]
    );
}

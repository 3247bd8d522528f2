//! Parameters behave as they do without the attribute.

use std::borrow::Cow;
use std::cell::RefCell;

use async_trait::async_trait;
use collapse_runtime::request_collapser;
use futures::FutureExt;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_parameter_that_a_cfg_removes_is_left_out() {
    #[request_collapser(batch = "many", key = (id, version), context(db, cache))]
    async fn one(
        db: &Db,
        #[cfg(any())] cache: &Cache,
        #[cfg(any())] tenant: Tenant,
        #[cfg(test)] offset: u64,
        id: u64,
        #[cfg(test)]
        #[cfg(any())]
        version: u8,
    ) -> Option<Row> {
        db.one(id + offset).await
    }

    async fn many(db: &Db, offset: u64, ids: &[u64]) -> Vec<(u64, Row)> {
        assert_eq!(offset, 0);
        db.map(ids).await.into_iter().collect()
    }

    let db = leak(Db::new());
    assert_batches(db, |id| one(db, 0, id)).await;
}

#[tokio::test(start_paused = true)]
async fn a_parameter_declared_under_two_cfgs_is_one_key() {
    #[async_trait]
    trait Store {
        async fn get(&self, id: u64) -> Option<Row>;
    }

    #[async_trait]
    impl Store for Db {
        #[request_collapser(batch = "map")]
        async fn get(&self, #[cfg(not(test))] id: u32, #[cfg(test)] id: u64) -> Option<Row> {
            self.one(id).await
        }
    }

    let db = leak(Db::new());
    assert_batches(db, |id| db.get(id)).await;
}

thread_local!(static DROPPED: RefCell<Vec<char>> = const { RefCell::new(Vec::new()) });

#[derive(Clone, PartialEq, Eq, Hash)]
struct Guard(char);

impl Drop for Guard {
    fn drop(&mut self) {
        DROPPED.with_borrow_mut(|dropped| dropped.push(self.0));
    }
}

/// Forgets the copies that the batch dropped, and yields so that the body can be cancelled.
async fn enter_body(_: &[&Guard]) {
    DROPPED.take();
    let _local = Guard('l');
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
}

/// The order of the drops when the body ends, and when it is cancelled.
async fn drops<Fut: Future<Output = u64>>(call: impl Fn() -> Fut) -> [String; 2] {
    call().await;
    let ended = String::from_iter(DROPPED.take());
    let cancelled = tokio::time::timeout(std::time::Duration::from_secs(1), call());
    assert!(cancelled.await.is_err());
    [ended, String::from_iter(DROPPED.take())]
}

/// Defines each method twice: as written, and with the attribute and a batch that finds nothing.
macro_rules! twice {
    ($plain:ident, $collapsed:ident, [$($start:tt)*] $($rest:tt)*) => {
        impl Guard {
            $($start)* $plain $($rest)*

            #[request_collapser(batch = async |_| Vec::<u64>::new(), positional, scope = global)]
            $($start)* $collapsed $($rest)*
        }
    };
}

twice!(plain, collapsed, [async fn] (
    self, a: Guard, _b: Guard, (c, _): (Guard, Guard), _: Guard, f: Guard
) -> u64 {
    enter_body(&[&a, &self, &c, &f]).await;
    0
});

#[tokio::test(start_paused = true)]
async fn arguments_are_dropped_in_the_order_of_an_async_fn() {
    let pair = || (Guard('c'), Guard('d'));
    let [s, a, b, e, f] = ['s', 'a', 'b', 'e', 'f'].map(|name| move || Guard(name));
    let plain = drops(|| s().plain(a(), b(), pair(), e(), f())).await;
    assert_eq!(plain, ["lfecdbas"; 2]);
    let collapsed = drops(|| s().collapsed(a(), b(), pair(), e(), f())).await;
    assert_eq!(collapsed, plain);
}

twice!(plain_block, collapsed_block, [#[expect(clippy::manual_async_fn)] fn] (
    a: Guard, b: Guard, _c: Guard, d: Guard
) -> impl Future<Output = u64> {
    async move { enter_body(&[&b, &a, &d]).map(|()| 0).await }
});

#[tokio::test(start_paused = true)]
async fn arguments_are_dropped_in_the_order_of_a_written_async_block() {
    let [a, b, c, d] = ['a', 'b', 'c', 'd'].map(|name| move || Guard(name));
    let plain = drops(|| Guard::plain_block(a(), b(), c(), d())).await;
    assert_eq!(plain, ["lbad"; 2]);
    let collapsed = drops(|| Guard::collapsed_block(a(), b(), c(), d())).await;
    assert_eq!(collapsed, plain);
}

type Name<'a> = &'a str;

#[tokio::test(start_paused = true)]
async fn a_key_that_holds_a_borrow_is_stored_owned() {
    macro_rules! assert_stored_as {
        ($ty:ty => $stored:ty, $first:expr, $second:expr, $expected:literal) => {{
            #[request_collapser(batch = "many", context(db), positional)]
            async fn one(db: &Db, key: $ty) -> String {
                db.log("one", key).await;
                String::new()
            }

            async fn many(db: &Db, keys: &[$stored]) -> Vec<String> {
                db.log("many", keys).await;
                keys.iter().map(|key| format!("{key:?}")).collect()
            }

            let db = Db::new();
            let (first, second) = ($first, $second);
            let expected = (format!("{first:?}"), format!("{second:?}"));
            assert_eq!(tokio::join!(one(&db, first), one(&db, second)), expected);
            assert_eq!(db.queries(), [$expected]);
        }};
    }

    let local = String::from("a");
    let (a, pair) = (local.as_str(), [local.as_str(), "b"]);
    assert_stored_as!(Name<'_> => &str, a, "b", r#"many ["a", "b"]"#);
    assert_stored_as!(&Name<'_> => String, &a, &"b", r#"many ["a", "b"]"#);
    assert_stored_as!(Cow<'_, str> => String, Cow::from(a), Cow::from(local.clone()), r#"many ["a"]"#);
    assert_stored_as!(Option<Name<'_>> => Option<String>, Some(a), None, r#"many [Some("a"), None]"#);
    assert_stored_as!(&[&str] => Vec<String>, &pair[..], &pair[1..], r#"many [["a", "b"], ["b"]]"#);
    assert_stored_as!(Vec<&str> => Vec<String>, vec![a], vec![], r#"many [["a"], []]"#);
    assert_stored_as!(Option<&[&str]> => Option<Vec<String>>, Some(&pair[1..]), None, r#"many [Some(["b"]), None]"#);
    // One that borrows for ever needs no copy.
    assert_stored_as!(&[&'static str] => Vec<&'static str>, &["a"], &["b"], r#"many [["a"], ["b"]]"#);
}

#[tokio::test(start_paused = true)]
async fn an_alias_of_a_static_reference_is_stored_as_it_is() {
    type Tag = &'static str;

    macro_rules! assert_works {
        ($keys:ty => $row:ty, $to_row:expr $(, $($option:tt)*)?) => {{
            #[request_collapser(batch = "many", context(db) $(, $($option)*)?)]
            async fn one(db: &Db, tag: Tag) -> usize {
                db.log("one", tag).await;
                0
            }

            async fn many<'k>(db: &Db, tags: $keys) -> Vec<$row> {
                db.log("many", &tags).await;
                IntoIterator::into_iter(tags).map($to_row).collect()
            }

            let db = Db::new();
            assert_eq!(tokio::join!(one(&db, "a"), one(&db, "bb")), (1, 2));
            assert_eq!(db.queries(), [r#"many ["a", "bb"]"#]);
        }};
    }

    assert_works!(&'k [&str] => usize, |tag| tag.len(), positional);
    assert_works!(Vec<&'k str> => (&'k str, usize), |tag| (tag, tag.len()));
    assert_works!(&'k [Tag] => (&'k Tag, usize), |tag| (tag, tag.len()));
    assert_works!(&'k [Tag] => (Tag, usize), |tag| (*tag, tag.len()), match_by = |tag| tag.trim());
}

#[tokio::test(start_paused = true)]
async fn a_compared_argument_may_hold_a_borrow() {
    #[request_collapser(batch = "many", key = id, context(db), positional)]
    async fn one(db: &Db, table: Name<'_>, columns: &[&str], id: u64) -> u64 {
        db.log("one", (table, columns)).await;
        id
    }

    async fn many(db: &Db, table: &str, columns: &[&str], ids: &[u64]) -> Vec<u64> {
        db.log("many", (table, columns, ids)).await;
        ids.to_vec()
    }

    let (db, table) = (Db::new(), String::from("t"));
    let answers = tokio::join!(
        one(&db, &table, &["a"], 1),
        one(&db, "t", &["a"], 2),
        one(&db, "t", &["b"], 3),
        one(&db, "u", &["a"], 4),
    );
    assert_eq!(answers, (1, 2, 3, 4));
    let expected = [
        r#"many ("t", ["a"], [1, 2])"#,
        r#"many ("t", ["b"], [3])"#,
        r#"many ("u", ["a"], [4])"#,
    ];
    assert_eq!(db.queries(), expected);
}

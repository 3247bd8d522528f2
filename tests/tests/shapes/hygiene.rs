//! Generated code neither disturbs the user's code nor trips a lint. This file is also compiled
//! in edition 2021, against a renamed dependency, so it stands alone.
//!
//! `forbid` goes on single functions, because tokio's macros would not survive it.

#![deny(
    rust_2018_idioms,
    unreachable_pub,
    unused_qualifications,
    unused_results
)]
#![deny(warnings, clippy::all, clippy::pedantic, clippy::allow_attributes)]
#![deny(clippy::unwrap_used)]

use std::collections::HashMap;
use std::future::ready;
use std::num::ParseIntError;

use super::runtime::{self, request_collapser};

/// Answers each even key with the size of its batch. Odd keys fall back to the body.
async fn evens(keys: &[u64]) -> HashMap<u64, u64> {
    let even = keys.iter().filter(|key| *key % 2 == 0);
    ready(even.map(|key| (*key, keys.len() as u64)).collect()).await
}

#[tokio::test(start_paused = true)]
async fn early_return_question_mark_and_mut_work_in_the_body() {
    #[request_collapser(batch = "evens", crate = runtime)]
    #[forbid(unused_variables, unused_mut, unused_braces, unreachable_code)]
    async fn one(mut id: u64) -> Result<u64, ParseIntError> {
        id += 10;
        if id == 11 {
            return Ok(id);
        }
        Ok("x".parse::<u64>()? + id)
    }

    let (early, batched, failed) = tokio::join!(one(1), one(2), one(3));
    assert_eq!((early, batched), (Ok(11), Ok(3)));
    assert!(failed.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_return_in_an_options_closure_leaves_only_that_closure() {
    #[request_collapser(
        batch = |ids| {
            if ids.contains(&0) {
                return ready(Err("zero"));
            }
            ready(Ok(vec!["1".to_owned(), "x".to_owned(), "20".to_owned()]))
        },
        row_key = |row| Some(row.parse::<u64>().ok()? % 9),
        on_error = |error| -> Box<dyn std::fmt::Debug> {
            if id == 0 {
                return Box::new(*error);
            }
            Box::new(id)
        },
        on_missing = || -> Box<dyn std::fmt::Debug> {
            if id == 3 {
                return Box::new("three");
            }
            Box::new(())
        },
        crate = runtime
    )]
    async fn one(id: u64) -> Result<String, Box<dyn std::fmt::Debug>> {
        Ok(format!("body {id}"))
    }

    let answered = format!("{:?}", tokio::join!(one(1), one(2), one(3)));
    assert_eq!(answered, r#"(Ok("1"), Ok("20"), Err("three"))"#);
    let rejected = format!("{:?}", tokio::join!(one(0), one(5)));
    assert_eq!(rejected, r#"(Err("zero"), Err(5))"#);
}

#[tokio::test(start_paused = true)]
async fn the_last_expression_may_hold_a_guard_on_an_argument() {
    use std::sync::{Arc, Mutex};

    #[request_collapser(batch = |ids| evens(&ids), context(offset), crate = runtime)]
    async fn one(offset: Arc<Mutex<u64>>, id: u64) -> u64 {
        id + *offset.lock().expect("not poisoned")
    }

    assert_eq!(one(Arc::new(Mutex::new(10)), 1).await, 11);
}

#[tokio::test(start_paused = true)]
async fn the_body_coerces_to_the_return_type() {
    #[request_collapser(batch = async |_| HashMap::<u64, &[u8]>::new(), crate = runtime)]
    #[forbid(unused_variables, unused_mut, unused_braces, unreachable_code)]
    async fn one(id: u64) -> Result<&'static [u8], Box<dyn std::error::Error>> {
        match id {
            0 => Err(Box::new(std::fmt::Error)),
            1 => Ok(&[1]),
            _ => Ok(&[1, 2]),
        }
    }

    assert!(one(0).await.is_err());
    assert_eq!(one(2).await.ok(), Some(&[1, 2][..]));
}

#[tokio::test(start_paused = true)]
async fn one_line_diverging_and_attributed_bodies_compile() {
    #[rustfmt::skip]
    #[request_collapser(batch = "evens", crate = runtime)]
    #[forbid(unused_variables, unused_mut, unused_braces, unreachable_code)]
    async fn short(id: u64) -> u64 { id }

    #[request_collapser(batch = "evens", crate = runtime)]
    #[forbid(unused_variables, unused_mut, unused_braces, unreachable_code)]
    async fn diverging(_: u64) -> u64 {
        unreachable!()
    }

    #[request_collapser(batch = "evens", crate = runtime)]
    async fn attributed(id: u64) -> u64 {
        #![expect(clippy::identity_op)]
        id * 1
    }

    assert_eq!(
        tokio::join!(short(7), diverging(2), attributed(9)),
        (7, 1, 9)
    );
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Tenant {
    number: u64,
    name: String,
}

#[tokio::test(start_paused = true)]
async fn parameters_may_be_patterns() {
    #[request_collapser(
        batch = async |ids| evens(&ids).await.into_iter().map(|(id, size)| (id, size + base)).collect::<Vec<_>>(),
        key = id,
        partition_by = name.len(),
        crate = runtime
    )]
    #[forbid(unused_variables, unused_mut, unused_braces, unreachable_code)]
    async fn one(
        Tenant {
            number: base,
            ref name,
        }: Tenant,
        (mut a, _): (u64, u8),
        &id: &u64,
    ) -> u64 {
        a += base + id;
        a + name.len() as u64
    }

    let tenant = || Tenant {
        number: 100,
        name: "ab".to_owned(),
    };
    let answers = tokio::join!(one(tenant(), (10, 0), &1), one(tenant(), (10, 0), &2));
    assert_eq!(answers, (113, 102));
}

#[tokio::test(start_paused = true)]
async fn unused_names_may_start_with_an_underscore() {
    #[request_collapser(batch = async |_ids| vec![7], row_key = |_row| 1, crate = runtime)]
    async fn keyed(_id: u64) -> u64 {
        0
    }

    #[request_collapser(batch = "failing", on_error = |_error: &u8| "down", crate = runtime)]
    async fn rejected(_id: u64) -> Result<u64, &'static str> {
        Ok(0)
    }

    async fn failing(_: &[u64]) -> Result<HashMap<u64, u64>, u8> {
        ready(Err(1)).await
    }

    assert_eq!(
        tokio::join!(keyed(1), keyed(2), rejected(1)),
        (7, 0, Err("down"))
    );
}

#[tokio::test(start_paused = true)]
async fn parameters_may_have_the_names_that_generated_code_uses() {
    type Names = (u8, u8, u8, u8, u8, u8);

    #[request_collapser(batch = "many", key = key, crate = runtime)]
    #[forbid(unused_variables, unused_mut, unused_braces, unreachable_code)]
    async fn one(key: u64, result: u8, keys: u8, run: u8, shape: u8, call: u8, output: u8) -> u64 {
        key + u64::from(result + keys + run + shape + call + output)
    }

    async fn many(
        keys: &[u64],
        v1: u8,
        v2: u8,
        v3: u8,
        v4: u8,
        v5: u8,
        v6: u8,
    ) -> HashMap<u64, u64> {
        let names: Names = (v1, v2, v3, v4, v5, v6);
        assert_eq!(names, (1, 2, 3, 4, 5, 6));
        evens(keys).await
    }

    assert_eq!(
        tokio::join!(one(1, 1, 2, 3, 4, 5, 6), one(2, 1, 2, 3, 4, 5, 6)),
        (22, 2)
    );
}

mod shadowed {
    use super::{evens, request_collapser, runtime};

    type Result<T> = std::result::Result<T, ()>;
    pub(super) struct Option;
    pub(super) struct Some;
    pub(super) struct Ok;
    pub(super) struct Default;

    /// Documented, and as visible as it was written.
    #[request_collapser(batch = "evens", crate = "runtime", max_wait_ms = 100, on_missing = default)]
    #[must_use = "kept"]
    pub(super) async fn one(id: u64) -> Result<u64> {
        let _ = (Option, Some, Ok, Default);
        Result::Ok(id)
    }
}

#[tokio::test(start_paused = true)]
async fn prelude_names_may_be_shadowed() {
    assert_eq!(
        tokio::join!(shadowed::one(1), shadowed::one(2)),
        (Ok(0), Ok(2))
    );
}

#[tokio::test(start_paused = true)]
async fn attributes_are_kept() {
    #[request_collapser(batch = "evens", crate = runtime)]
    #[deprecated]
    async fn old(id: u64) -> u64 {
        id
    }

    #[expect(deprecated)]
    let call = old(2);
    assert_eq!(call.await, 1);
}

#[tokio::test(start_paused = true)]
async fn macro_rules_may_supply_any_part() {
    struct Store(u64);

    macro_rules! method {
        ($name:ident($this:ident, $id:ident: $key:ty) -> $output:ty $body:block, $batch:expr, $size:expr) => {
            impl Store {
                #[request_collapser(batch = $batch, key = $id, max_batch_size = $size, crate = runtime)]
                #[forbid(unused_variables, unused_mut, unused_braces, unreachable_code)]
                async fn $name(&$this, $id: $key) -> $output $body
            }
        };
    }

    macro_rules! whole {
        ($name:ident, $tenant:ident) => {
            impl Store {
                #[request_collapser(batch = |ids| self.many(&ids), key = id, scope = self.0, crate = runtime)]
                #[forbid(unused_variables, unused_mut, unused_braces, unreachable_code)]
                async fn $name(&self, id: u64, $tenant: u64) -> u64 {
                    self.0 + id + $tenant
                }
            }
        };
    }

    method!(parts(self, id: &u64) -> u64 { self.0 + id }, "many", 1 + 1);
    whole!(whole, tenant);

    impl Store {
        async fn many(&self, ids: &[u64]) -> HashMap<u64, u64> {
            assert_eq!(self.0, 10);
            evens(ids).await
        }
    }

    let store = Store(10);
    assert_eq!(
        tokio::join!(store.parts(&1), store.parts(&2), store.parts(&4)),
        (11, 2, 1)
    );
    assert_eq!(
        tokio::join!(store.whole(1, 100), store.whole(2, 100)),
        (111, 2)
    );
}

#[tokio::test(start_paused = true)]
async fn every_option_is_silent_under_the_lints() {
    #[derive(Clone)]
    struct Store(String);

    #[async_trait::async_trait]
    trait Groups {
        async fn group(&self, id: u64, locale: Option<&str>) -> Result<Vec<u64>, String>;
    }

    #[async_trait::async_trait]
    impl Groups for Store {
        #[request_collapser(
            batch = |ids| self.rows(ids),
            key = id,
            scope = self.0,
            group_by = |row| row / 10,
            on_error = |error| error.clone(),
            crate = runtime
        )]
        async fn group(&self, id: u64, _locale: Option<&str>) -> Result<Vec<u64>, String> {
            Ok(vec![id])
        }
    }

    impl Store {
        #[request_collapser(batch = "rows", row_key = |row| row / 10, scope = instance, crate = runtime)]
        #[forbid(unused_variables, unused_mut, unused_braces, unreachable_code)]
        async fn keyed(&self, id: u64) -> u64 {
            id
        }

        #[request_collapser(batch = "rows", positional, scope = global, request_cache, name = "hygiene", crate = runtime)]
        async fn positional(&self, id: u64) -> u64 {
            id
        }

        async fn rows(&self, ids: Vec<u64>) -> Result<Vec<u64>, String> {
            ready(Ok(ids
                .into_iter()
                .map(|id| id * 10 + self.0.len() as u64)
                .collect()))
            .await
        }
    }

    let store = Store("abc".to_owned());
    let answers = tokio::join!(store.group(1, None), store.keyed(2), store.positional(3));
    assert_eq!(answers, (Ok(vec![13]), 23, 33));
}

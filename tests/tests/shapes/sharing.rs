//! Who shares a batch.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use collapse_runtime::request_collapser;
use tokio::time::timeout;

use crate::support::*;

/// Who answered, and how many keys were in that batch.
type Answer = (u64, usize);

fn answer_all(who: u64, ids: &[u64]) -> HashMap<u64, Answer> {
    ids.iter().map(|id| (*id, (who, ids.len()))).collect()
}

const BODY: Answer = (0, 0);

struct Shard {
    number: u64,
    region: String,
}

impl Shard {
    fn new(number: u64, region: &str) -> Self {
        let region = region.to_owned();
        Self { number, region }
    }

    #[request_collapser(batch = "many")]
    async fn by_instance(&self, _id: u64) -> Answer {
        BODY
    }

    #[request_collapser(batch = "many", scope = global)]
    async fn by_any(&self, _id: u64) -> Answer {
        BODY
    }

    #[request_collapser(batch = "many", scope = self.region)]
    async fn by_region(&self, _id: u64) -> Answer {
        BODY
    }

    async fn many(&self, ids: &[u64]) -> HashMap<u64, Answer> {
        answer_all(self.number, ids)
    }
}

fn shards() -> [(&'static Shard, u64); 4] {
    let [a, b, c] =
        [(1, "eu"), (2, "eu"), (3, "us")].map(|(n, region)| leak(Shard::new(n, region)));
    [(a, 1), (b, 1), (c, 1), (a, 2)]
}

#[tokio::test(start_paused = true)]
async fn each_instance_answers_its_own_callers() {
    let answers = spawn_each(shards(), |(shard, id)| shard.by_instance(id)).await;
    assert_eq!(answers, [(1, 2), (2, 1), (3, 1), (1, 2)]);
}

#[tokio::test(start_paused = true)]
async fn under_a_global_scope_any_instance_answers() {
    let answers = spawn_each(shards(), |(shard, id)| shard.by_any(id)).await;
    assert_eq!(answers, [(answers[0].0, 2); 4]);
}

#[tokio::test(start_paused = true)]
async fn instances_with_an_equal_scope_share() {
    let answers = spawn_each(shards(), |(shard, id)| shard.by_region(id)).await;
    let eu = (answers[0].0, 2);
    assert_ne!(eu.0, 3);
    assert_eq!(answers, [eu, eu, (3, 1), eu]);
}

#[tokio::test(start_paused = true)]
async fn two_functions_do_not_share() {
    let shard = Shard::new(1, "eu");
    assert_eq!(
        tokio::join!(shard.by_any(1), shard.by_region(2)),
        ((1, 1), (1, 1))
    );
}

#[tokio::test(start_paused = true)]
async fn an_instance_at_a_reused_address_gets_nothing_of_the_last() {
    struct Slow(u64);

    impl Slow {
        #[request_collapser(batch = "many", share_in_flight)]
        async fn one(&self, _id: u64) -> Answer {
            BODY
        }

        async fn many(&self, ids: &[u64]) -> HashMap<u64, Answer> {
            let answers = answer_all(self.0, ids);
            tokio::time::sleep(Duration::from_millis(10)).await;
            answers
        }
    }

    let mut place = Box::new(Slow(1));
    // Dropped while its batch is running.
    assert!(
        timeout(Duration::from_millis(5), place.one(7))
            .await
            .is_err()
    );
    *place = Slow(2);
    assert_eq!(place.one(7).await, (2, 1));
    *place = Slow(3);
    assert_eq!(place.one(7).await, (3, 1));
}

trait Source: Send + Sync {
    fn number(&self) -> u64;
}

struct Unit<const N: u64>;

impl<const N: u64> Source for Unit<N> {
    fn number(&self) -> u64 {
        N
    }
}

#[request_collapser(batch = async |ids| answer_all(source.number(), &ids), context(source))]
#[expect(unused_variables)]
async fn from_dyn(source: &dyn Source, _id: u64) -> Answer {
    BODY
}

#[tokio::test(start_paused = true)]
async fn dyn_over_two_zero_sized_types_keeps_them_apart() {
    let (one, two): (&dyn Source, &dyn Source) = (&Unit::<1>, &Unit::<2>);
    let answers = spawn_each([(one, 1), (two, 1), (one, 2)], |(source, id)| {
        from_dyn(source, id)
    });
    assert_eq!(answers.await, [(1, 2), (2, 1), (1, 2)]);
}

#[tokio::test(start_paused = true)]
async fn a_struct_and_its_first_field_are_different_objects() {
    struct Inner(u64);
    #[repr(transparent)]
    struct Outer(Inner);

    impl Source for Inner {
        fn number(&self) -> u64 {
            self.0
        }
    }

    impl Source for Outer {
        fn number(&self) -> u64 {
            self.0.0 + 1
        }
    }

    let outer = Outer(Inner(1));
    assert_eq!(
        tokio::join!(from_dyn(&outer.0, 7), from_dyn(&outer, 7)),
        ((1, 1), (2, 1))
    );
}

#[tokio::test(start_paused = true)]
async fn zero_sized_values_of_one_type_are_all_the_same() {
    #[request_collapser(batch = async |ids| answer_all(source.number(), &ids), context(source))]
    #[expect(unused_variables)]
    async fn one(source: &Unit<5>, _id: u64) -> Answer {
        BODY
    }

    let holders = [(Unit, 1_u8), (Unit, 2)];
    assert_eq!(
        tokio::join!(one(&holders[0].0, 1), one(&holders[1].0, 2)),
        ((5, 2), (5, 2))
    );
}

#[tokio::test(start_paused = true)]
async fn slices_that_start_together_differ_by_length() {
    #[request_collapser(batch = async |ids| answer_all(hosts.iter().sum(), &ids), context(hosts))]
    #[expect(unused_variables)]
    async fn one(hosts: &[u64], _id: u64) -> Answer {
        BODY
    }

    let hosts = [1, 2];
    assert_eq!(
        tokio::join!(one(&hosts[..1], 7), one(&hosts, 7)),
        ((1, 1), (3, 1))
    );
}

impl Source for Shard {
    fn number(&self) -> u64 {
        self.number
    }
}

#[tokio::test(start_paused = true)]
async fn an_arc_is_compared_by_what_it_points_to() {
    #[request_collapser(batch = "many", context(source))]
    #[expect(unused_variables)]
    async fn one(source: Arc<dyn Source>, _id: u64) -> Answer {
        BODY
    }

    async fn many(source: Arc<dyn Source>, ids: &[u64]) -> HashMap<u64, Answer> {
        answer_all(source.number(), ids)
    }

    let [a, b] = [1, 2].map(|number| Arc::new(Shard::new(number, "eu")) as Arc<dyn Source>);
    let answers = spawn_each([(a.clone(), 1), (b, 1), (a, 2)], |(source, id)| {
        one(source, id)
    });
    assert_eq!(answers.await, [(1, 2), (2, 1), (1, 2)]);
}

#[tokio::test(start_paused = true)]
async fn generic_arguments_keep_calls_apart() {
    #[request_collapser(batch = "many::<N>")]
    async fn one<const N: u64>(_id: u64) -> Answer {
        BODY
    }

    async fn many<const N: u64>(ids: &[u64]) -> HashMap<u64, Answer> {
        answer_all(N, ids)
    }

    assert_eq!(
        tokio::join!(one::<1>(7), one::<2>(7), one::<1>(8)),
        ((1, 2), (2, 1), (1, 2))
    );
}

#[tokio::test(start_paused = true)]
async fn self_types_keep_calls_apart_even_under_a_global_scope() {
    struct Table<T>(PhantomData<T>);

    impl<T> Table<T> {
        #[request_collapser(batch = async |ids| answer_all(size_of::<T>() as u64, &ids), scope = global)]
        async fn one(&self, _id: u64) -> Answer {
            BODY
        }
    }

    let (small, large) = (Table::<u8>(PhantomData), Table::<u32>(PhantomData));
    assert_eq!(
        tokio::join!(small.one(7), large.one(7), small.one(8)),
        ((1, 2), (4, 1), (1, 2))
    );
}

#[tokio::test(start_paused = true)]
async fn every_other_argument_must_be_equal() {
    #[request_collapser(batch = "many", key = _id)]
    async fn one(_tenant: &str, _id: u64, _locale: Option<&str>) -> Answer {
        BODY
    }

    async fn many(tenant: &str, ids: &[u64], locale: Option<&str>) -> HashMap<u64, Answer> {
        answer_all((tenant.len() * 10 + locale.map_or(0, str::len)) as u64, ids)
    }

    let calls = [
        ("a", 1, None),
        ("bb", 1, None),
        ("a", 1, Some("en")),
        ("a", 2, None),
    ];
    let answers = spawn_each(calls, |(tenant, id, locale)| async move {
        one(&String::from(tenant), id, locale).await
    });
    assert_eq!(answers.await, [(10, 2), (20, 1), (12, 1), (10, 2)]);
}

#[tokio::test(start_paused = true)]
async fn partition_by_may_read_the_key() {
    #[request_collapser(batch = async |ids| answer_all(ids[0] % 2, &ids), partition_by = id % 2)]
    async fn one(id: u64) -> Answer {
        (id, 0)
    }

    assert_eq!(spawn_each([1, 2, 3], one).await, [(1, 2), (0, 1), (1, 2)]);
}

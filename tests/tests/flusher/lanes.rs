//! Which lane an item takes.

use tokio::time::timeout;

use crate::backend::*;

fn items_per_lane(backend: &Backend, lanes: usize) -> Vec<Vec<u32>> {
    let mut items = vec![Vec::new(); lanes];
    for call in backend.calls() {
        items[call.lane].extend(call.items);
    }
    items
}

#[tokio::test(start_paused = true)]
async fn sixty_four_lanes_on_one_thread_take_turns_and_drain_side_by_side() {
    let backend = Backend::taking(ms(100));
    let flusher = backend.behind(batches_of(500).lanes(64));
    push_all(&flusher, 0..128).await;
    flusher.shutdown().await.unwrap();

    let expected: Vec<_> = (0..64).map(|lane| [lane, lane + 64]).collect();
    assert_eq!(items_per_lane(&backend, 64), expected);
    assert_eq!(backend.now_ms(), 100);
}

#[tokio::test(start_paused = true)]
async fn equal_keys_share_a_lane_and_keep_their_order() {
    let backend = Backend::taking(ms(3));
    let builder = batches_of(7).queue_capacity(10).lanes(4);
    let flusher = backend.behind(builder.route_by(|item| item % 20));
    push_all(&flusher, 0..1000).await;
    flusher.shutdown().await.unwrap();

    let lanes = items_per_lane(&backend, 4);
    for key in 0..20 {
        let lane = lanes.iter().find(|items| items.contains(&key)).unwrap();
        let of_key = lane.iter().copied().filter(|item| item % 20 == key);
        assert!(of_key.eq((key..1000).step_by(20)), "key {key}");
    }
}

#[tokio::test(start_paused = true)]
async fn sequential_keys_and_multiples_of_the_lane_count_spread_evenly() {
    for (lanes, stride) in [(8, 1), (8, 8), (7, 7), (64, 1), (64, 64)] {
        let backend = Backend::instant();
        let builder = batches_of(500).lanes(lanes);
        let flusher = backend.behind(builder.route_by(move |&item| u64::from(item) * stride));
        push_all(&flusher, (10_000..).take(lanes * 1000)).await;
        flusher.shutdown().await.unwrap();

        // The hash is seeded at random. These bounds are eight standard deviations out.
        for items in items_per_lane(&backend, lanes) {
            let len = items.len();
            assert!(
                (750..1250).contains(&len),
                "{len} items, {lanes} lanes, stride {stride}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn round_robin_goes_around_a_stuck_lane() {
    let backend = Backend::instant();
    let flusher = backend.behind(batches_of(1).queue_capacity(2).lanes(3));
    flusher.push(HANGS).await.unwrap();
    timeout(HOUR, push_all(&flusher, 0..100)).await.unwrap();
    settle().await;

    let stats = flusher.stats();
    assert_eq!((stats.handled, stats.queue_depth), (98, 2));
    assert_eq!(items_per_lane(&backend, 3)[0], [HANGS]);
}

#[tokio::test(start_paused = true)]
async fn round_robin_is_full_only_when_every_lane_is() {
    let flusher = Backend::instant().behind(batches_of(500).queue_capacity(2).lanes(3));
    let accepted = (0..10).filter(|&item| flusher.try_push(item).is_ok());
    assert!(accepted.eq(0..6));
}

#[tokio::test(start_paused = true)]
async fn a_stuck_lane_holds_up_only_its_own_keys() {
    let backend = Backend::instant();
    let flusher = backend.behind(batches_of(1).lanes(16).route_by(|&item| item));
    push_all(&flusher, [HANGS].into_iter().chain(0..1000)).await;
    settle().await;

    let lanes = items_per_lane(&backend, 16);
    let stuck = lanes.iter().filter(|&items| items == &[HANGS]).count();
    let drained = lanes.iter().filter(|items| items.len() > 1).count();
    assert_eq!((stuck, drained), (1, 15));

    let unhandled = flusher
        .shutdown_timeout(ms(1))
        .await
        .unwrap_err()
        .into_inner();
    assert!(unhandled.len() < 125, "more than twice a lane's share");
    assert_eq!(backend.sorted_items().len() + unhandled.len(), 1001);
}

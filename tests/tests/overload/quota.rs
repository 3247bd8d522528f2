//! The arena's service with a quota: 900 calls in 3 s would fit in 18 of its requests.

use collapse_tests::arena::{Client, Quota, QuotaRecord};

fn load(client: Client, seconds: u64) -> Quota {
    Quota {
        client,
        calls: 300 * seconds,
        ..Quota::default()
    }
}

/// Prints the figures, for `--nocapture` and for a failure.
fn run(quota: Quota) -> QuotaRecord {
    let record = quota.clone().run();
    let (requests, refused, failed) = (record.requests, record.over_quota, record.failed.len());
    let (ended, longest) = (record.ended_ms(), record.longest_wait_ms(0));
    println!(
        "{quota:?}: {requests} requests, {refused} refused, {failed} calls failed, \
         over at {ended} ms, longest wait {longest} ms"
    );
    record
}

#[test]
fn direct_calls_are_nearly_all_refused() {
    assert_eq!(run(load(Client::Direct, 3)).failed.len(), 870);
}

#[test]
fn under_a_rate_all_calls_succeed_in_few_requests_and_none_is_refused() {
    let record = run(load(Client::Paced, 3));
    assert_eq!((record.failed.len(), record.over_quota), (0, 0));
    assert!(record.requests <= 35 && record.longest_wait_ms(0) < 150);
}

#[test]
fn a_bad_id_fails_alone() {
    for client in [Client::Paced, Client::Careful, Client::RetryingAndSplitting] {
        let record = run(Quota {
            bad_id: Some(66),
            ..load(client, 3)
        });
        assert_eq!(record.failed, [66]);
        assert!(record.over_quota == 0 || matches!(client, Client::RetryingAndSplitting));
        assert!(record.ended_ms() < 8000);
    }
}

#[test]
fn under_retry_after_alone_all_calls_succeed_within_six_seconds() {
    let record = run(load(Client::Retrying, 3));
    assert!(record.failed.is_empty() && record.ended_ms() <= 6000);
}

#[test]
fn a_lasting_load_builds_no_backlog() {
    for (client, other_scopes) in [
        (Client::Paced, 0),
        (Client::Paced, 19),
        (Client::Retrying, 0),
    ] {
        let record = run(Quota {
            other_scopes,
            ..load(client, 30)
        });
        assert!(record.failed.is_empty() && record.longest_wait_ms(0) < 3500);
    }
}

#[test]
fn an_outage_is_recovered_from_within_ten_seconds() {
    for client in [Client::Paced, Client::Careful] {
        let record = run(Quota {
            outage: 2000..5000,
            ..load(client, 20)
        });
        assert_eq!(record.over_quota, 0);
        assert!(record.failed.iter().all(|id| *id < 300 * 5));
        assert!(
            record.longest_wait_ms(15_000) < 300,
            "{}",
            record.longest_wait_ms(15_000)
        );
    }
}

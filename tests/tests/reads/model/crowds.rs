//! Seeded crowds that outnumber the fallback slots, and so reach the paths that only they take.
//!
//! Each answer must be the caller's own and fresh. Each test also shows that its path was taken.

use std::sync::Arc;

use collapse_runtime::stats::{self, FunctionStats};
use fastrand::Rng;
use tokio::runtime::Builder;

use super::scenario::*;
use crate::backend::*;

const SEEDS: u64 = 6;
const CROWD_SIZE: usize = 100;
/// Crowds come, and batches misbehave, up to this time.
const STORM: u64 = 8 * MAX_WAIT;
/// By now batching must have resumed.
const CALM: u64 = 200 * MAX_WAIT;

/// What one seed's run showed.
struct Evidence {
    before: FunctionStats,
    after: FunctionStats,
    /// Patient callers that a batch answered after their deadline.
    answered_late: usize,
}

impl Evidence {
    fn rose(&self, count: fn(&FunctionStats) -> u64) -> bool {
        count(&self.after) > count(&self.before)
    }
}

/// Bursts of callers with overlapping keys, of whom one in eight leaves or stalls. After those, lone
/// callers come now and then, so that a scope can find out that its backend is well again.
fn callers(rng: &mut Rng) -> Vec<Caller> {
    let mut callers = Vec::new();
    let mut at = 0;
    while at < STORM {
        let (scope, keys) = (usize::from(rng.u8(..4) == 0), rng.u32(20..2000));
        let size = if rng.u8(..8) == 0 {
            rng.usize(100..600)
        } else {
            rng.usize(1..12)
        };
        callers.extend((0..size).map(|_| Caller {
            at,
            scope,
            id: rng.u32(..keys),
            fate: fate(rng),
        }));
        at += rng.u64(1..80);
    }
    let lone = (STORM..=CALM).step_by(4 * MAX_WAIT as usize);
    callers.extend(lone.flat_map(|at| {
        (0..SCOPES).map(move |scope| Caller {
            at,
            scope,
            id: 0,
            fate: Fate::Patient,
        })
    }));
    callers
}

fn fate(rng: &mut Rng) -> Fate {
    match rng.u8(..16) {
        0 => Fate::GivesUpAfter(rng.u64(..3 * MAX_WAIT)),
        1 => Fate::Stalls {
            polls: rng.usize(1..8),
            lasts: rng.u64(..3 * MAX_WAIT),
            returns: rng.bool(),
        },
        _ => Fate::Patient,
    }
}

/// Every few milliseconds of the storm, `next_act` says what batches do from then on.
async fn storm(backends: &[Arc<Backend>], rng: &mut Rng, next_act: fn(&mut Rng, u64) -> Act) {
    for at in (0..STORM).step_by(5) {
        backends[0].until(at).await;
        for backend in backends {
            backend.switch_batches_to(next_act(rng, at));
        }
    }
    for backend in backends {
        backend.switch_batches_to(Succeed(5));
    }
}

fn play_crowd(
    function: impl Function,
    name: &str,
    seed: u64,
    next_act: fn(&mut Rng, u64) -> Act,
) -> Evidence {
    println!("seed {seed}");
    let (rng, before) = (
        &mut Rng::with_seed(seed),
        stats::function(name).unwrap_or_default(),
    );
    let mut runtime = Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let visits = runtime.block_on(async {
        let mut body = |_| match rng.u8(..12) {
            0 => Fail(rng.u64(..MAX_WAIT)),
            1 => Panic(rng.u64(..MAX_WAIT)),
            _ => Succeed(rng.u64(MAX_WAIT / 4..MAX_WAIT)),
        };
        let bodies = Vec::from_iter((0..300).map(&mut body).chain([Succeed(MAX_WAIT / 2)]));
        let backends = [(); SCOPES].map(|()| Backend::new(&[], &bodies));
        let spawn = |caller: Caller| {
            tokio::spawn(visit_through(
                function,
                Arc::clone(&backends[caller.scope]),
                caller,
            ))
        };
        let tasks = Vec::from_iter(callers(rng).into_iter().map(spawn));
        storm(&backends, rng, next_act).await;
        let visits = replies(tasks).await;

        for (scope, backend) in backends.iter().enumerate() {
            let visits = Vec::from_iter(visits.iter().filter(|visit| visit.caller.scope == scope));
            backend.assert_nothing_left();
            check_batches(backend, &visits, CROWD_SIZE);
            for visit in &visits {
                check_reply(backend, Options::Adaptive, visit);
            }
            let last = visits.last().unwrap();
            assert_eq!(
                last.reply,
                Some(Batch(last.caller.at + 5)),
                "batching did not resume"
            );
        }
        visits
    });
    let is_late = |visit: &&Visit| {
        let (is_patient, deadline) = (
            visit.caller.fate == Fate::Patient,
            visit.caller.at + MAX_WAIT,
        );
        is_patient && matches!(visit.reply, Some(Batch(at)) if at > deadline)
    };
    let after = stats::function(name).unwrap();
    assert_eq!(
        (after.queue_depth, after.suspended_scopes),
        (0, 0),
        "{after}"
    );
    Evidence {
        before,
        after,
        answered_late: visits.iter().filter(is_late).count(),
    }
}

/// A test under the adaptive limit, and one under a written limit. In each, a third of the seeds or
/// more must show the path.
macro_rules! crowd_tests {
    ($path:ident, $next_act:expr, $is_taken:expr) => {
        mod $path {
            use super::*;

            crowd_tests!(@ under_the_adaptive_limit, $next_act, $is_taken,);
            crowd_tests!(@ under_a_written_limit, $next_act, $is_taken, max_concurrent_fallbacks = 8);
        }
    };
    (@ $test:ident, $next_act:expr, $is_taken:expr, $($options:tt)*) => {
        #[test]
        fn $test() {
            collapsed!(get, max_wait_ms = MAX_WAIT, min_batch_size = 1, max_batch_size = CROWD_SIZE, $($options)*);
            let name = concat!(module_path!(), "::", stringify!($test), "::get");
            let is_taken: fn(&Evidence) -> bool = $is_taken;
            let runs = (0..SEEDS).map(|seed| play_crowd(get, name, seed, $next_act));
            let taken = runs.filter(is_taken).count() as u64;
            assert!(taken >= SEEDS / 3, "only {taken} seeds took the path");
        }
    };
}

crowd_tests!(
    late_batches_run_on,
    |rng, _| Succeed(rng.u64(MAX_WAIT + 1..MAX_WAIT * 5 / 4)),
    |run| run.answered_late > 0 && !run.rose(|it| it.resent_batches)
);

crowd_tests!(
    hung_batches_are_sent_again,
    |rng, _| if rng.u8(..3) > 0 {
        Succeed(rng.u64(..20))
    } else {
        Hang
    },
    |run| run.answered_late > 0 && run.rose(|it| it.resent_batches)
);

crowd_tests!(
    failed_batches_are_halved,
    |rng, _| if rng.bool() {
        Succeed(rng.u64(..20))
    } else {
        Fail(rng.u64(..20))
    },
    |run| run.rose(|it| it.split_batches) && run.rose(|it| it.resent_batches)
);

crowd_tests!(
    batching_is_suspended_and_resumes,
    |rng, at| if at < STORM * 7 / 8 {
        Fail(rng.u64(..20))
    } else {
        Succeed(rng.u64(..20))
    },
    |run| run.rose(|it| it.fallbacks.suspended)
);

crowd_tests!(
    every_fault_at_once,
    |rng, _| match rng.u8(..8) {
        0..2 => Succeed(rng.u64(..20)),
        2 => Succeed(rng.u64(..4 * MAX_WAIT)),
        3..5 => Fail(rng.u64(..20)),
        5 => Fail(rng.u64(..2 * MAX_WAIT)),
        6 => Panic(rng.u64(..2 * MAX_WAIT)),
        _ => Hang,
    },
    |run| run.answered_late > 0 && run.rose(|it| it.split_batches)
);

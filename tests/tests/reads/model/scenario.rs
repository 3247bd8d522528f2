//! Plays one scenario, and checks what must hold in every one.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use tokio::runtime::{Builder, Handle};
use tokio::time::{sleep, timeout};

use crate::backend::*;

pub const MAX_WAIT: u64 = 200;
pub const WINDOW: u64 = 25;
pub const SIZE: usize = 3;
pub const SCOPES: usize = 2;

collapsed!(adaptive, max_wait_ms = MAX_WAIT, max_batch_size = SIZE);
collapsed!(
    windowed,
    max_wait_ms = MAX_WAIT,
    max_batch_size = SIZE,
    window_ms = WINDOW
);
collapsed!(
    sharing,
    max_wait_ms = MAX_WAIT,
    max_batch_size = SIZE,
    share_in_flight
);
collapsed!(
    limited,
    max_wait_ms = MAX_WAIT,
    max_batch_size = SIZE,
    max_concurrent_batches = 1,
    max_concurrent_fallbacks = 2
);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Options {
    Adaptive,
    Windowed,
    Sharing,
    Limited,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Patient,
    GivesUpAfter(u64),
    /// Is left alone after some polls, and then dropped or polled again.
    Stalls {
        polls: usize,
        lasts: u64,
        returns: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Caller {
    pub at: u64,
    pub scope: usize,
    pub id: u32,
    pub fate: Fate,
}

/// What became of a [`Caller`].
#[derive(Debug)]
pub struct Visit {
    pub caller: Caller,
    number: usize,
    pub reply: Option<Reply>,
    pub left: u64,
}

async fn visit(backend: Arc<Backend>, options: Options, caller: Caller) -> Visit {
    match options {
        Options::Adaptive => visit_through(adaptive, backend, caller).await,
        Options::Windowed => visit_through(windowed, backend, caller).await,
        Options::Sharing => visit_through(sharing, backend, caller).await,
        Options::Limited => visit_through(limited, backend, caller).await,
    }
}

pub async fn visit_through(
    function: impl Function,
    backend: Arc<Backend>,
    caller: Caller,
) -> Visit {
    backend.until(caller.at).await;
    let number = backend.next_call();
    let mut call = backend.call(function, caller.id);
    let reply = match caller.fate {
        Fate::Patient => Some(call.await),
        Fate::GivesUpAfter(delay) => timeout(ms(delay), call).await.ok(),
        Fate::Stalls {
            mut polls,
            lasts,
            returns,
        } => {
            let early = poll_fn(|cx| {
                polls -= 1;
                match call.as_mut().poll(cx) {
                    Poll::Pending if polls == 0 => Poll::Ready(None),
                    polled => polled.map(Some),
                }
            });
            match early.await {
                None => {
                    sleep(ms(lasts)).await;
                    if returns { Some(call.await) } else { None }
                }
                early => early,
            }
        }
    };
    Visit {
        caller,
        number,
        reply,
        left: backend.now(),
    }
}

pub fn play(
    options: Options,
    callers: &[Caller],
    batches: &[Act],
    bodies: &[Act],
) -> (Vec<Arc<Backend>>, Vec<Visit>) {
    let mut runtime = Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let backends = Vec::from_iter((0..SCOPES).map(|_| Backend::new(batches, bodies)));
        let spawn =
            |caller: &Caller| tokio::spawn(visit(backends[caller.scope].clone(), options, *caller));
        let visits = replies(callers.iter().map(spawn)).await;
        // Lets a check for a stall that was queued in this very instant end.
        sleep(ms(1)).await;
        assert_eq!(Handle::current().metrics().num_alive_tasks(), 0);
        for (scope, backend) in backends.iter().enumerate() {
            let visits = Vec::from_iter(visits.iter().filter(|visit| visit.caller.scope == scope));
            backend.assert_nothing_left();
            check_batches(backend, &visits, SIZE);
            for visit in &visits {
                check_reply(backend, options, visit);
                if visit.caller.fate == Fate::Patient {
                    check_wait(backend, options, visit, &visits);
                }
            }
        }
        (backends, visits)
    })
}

pub fn check_batches(backend: &Backend, visits: &[&Visit], max_size: usize) {
    for (at, ids) in backend.batches() {
        let present = visits
            .iter()
            .filter(|visit| (visit.caller.at..=visit.left).contains(&at));
        let wanted = BTreeSet::from_iter(present.map(|visit| &visit.caller.id));
        let sent = BTreeSet::from_iter(&ids);
        assert!(sent.is_subset(&wanted), "unwanted keys in {ids:?} at {at}");
        assert!(
            sent.len() == ids.len() && (1..=max_size).contains(&ids.len()),
            "{ids:?}"
        );
    }
}

/// A caller runs the body at most once, and only its own run can fail it.
pub fn check_reply(backend: &Backend, options: Options, visit: &Visit) {
    let bodies = backend.bodies_of(visit.number);
    let is_explained = match (visit.reply, &bodies[..]) {
        (Some(Stale(_)), []) => options == Options::Sharing,
        (None | Some(Batch(_) | Shared(_)), []) | (None, [_]) => true,
        (Some(Body(_)), [(_, Succeed(_))]) => true,
        (Some(Failed(_)), [(_, Fail(_))]) => true,
        (Some(Panicked(_)), [(_, Panic(_))]) => true,
        _ => false,
    };
    assert!(is_explained, "{visit:?} ran {bodies:?}");
}

/// One `MAX_WAIT` for the batch, and one more only for another caller's run of the body.
fn check_wait(backend: &Backend, options: Options, visit: &Visit, visits: &[&Visit]) {
    let has_company = visits
        .iter()
        .filter(|other| other.caller.id == visit.caller.id)
        .count()
        > 1;
    let (until, waits) = match (visit.reply, &backend.bodies_of(visit.number)[..]) {
        // The line for a fallback slot has no deadline, and a late batch runs on for those in it.
        _ if options == Options::Limited => return,
        (Some(Batch(at) | Stale(at)), _) => (at, 1),
        (_, [(at, _)]) => (*at, 1 + u64::from(has_company)),
        _ => (visit.left, 2),
    };
    assert!(
        until <= visit.caller.at + waits * MAX_WAIT,
        "{visit:?} waited until {until}"
    );
}

//! One caller's way to a slot for its body, and its report of how the body went.

use std::sync::Arc;
use std::task::Waker;

use super::gate::{Place, Slot};
use super::link::Link;
use super::monitor::GateFor;
use crate::control::{Body, Role};
use crate::rt;

/// Counts a caller with its scope from when it first wants a slot until its body has ended.
struct Presence(Link);

impl Drop for Presence {
    fn drop(&mut self) {
        let Link { monitor, scope, .. } = &self.0;
        monitor.forget_gate_if_unused(GateFor::BodiesOf(*scope));
        self.0
            .update(|controller, _, _| controller.caller_left(*scope));
    }
}

pub(crate) struct BodyPlace {
    /// The gate is chosen afresh each time, since a limit may be written while callers queue.
    place: Option<(GateFor, Place)>,
    /// Last, so that the gate has been let go of when this is dropped.
    presence: Arc<Presence>,
}

impl BodyPlace {
    pub(crate) fn new(at: Link) -> Self {
        at.update(|controller, _, _| controller.caller_came(at.scope));
        Self {
            place: None,
            presence: Arc::new(Presence(at)),
        }
    }

    /// Takes a slot if `room` of them are free. If not, and one would do, has `waker` woken when one is.
    pub(crate) fn enter(&mut self, room: usize, waker: &Waker) -> Option<BodySlot> {
        self.enter_if(room, waker, || true)
    }

    /// The same, but it gives the slot back unless it then `has_turn`.
    pub(crate) fn enter_if(
        &mut self,
        room: usize,
        waker: &Waker,
        has_turn: impl FnOnce() -> bool,
    ) -> Option<BodySlot> {
        let at = &self.presence.0;
        let settings = at.monitor.owner.settings;
        let (which, (limit, lease)) = match settings.max_concurrent_fallbacks() {
            Some(limit) => (GateFor::AllBodies, (limit, settings.max_wait())),
            None => (
                GateFor::BodiesOf(at.scope),
                at.update(|controller, max_wait, now| controller.slots(at.scope, max_wait, now)),
            ),
        };
        let kept = self.place.take().filter(|(old, _)| *old == which);
        let new = || (which, at.monitor.gate(which, &at.runtime).place());
        let (_, place) = self.place.insert(kept.unwrap_or_else(new));
        let slot = place.try_enter(limit, room, lease, (room == 1).then_some(waker))?;
        if !has_turn() {
            return None;
        }

        let is_adaptive = which != GateFor::AllBodies;
        let is_near_limit = is_adaptive && 2 * slot.in_use >= limit;
        let began = at.update(|controller, _, now| {
            controller.body_began(at.scope, now);
            now
        });
        at.monitor
            .owner
            .telemetry
            .set_fallback_limit(match is_adaptive {
                true => at.monitor.shared_limit(),
                false => limit,
            });
        Some(BodySlot {
            body: Body {
                began,
                role: Role::Fallback { is_near_limit },
                is_ok: None,
            },
            held: Held::Slot {
                slot,
                is_adaptive,
                presence: Arc::clone(&self.presence),
            },
        })
    }

    /// Leaves the queue, and keeps the turn.
    pub(crate) fn withdraw(&self) {
        self.place.iter().for_each(|(_, place)| place.withdraw());
    }
}

/// Held while a body runs. Dropping it tells the controller how that went, then frees any slot.
pub(crate) struct BodySlot {
    body: Body,
    held: Held,
}

enum Held {
    Nothing(Link),
    Slot {
        slot: Slot,
        is_adaptive: bool,
        presence: Arc<Presence>,
    },
}

impl BodySlot {
    /// For a body that runs in place of a batch, and so needs no slot.
    pub(crate) fn stand_in(at: Link) -> Self {
        let body = Body {
            began: (at.runtime.enter(), rt::now()).1,
            role: Role::StandIn,
            is_ok: None,
        };
        let held = Held::Nothing(at);
        Self { body, held }
    }

    pub(crate) fn body_returned(&mut self, is_ok: bool) {
        self.body.is_ok = Some(is_ok);
    }
}

impl Drop for BodySlot {
    fn drop(&mut self) {
        let at = match &self.held {
            Held::Nothing(at) => at,
            Held::Slot { presence, .. } => &presence.0,
        };
        let limit = at.update(|controller, max_wait, now| {
            controller.body_ended(at.scope, &self.body, max_wait, now);
            controller.limit(at.scope)
        });
        if let Held::Slot {
            slot,
            is_adaptive: true,
            ..
        } = &self.held
        {
            slot.body_ended(self.body.is_ok.is_none(), limit);
        }
    }
}

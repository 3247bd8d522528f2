//! The `static` that the attribute leaves in a write, and the first step of each call.

use crate::codegen::site::Site;
use crate::erased::Part;
use crate::function::{Function, Options};
use crate::write::{self, Lead, Partition, Streak};

pub struct WriteSite(Site<Partition>, Streak);

pub struct WriteFunction(&'static Function<Partition>, &'static Streak);

impl WriteSite {
    #[expect(clippy::new_without_default, reason = "it only ever fills a `static`")]
    pub const fn new() -> Self {
        Self(Site::new(), Streak::new())
    }

    #[inline]
    pub fn function(&'static self, marker: impl Copy, options: &'static Options) -> WriteFunction {
        WriteFunction(self.0.function(marker, options), &self.1)
    }
}

pub struct Visit {
    /// `None` for a call in a streak of lone writes, which runs its body at once.
    pub(super) queue: Option<write::Visit>,
    pub(super) lead: Option<Lead>,
}

impl Visit {
    /// `None` if the call is not collapsed at all.
    pub fn begin(
        WriteFunction(function, streak): WriteFunction,
        scope: &[&dyn Part],
    ) -> Option<Self> {
        let lead = streak.begin_call();
        let is_alone = lead.as_ref().is_some_and(Lead::expects_no_company);
        let queue = match is_alone && write::Visit::skip(function) {
            true => None,
            false => Some(write::Visit::begin(function, scope)?),
        };
        Some(Self { queue, lead })
    }
}

//! What is known of a statement on one pool, and the batch function that learns it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, Weak};
use std::time::Duration;

use sqlx::postgres::PgConnectOptions;
use sqlx::{PgConnection, PgPool, SqlStr};
use tokio::time::Instant;

use super::layout::{Access, Layout};
use super::probe::{Refusal, probe};
use super::rows::Rows;
use super::statement::Statement;
use super::values::{Key, ValueTypes, arrays};

/// Verdicts expire, since a migration can change what a statement means and how it is planned.
const APPROVAL_LASTS: Duration = Duration::from_secs(60);
const REFUSAL_LASTS: Duration = Duration::from_secs(5);

/// One query in the user's source.
#[derive(Debug)]
pub struct Site {
    pub(super) statement: Statement,
    /// By the address of the pool's options, which its clones share.
    pools: RwLock<BTreeMap<usize, PoolPlans>>,
    has_warned: AtomicBool,
}

#[derive(Debug)]
struct PoolPlans {
    /// Keeps the address from being given to another pool.
    options: Weak<PgConnectOptions>,
    /// One for each list of types. Only a generic function has several.
    plans: Vec<Arc<Plan>>,
}

impl Site {
    pub const fn new(statement: Statement) -> Self {
        Self {
            statement,
            pools: RwLock::new(BTreeMap::new()),
            has_warned: AtomicBool::new(false),
        }
    }

    pub(super) fn plan(&'static self, pool: &PgPool, types: ValueTypes) -> Arc<Plan> {
        let options = pool.connect_options();
        let address = Arc::as_ptr(&options).addr();
        let find = |pools: &BTreeMap<usize, PoolPlans>| {
            let mut plans = pools.get(&address)?.plans.iter();
            plans.find(|plan| plan.types == types).cloned()
        };
        if let Some(plan) = find(&self.pools.read().unwrap_or_else(PoisonError::into_inner)) {
            return plan;
        }

        let mut pools = self.pools.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(plan) = find(&pools) {
            return plan;
        }
        pools.retain(|_, pool| pool.options.strong_count() > 0);
        let plan = Arc::new(Plan {
            site: self,
            types,
            verdict: Mutex::new(Verdict::Unknown),
            is_approved: AtomicBool::new(false),
        });
        let pool = pools.entry(address).or_insert_with(|| PoolPlans {
            options: Arc::downgrade(&options),
            plans: Vec::new(),
        });
        pool.plans.push(Arc::clone(&plan));
        plan
    }
}

/// Calls share a batch only if they have the very same plan.
pub(super) struct Plan {
    pub(super) site: &'static Site,
    types: ValueTypes,
    verdict: Mutex<Verdict>,
    /// Follows `verdict`, so that calls need not lock it.
    is_approved: AtomicBool,
}

// By hand, since a site and its plans would print each other for ever.
impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.verdict.fmt(f)
    }
}

#[derive(Debug)]
enum Verdict {
    Unknown,
    Approved { form: Form, until: Instant },
    Refused { until: Instant },
}

/// The statement that batches are sent as.
#[derive(Clone, Debug)]
struct Form {
    access: Access,
    layout: Layout,
    text: SqlStr,
}

impl Plan {
    /// Whether one run of the statement may answer several callers.
    pub(super) fn is_approved(&self) -> bool {
        self.is_approved.load(Relaxed)
    }

    pub(super) fn is_refused(&self) -> bool {
        !self.is_approved()
            && matches!(*self.verdict(), Verdict::Refused { until } if Instant::now() < until)
    }

    /// Each key's rows, or `None` if every caller must run its own query.
    pub(super) async fn fetch(
        &self,
        pool: &PgPool,
        keys: &[Key],
    ) -> sqlx::Result<Option<Vec<Rows>>> {
        let statement = &self.site.statement;
        let mut connection = pool.acquire().await?;
        let mut next = self.approved_form(&mut connection, &keys[0]).await?;
        while let Some(form) = next {
            let query = sqlx::query_with(form.text.clone(), arrays(keys, &self.types)?);
            let rows = query.fetch(&mut *connection);
            if let Some(dealt) = form.layout.deal(statement, rows, keys.len()).await? {
                return Ok(Some(dealt));
            }
            next = self.form_after(&form);
        }
        Ok(None)
    }

    async fn approved_form(
        &self,
        connection: &mut PgConnection,
        key: &Key,
    ) -> sqlx::Result<Option<Form>> {
        let now = Instant::now();
        let layout = match &mut *self.verdict() {
            Verdict::Approved { form, until } if now < *until => return Ok(Some(form.clone())),
            Verdict::Refused { until } if now < *until => return Ok(None),
            Verdict::Approved { form, until } => {
                // Other batches go on while this one asks again, and if it is dropped.
                *until = now + REFUSAL_LASTS;
                form.layout
            }
            Verdict::Unknown | Verdict::Refused { .. } => Layout::AtMostOne,
        };
        match probe(connection, &self.site.statement, &self.types, key).await? {
            Ok(access) => {
                let (form, until) = (self.form(access, layout), now + APPROVAL_LASTS);
                self.decide(Verdict::Approved {
                    form: form.clone(),
                    until,
                });
                Ok(Some(form))
            }
            Err(refusal) => {
                self.refuse(&refusal);
                Ok(None)
            }
        }
    }

    /// Moves on from a layout that a batch's rows did not fit.
    fn form_after(&self, unfit: &Form) -> Option<Form> {
        let layouts = Layout::all_for(&self.site.statement).iter();
        let Some(layout) = layouts.skip_while(|it| **it != unfit.layout).nth(1) else {
            self.refuse(&Refusal::BlankRows);
            return None;
        };
        let next = self.form(unfit.access, *layout);
        if let Verdict::Approved { form, .. } = &mut *self.verdict() {
            form.clone_from(&next);
        }
        Some(next)
    }

    fn form(&self, access: Access, layout: Layout) -> Form {
        let text = layout.text(&self.site.statement, self.types.len(), access);
        Form {
            access,
            layout,
            text,
        }
    }

    fn refuse(&self, refusal: &Refusal) {
        let until = Instant::now() + REFUSAL_LASTS;
        self.decide(Verdict::Refused { until });
        if !self.site.has_warned.swap(true, Relaxed) {
            let statement = self.site.statement.text;
            tracing::warn!(target: "collapse_sqlx", statement, "every call runs its own query, because {refusal}");
        }
    }

    fn decide(&self, next: Verdict) {
        let mut verdict = self.verdict();
        self.is_approved
            .store(matches!(next, Verdict::Approved { .. }), Relaxed);
        *verdict = next;
    }

    fn verdict(&self) -> MutexGuard<'_, Verdict> {
        self.verdict.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

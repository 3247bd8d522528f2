//! What `#[sql_collapser]` generates calls to. Each module uses only those that come before it here.
//!
//! | Module | Job |
//! |---|---|
//! | `values` | The bound values, as a key and as arrays. |
//! | `statement` | The user's statement, and its text with other things for its parameters. |
//! | `rows` | One key's rows. |
//! | `layout` | The statements that answer many keys, and how their rows are dealt out. |
//! | `probe` | Asks the server whether a statement may be batched. |
//! | `plan` | What is known of a statement on one pool, and its batch function. |
//! | `call` | One run of a query, as the read engine sees it. |
//! | `query` | The way from sqlx's query types to a call, and back. |

mod call;
mod layout;
mod plan;
mod probe;
mod query;
mod rows;
mod statement;
mod values;

pub use self::call::{Call, Engine, Partition};
pub use self::plan::Site;
pub use self::query::{Bound, CollapsedPool};
pub use self::rows::{Answer, Rows};
pub use self::statement::Statement;
pub use self::values::{BatchableValue, Key};

//! Service code as people write it, with the attribute added and nothing else changed.

use collapse_runtime as runtime;

mod batch_forms;
mod functions;
mod hygiene;
mod key_errors;
mod lints;
mod nesting;
mod options;
mod parameters;
mod reentrant;
mod rows;
mod sharing;
mod signatures;
mod spawned;
mod spelling;
mod support;
mod transactions;
mod when;

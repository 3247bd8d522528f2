//! Each fix that a compile error advises, applied. The test is that this compiles.
//!
//! A `// Cases:` comment names the cases in `ui/` whose advice the items below it follow.

#![allow(dead_code, unused_variables, reason = "nothing here is called")]
#![deny(deprecated)]

mod cases;
mod reads;
mod writes;

// These errors advise nothing, or are the compiler's own.
// Cases: batch_method_misspelt batch_misspelt batch_not_async batch_takes_another_argument
// Cases: body_returns_wrong_type body_type_error key_used_in_batch_closure on_error_of_wrong_type
// Cases: on_missing_of_wrong_type option_number_of_wrong_type option_unknown
// Cases: retry_after_not_a_duration row_key_of_wrong_type row_key_on_one_row spawn_future_not_send
// Cases: split_if_not_a_bool weight_not_a_usize when_not_a_bool write_future_not_send
// Cases: write_item_used_in_batch_closure write_row_key_of_another_type write_split_if_not_a_bool

#[test]
fn each_mistake_has_its_fixes_here() {
    cases::assert_all_named(
        &["tests/ui/cases", "tests/ui/task_locals"],
        &[
            include_str!("main.rs"),
            include_str!("reads.rs"),
            include_str!("writes.rs"),
            include_str!("../advice_on_task_locals.rs"),
        ],
    );
}

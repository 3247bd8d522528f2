//! `row_key` matches returned rows to items, in any order.

use collapse_runtime::write_collapser;
use futures::future::join_all;

/// Not `Clone`, which no result needs to be.
#[derive(Debug, PartialEq)]
struct User {
    name: String,
    id: usize,
}

fn user(name: &str) -> User {
    let (name, id) = (name.to_owned(), name.len());
    User { name, id }
}

/// In reverse. It has no row for "gone", two for "twice", and a stranger's for "stray".
async fn rows(names: &[String]) -> Vec<User> {
    let rows_of = |name: &String| match name.as_str() {
        "gone" => vec![],
        "twice" => vec![user(name), user(name)],
        "stray" => vec![user(name), user("stranger")],
        _ => vec![user(name)],
    };
    names.iter().rev().flat_map(rows_of).collect()
}

#[tokio::test(start_paused = true)]
async fn an_item_with_no_row_gets_none() {
    #[write_collapser(batch = "rows", unique_by = name, row_key = |user| user.name)]
    async fn bare(name: &str) -> Option<User> {
        panic!("the body ran for {name}")
    }
    #[write_collapser(batch = "rows", unique_by = name, row_key = |user| user.name.as_str())]
    async fn fallible(name: String) -> Result<Option<User>, ()> {
        panic!("the body ran for {name}")
    }

    let names = ["li", "gone", "ada"];
    let expected = || [Some(user("li")), None, Some(user("ada"))];
    assert_eq!(join_all(names.map(bare)).await, expected());
    let calls = names.map(|name| fallible(name.to_owned()));
    assert_eq!(join_all(calls).await, expected().map(Ok));
}

#[tokio::test(start_paused = true)]
async fn or_else_the_error_of_on_missing_which_can_read_its_item() {
    #[write_collapser(batch = "rows", unique_by = name, row_key = |user| user.name, on_missing = || format!("no {name}"))]
    async fn one(name: String) -> Result<User, String> {
        panic!("the body ran for {name}")
    }

    let results = tokio::join!(one("gone".into()), one("ada".into()));
    assert_eq!(results, (Err("no gone".into()), Ok(user("ada"))));
}

#[tokio::test(start_paused = true)]
async fn a_key_may_be_a_tuple_of_a_rows_fields() {
    #[write_collapser(batch = "rows", unique_by = (name.len(), name), row_key = |user| (user.id, user.name))]
    async fn one(name: &str) -> User {
        panic!("the body ran for {name}")
    }

    assert_eq!(
        tokio::join!(one("ada"), one("li")),
        (user("ada"), user("li"))
    );
}

#[tokio::test(start_paused = true)]
async fn rows_that_do_not_fit_panic_every_caller_of_their_batch() {
    #[write_collapser(batch = "rows", unique_by = name, row_key = |user| user.name)]
    async fn one(name: &str) -> User {
        panic!("the body ran for {name}")
    }

    for (name, problem) in [
        ("gone", "returned no row for an item"),
        ("twice", "returned two rows for one item"),
        ("stray", "is no item's `unique_by` value"),
    ] {
        for call in [name, "ada"].map(|name| tokio::spawn(one(name))) {
            let panic = call.await.unwrap_err().into_panic();
            let message = panic.downcast::<String>().unwrap();
            assert!(message.contains(problem), "{message}");
        }
    }
}

//! The advice that a stray key brings.

use collapse_runtime::request_collapser;

use crate::support::tracing::{install, warnings};

async fn lower_case(names: &[&str]) -> Vec<(String, u32)> {
    names.iter().map(|name| (name.to_lowercase(), 1)).collect()
}

#[tokio::test(start_paused = true)]
async fn it_names_match_by_once_for_each_function_and_shows_no_key() {
    #[request_collapser(batch = "lower_case", name = "respelt")]
    async fn get(name: &str) -> Option<u32> {
        Some(name.len() as u32)
    }

    install();
    assert_eq!(get("secret").await, Some(1));
    assert!(warnings().is_empty());
    assert_eq!([get("Secret").await, get("SECRET").await], [Some(6); 2]);
    let [warning] = &warnings()[..] else {
        panic!("{:?}", warnings())
    };
    assert_eq!(warning.fields["name"], "respelt");
    assert!(warning.fields["message"].contains("`match_by"));
    assert!(
        !format!("{:?}", warning.fields)
            .to_lowercase()
            .contains("secret")
    );
}

#[tokio::test(start_paused = true)]
async fn there_is_none_where_extra_keys_are_ignored() {
    #[request_collapser(batch = "lower_case", match_by = str::len)]
    async fn matched(name: &str) -> Option<u32> {
        unreachable!("{name} is in the batch")
    }

    #[request_collapser(batch = "lower_case", on_missing = default)]
    async fn defaulted(name: &str) -> u32 {
        unreachable!("{name} is in the batch")
    }

    #[request_collapser(batch = async |ids| [(ids[0] + 1, 1)], match_by = |id| id)]
    async fn numbered(id: u32) -> Option<u32> {
        unreachable!("{id} is in the batch")
    }

    install();
    assert_eq!(
        tokio::join!(matched("A"), defaulted("A"), numbered(1)),
        (Some(1), 0, None)
    );
    assert!(warnings().is_empty());
}

//! Keys that come back in another form: respelt by the store, or from a nullable column.

use std::collections::HashMap;

use collapse_runtime::request_collapser;

use crate::support::*;

#[derive(Clone, Debug, PartialEq)]
struct Member {
    team: String,
    id: u64,
}

/// Finds teams without regard to case, and returns its own spelling.
struct Store(Db);

fn select(teams: &[&str]) -> Vec<Member> {
    let stored = [("core", 1), ("web", 2), ("Web", 3), ("docs", 4)];
    let is_asked = |stored: &str| teams.iter().any(|team| team.eq_ignore_ascii_case(stored));
    let found = stored.into_iter().filter(|(team, _)| is_asked(team));
    let member = |(team, id): (&str, u64)| Member {
        team: team.into(),
        id,
    };
    found.map(member).collect()
}

fn first(team: &str) -> Option<Member> {
    select(&[team]).into_iter().next()
}

fn folded(team: &str) -> String {
    team.to_lowercase()
}

impl Store {
    fn new() -> &'static Self {
        leak(Self(Db::new()))
    }

    async fn one(&self, team: &str) -> Vec<Member> {
        self.0.log("one", team).await;
        select(&[team])
    }

    async fn rows(&self, teams: &[&str]) -> Vec<Member> {
        self.0.log("many", teams).await;
        select(teams)
    }

    async fn pairs(&self, teams: &[&str]) -> Vec<(String, Member)> {
        let rows = self.rows(teams).await.into_iter();
        rows.map(|row| (row.team.clone(), row)).collect()
    }
}

/// Methods that give a team's first member, or all of them, each with its own options.
macro_rules! lookups {
    ($($name:ident -> $output:ident: ($($options:tt)*);)*) => {
        impl Store {$(
            #[request_collapser($($options)*)]
            async fn $name(&self, team: &str) -> $output<Member> {
                FromRows::from_rows(self.one(team).await)
            }
        )*}
    };
}

trait FromRows {
    fn from_rows(rows: Vec<Member>) -> Self;
}

impl FromRows for Vec<Member> {
    fn from_rows(rows: Self) -> Self {
        rows
    }
}

impl FromRows for Option<Member> {
    fn from_rows(rows: Vec<Member>) -> Self {
        rows.into_iter().next()
    }
}

lookups! {
    keyed -> Option: (batch = rows, row_key = |row| row.team);
    paired -> Option: (batch = pairs);
    grouped -> Vec: (batch = rows, group_by = |row| row.team);
    defaulted -> Option: (batch = pairs, on_missing = default);
    keyed_by_form -> Option: (batch = rows, row_key = |row| row.team, match_by = |team| team.to_lowercase());
    paired_by_form -> Option: (batch = pairs, match_by = folded);
    grouped_by_form -> Vec: (batch = rows, group_by = |row| Some(&row.team), match_by = |team: &str| folded(team));
}

#[tokio::test(start_paused = true)]
async fn after_a_stray_key_the_keys_that_got_nothing_run_the_body() {
    let (store, teams) = (Store::new(), ["CORE", "docs", "none"]);
    let queries = [
        r#"many ["CORE", "docs", "none"]"#,
        r#"one "CORE""#,
        r#"one "none""#,
    ];
    assert_eq!(
        spawn_each(teams, |team| store.keyed(team)).await,
        teams.map(first)
    );
    assert_eq!(store.0.queries(), queries);
    assert_eq!(
        spawn_each(teams, |team| store.paired(team)).await,
        teams.map(first)
    );
    assert_eq!(store.0.queries(), queries);
    let groups = spawn_each(teams, |team| store.grouped(team)).await;
    assert_eq!(groups, teams.map(|team| select(&[team])));
    assert_eq!(store.0.queries(), queries);
}

#[tokio::test(start_paused = true)]
async fn without_a_stray_key_an_absent_key_costs_no_query() {
    let (store, teams) = (Store::new(), ["core", "none"]);
    assert_eq!(
        spawn_each(teams, |team| store.keyed(team)).await,
        teams.map(first)
    );
    assert_eq!(store.0.queries(), [r#"many ["core", "none"]"#]);
}

#[tokio::test(start_paused = true)]
async fn a_key_whose_caller_left_before_the_batch_counts_as_stray() {
    let store = Store::new();
    let mut calls = ["CORE", "core"].map(|team| Box::pin(store.keyed(team)));
    for call in &mut calls {
        assert!(futures::poll!(call).is_pending());
    }
    let [stays, leaves] = calls;
    drop(leaves);
    assert_eq!(stays.await, first("core"));
    assert_eq!(store.0.queries(), [r#"many ["CORE"]"#, r#"one "CORE""#]);
}

#[tokio::test(start_paused = true)]
async fn on_missing_has_the_last_word_on_stray_keys() {
    let store = Store::new();
    assert_eq!(store.defaulted("CORE").await, None);
    assert_eq!(store.0.queries(), [r#"many ["CORE"]"#]);
}

#[tokio::test(start_paused = true)]
async fn an_extra_key_is_ignored_only_if_it_is_one_integer() {
    #[derive(Clone, PartialEq, Eq, Hash)]
    struct Id(i32);

    #[request_collapser(batch = async |_| [(extra.clone(), false)], key = key)]
    async fn ran_the_body<K>(key: K, extra: K) -> Option<bool>
    where
        K: Clone + Eq + std::hash::Hash + Send + Sync + 'static,
    {
        Some(key != extra)
    }

    assert_eq!(ran_the_body(1_u8, 2).await, None);
    assert_eq!(ran_the_body(1_i128, 2).await, None);
    assert_eq!(ran_the_body(Id(1), Id(2)).await, None);
    assert_eq!(ran_the_body((1, 1), (1, 2)).await, Some(true));
    assert_eq!(ran_the_body([1_u8; 16], [2; 16]).await, Some(true));
    assert_eq!(ran_the_body(" ", "").await, Some(true));
}

#[tokio::test(start_paused = true)]
async fn match_by_answers_every_spelling_from_one_batch() {
    let (store, teams) = (Store::new(), ["Core", "core", "DOCS", "none", "NONE"]);
    let expected = teams.map(first);
    assert_eq!(
        spawn_each(teams, |team| store.keyed_by_form(team)).await,
        expected
    );
    assert_eq!(
        spawn_each(teams, |team| store.paired_by_form(team)).await,
        expected
    );
    assert_eq!(
        store.0.queries(),
        [r#"many ["Core", "core", "DOCS", "none", "NONE"]"#; 2]
    );
}

#[tokio::test(start_paused = true)]
async fn match_by_groups_rows_however_they_are_spelt() {
    let (store, teams) = (Store::new(), ["web", "WEB", "none"]);
    let groups = spawn_each(teams, |team| store.grouped_by_form(team)).await;
    assert_eq!(groups, teams.map(|team| select(&[team])));
    assert_eq!(groups[0].len(), 2);
    assert_eq!(store.0.queries(), [r#"many ["web", "WEB", "none"]"#]);
}

#[tokio::test(start_paused = true)]
async fn two_rows_of_one_form_send_each_spelling_to_the_body() {
    let (store, teams) = (Store::new(), ["web", "WEB"]);
    let answers = spawn_each(teams, |team| store.keyed_by_form(team)).await;
    assert_eq!(answers, teams.map(first));
    let queries = [r#"many ["web", "WEB"]"#, r#"one "WEB""#, r#"one "web""#];
    assert_eq!(store.0.queries(), queries);
}

#[tokio::test(start_paused = true)]
async fn match_by_may_borrow_from_the_key_and_ignores_extra_keys() {
    #[request_collapser(batch = async |_| HashMap::from([("ab  ", 1), ("zz  ", 2)]), match_by = |code| code.trim_end())]
    async fn padded(code: &str) -> Option<u64> {
        unreachable!("{code} is in the batch")
    }

    #[request_collapser(batch = async |_| [((7, "ab  ".to_owned()), 1)], match_by = |(shop, code)| (*shop, code.trim_end()))]
    async fn in_shop(shop: u8, code: &str) -> Option<u64> {
        unreachable!("{shop} {code} is in the batch")
    }

    assert_eq!(
        spawn_each(["ab", "ab ", "cd"], padded).await,
        [Some(1), Some(1), None]
    );
    assert_eq!(
        spawn_each([7, 8], |shop| in_shop(shop, "ab")).await,
        [Some(1), None]
    );
}

#[derive(Clone, Debug, PartialEq)]
struct Pet {
    owner: Option<String>,
}

fn pet(owner: Option<&str>) -> Pet {
    let owner = owner.map(String::from);
    Pet { owner }
}

async fn pets<K>(_: &[K]) -> Vec<Pet> {
    vec![pet(None), pet(Some("ada")), pet(None)]
}

#[tokio::test(start_paused = true)]
async fn a_row_without_a_key_answers_nobody_and_is_not_stray() {
    #[request_collapser(batch = |owners| pets(&owners), row_key = |pet| pet.owner)]
    async fn keyed(owner: &str) -> Option<Pet> {
        unreachable!("{owner} is in the batch")
    }

    #[request_collapser(batch = |owners| pets(&owners), group_by = |pet| pet.owner.as_deref())]
    async fn grouped(owner: &str) -> Vec<Pet> {
        unreachable!("{owner} is in the batch")
    }

    let (owners, found) = (["ada", "bob"], pet(Some("ada")));
    assert_eq!(spawn_each(owners, keyed).await, [Some(found.clone()), None]);
    assert_eq!(spawn_each(owners, grouped).await, [vec![found], vec![]]);
}

#[tokio::test(start_paused = true)]
async fn a_row_without_a_key_answers_the_key_none() {
    #[request_collapser(batch = |owners| pets(&owners), group_by = |pet| pet.owner)]
    async fn grouped(owner: Option<&str>) -> Vec<Pet> {
        unreachable!("{owner:?} is in the batch")
    }

    assert_eq!(
        spawn_each([None, Some("ada")], grouped).await,
        [vec![pet(None); 2], vec![pet(Some("ada"))]]
    );
}

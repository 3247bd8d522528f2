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

/// Functions that give a team's first member, or all of them, each with its own options. A function
/// remembers a stray key, so each test has its own.
macro_rules! lookups {
    ($($name:ident -> $output:ident: ($batch:ident $($options:tt)*);)*) => {$(
        #[request_collapser(context(store), batch = Store::$batch $($options)*)]
        async fn $name(store: &Store, team: &str) -> $output<Member> {
            FromRows::from_rows(store.one(team).await)
        }
    )*};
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
    keyed_by_form -> Option: (rows, row_key = |row| row.team, match_by = |team| team.to_lowercase());
    paired_by_form -> Option: (pairs, match_by = folded);
    grouped_by_form -> Vec: (rows, group_by = |row| Some(&row.team), match_by = |team: &str| folded(team));
}

#[tokio::test(start_paused = true)]
async fn after_a_stray_key_the_keys_that_got_nothing_run_the_body() {
    lookups! {
        keyed -> Option: (rows, row_key = |row| row.team);
        paired -> Option: (pairs);
        grouped -> Vec: (rows, group_by = |row| row.team);
    }
    let (store, teams) = (Store::new(), ["CORE", "docs", "none"]);
    let queries = [
        r#"many ["CORE", "docs", "none"]"#,
        r#"one "CORE""#,
        r#"one "none""#,
    ];
    assert_eq!(
        spawn_each(teams, |team| keyed(store, team)).await,
        teams.map(first)
    );
    assert_eq!(store.0.queries(), queries);
    assert_eq!(
        spawn_each(teams, |team| paired(store, team)).await,
        teams.map(first)
    );
    assert_eq!(store.0.queries(), queries);
    let groups = spawn_each(teams, |team| grouped(store, team)).await;
    assert_eq!(groups, teams.map(|team| select(&[team])));
    assert_eq!(store.0.queries(), queries);
}

#[tokio::test(start_paused = true)]
async fn without_a_stray_key_an_absent_key_costs_no_query() {
    lookups! {
        keyed -> Option: (rows, row_key = |row| row.team);
    }
    let (store, teams) = (Store::new(), ["core", "none"]);
    assert_eq!(
        spawn_each(teams, |team| keyed(store, team)).await,
        teams.map(first)
    );
    assert_eq!(store.0.queries(), [r#"many ["core", "none"]"#]);
}

#[tokio::test(start_paused = true)]
async fn a_key_whose_caller_left_before_the_batch_counts_as_stray() {
    lookups! {
        keyed -> Option: (rows, row_key = |row| row.team);
    }
    let store = Store::new();
    let mut calls = ["CORE", "core"].map(|team| Box::pin(keyed(store, team)));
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
    lookups! {
        defaulted -> Option: (pairs, on_missing = default);
    }
    let store = Store::new();
    assert_eq!(defaulted(store, "CORE").await, None);
    assert_eq!(store.0.queries(), [r#"many ["CORE"]"#]);
}

#[tokio::test(start_paused = true)]
async fn a_stray_key_is_remembered() {
    lookups! {
        keyed -> Option: (rows, row_key = |row| row.team);
    }
    let store = Store::new();
    assert_eq!(keyed(store, "DOCS").await, first("docs"));
    store.0.queries();
    spawn_each(["core", "none"], |team| keyed(store, team)).await;
    let queries = [r#"many ["core", "none"]"#, r#"one "none""#];
    assert_eq!(store.0.queries(), queries);
}

#[tokio::test(start_paused = true)]
async fn an_absent_key_runs_the_body_if_another_spelling_got_a_row() {
    lookups! {
        keyed -> Option: (rows, row_key = |row| row.team);
        grouped -> Vec: (rows, group_by = |row| row.team);
    }
    let (store, teams) = (Store::new(), ["Core", "core", "none", "NONE"]);
    let queries = [r#"many ["Core", "core", "none", "NONE"]"#, r#"one "Core""#];
    let members = spawn_each(teams, |team| keyed(store, team)).await;
    assert_eq!(members, teams.map(first));
    assert_eq!(store.0.queries(), queries);
    let groups = spawn_each(teams, |team| grouped(store, team)).await;
    assert_eq!(groups, teams.map(|team| select(&[team])));
    assert_eq!(store.0.queries(), queries);
}

#[tokio::test(start_paused = true)]
async fn a_row_never_goes_to_another_spelling() {
    #[request_collapser(batch = async |_| [("core", 1), ("Core", 2)])]
    async fn exact(team: &str) -> Option<u64> {
        assert_eq!(team, "CORE");
        None
    }

    let found = spawn_each(["Core", "CORE", "core"], exact).await;
    assert_eq!(found, [Some(2), None, Some(1)]);
}

#[tokio::test(start_paused = true)]
async fn a_list_runs_the_body_if_rows_came_in_another_spelling() {
    lookups! {
        grouped -> Vec: (rows, group_by = |row| row.team);
        falling_back -> Vec: (rows, group_by = |row| row.team, on_missing = fallback);
    }
    let (store, teams) = (Store::new(), ["web", "Web", "docs"]);
    let groups = spawn_each(teams, |team| grouped(store, team)).await;
    assert_eq!(groups, teams.map(|team| select(&[team])));
    let many = r#"many ["web", "Web", "docs"]"#;
    assert_eq!(store.0.queries(), [many, r#"one "Web""#, r#"one "web""#]);

    let teams = ["web", "docs"];
    let groups = spawn_each(teams, |team| falling_back(store, team)).await;
    assert_eq!(groups, teams.map(|team| select(&[team])));
    assert_eq!(
        store.0.queries(),
        [r#"many ["web", "docs"]"#, r#"one "web""#]
    );
}

#[tokio::test(start_paused = true)]
async fn an_integer_may_be_respelt_too() {
    const DAY: u64 = 86_400;

    #[request_collapser(batch = "rates", context(db))]
    async fn rate(db: &Db, time: u64) -> Option<u64> {
        db.log("one", time).await;
        Some(time / DAY)
    }

    async fn rates(db: &Db, times: &[u64]) -> HashMap<u64, u64> {
        db.log("many", times).await;
        times
            .iter()
            .map(|time| (time / DAY * DAY, time / DAY))
            .collect()
    }

    let db = leak(Db::new());
    assert_eq!(rate(db, DAY + 1).await, Some(1));
    assert_eq!(db.queries(), ["many [86401]", "one 86401"]);
    // No key of this batch is stray, so only the memory of the last one saves the second.
    assert_eq!(
        spawn_each([0, 1], |time| rate(db, time)).await,
        [Some(0); 2]
    );
    assert_eq!(db.queries(), ["many [0, 1]", "one 1"]);
}

#[tokio::test(start_paused = true)]
async fn after_a_stray_key_that_is_like_no_other_any_list_may_be_short() {
    /// The store takes all times of one ten for the same.
    fn events(times: &[u64]) -> Vec<u64> {
        let is_asked = |event: &u64| times.iter().any(|time| time / 10 == event / 10);
        [10, 11].into_iter().filter(is_asked).collect()
    }

    #[request_collapser(batch = async |times| events(&times), group_by = |event| event)]
    async fn events_near(time: u64) -> Vec<u64> {
        events(&[time])
    }

    assert_eq!(events_near(10).await, [10, 11]);
    assert_eq!(spawn_each([10, 11], events_near).await, [[10, 11]; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_can_say_none_has_not_answered_the_keys_that_it_leaves_out() {
    #[request_collapser(batch = "first_two", context(db))]
    async fn plain(db: &Db, id: u64) -> Option<Row> {
        db.one(id).await
    }

    #[request_collapser(batch = async |ids| first_two(db, &ids).await.into_iter().map(|(id, row)| (id, Res::Ok(row))), context(db), match_by = |id| id)]
    async fn matched(db: &Db, id: u64) -> Res<Option<Row>> {
        Ok(db.one(id).await)
    }

    async fn first_two(db: &Db, ids: &[u64]) -> Vec<(u64, Option<Row>)> {
        let mut rows = db.map(ids).await;
        ids[..2].iter().map(|id| (*id, rows.remove(id))).collect()
    }

    let (db, ids) = (leak(Db::new()), [1, ABSENT, 2]);
    let expected = [Some(row(1)), None, Some(row(2))];
    assert_eq!(spawn_each(ids, |id| plain(db, id)).await, expected);
    assert_eq!(db.queries(), ["many [1, 404, 2]", "one 2"]);
    assert_eq!(
        spawn_each(ids, |id| matched(db, id)).await,
        expected.map(Ok)
    );
    assert_eq!(db.queries(), ["many [1, 404, 2]", "one 2"]);
}

#[tokio::test(start_paused = true)]
async fn a_none_is_doubted_in_a_map_but_not_in_its_position() {
    #[request_collapser(batch = async |_| [("core", Some(1)), ("Core", None)])]
    async fn mapped(_team: &str) -> Option<u64> {
        Some(1)
    }

    #[request_collapser(batch = async |_| vec![Some(1), None], positional)]
    async fn in_order(team: &str) -> Option<u64> {
        unreachable!("{team} is in the batch")
    }

    assert_eq!(spawn_each(["core", "Core"], mapped).await, [Some(1); 2]);
    assert_eq!(
        spawn_each(["core", "Core"], in_order).await,
        [Some(1), None]
    );
}

#[tokio::test(start_paused = true)]
async fn match_by_answers_every_spelling_from_one_batch() {
    let (store, teams) = (Store::new(), ["Core", "core", "DOCS", "none", "NONE"]);
    let expected = teams.map(first);
    assert_eq!(
        spawn_each(teams, |team| keyed_by_form(store, team)).await,
        expected
    );
    assert_eq!(
        spawn_each(teams, |team| paired_by_form(store, team)).await,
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
    let groups = spawn_each(teams, |team| grouped_by_form(store, team)).await;
    assert_eq!(groups, teams.map(|team| select(&[team])));
    assert_eq!(groups[0].len(), 2);
    assert_eq!(store.0.queries(), [r#"many ["web", "WEB", "none"]"#]);
}

#[tokio::test(start_paused = true)]
async fn two_rows_of_one_form_send_each_spelling_to_the_body() {
    let (store, teams) = (Store::new(), ["web", "WEB"]);
    let answers = spawn_each(teams, |team| keyed_by_form(store, team)).await;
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

use async_graphql::{
    ComplexObject, Context, EmptyMutation, EmptySubscription, Object, Result, Schema, SimpleObject,
};
use collapse_runtime::request_collapser;

use crate::support::*;

struct Query(&'static Db);

#[Object]
impl Query {
    #[request_collapser(batch = |ids| self.0.map(&ids))]
    async fn bare(&self, id: u64) -> Option<String> {
        self.0.one(id).await
    }

    #[request_collapser(batch = "labels", key = id)]
    async fn label(&self, #[graphql(default = "#")] prefix: String, id: u64) -> Result<String> {
        Ok(prefix + &self.0.one(id).await.ok_or("no such row")?)
    }

    #[graphql(skip)]
    async fn labels(&self, prefix: String, ids: &[u64]) -> Vec<(u64, String)> {
        let rows = self.0.map(ids).await.into_iter();
        rows.map(|(id, row)| (id, format!("{prefix}{row}")))
            .collect()
    }

    #[request_collapser(
        batch = |ids| ctx.data_unchecked::<&Db>().map(&ids),
        context(ctx),
        scope = global
    )]
    async fn from_data(&self, ctx: &Context<'_>, id: u64) -> Option<String> {
        ctx.data_unchecked::<&Db>().one(id).await
    }

    async fn shelves(&self) -> Vec<Shelf> {
        [1, 2].map(|number| Shelf { number, db: self.0 }).into()
    }
}

#[derive(SimpleObject)]
#[graphql(complex)]
struct Shelf {
    number: u64,
    #[graphql(skip)]
    db: &'static Db,
}

#[ComplexObject]
impl Shelf {
    #[request_collapser(batch = |ids| self.db.map(&ids), scope = global)]
    async fn name(&self, id: u64) -> Option<String> {
        self.db.one(id).await
    }
}

/// The data or else the errors, and what reached the backend.
async fn execute(query: &str) -> (String, Vec<String>) {
    let db: &Db = Box::leak(Box::new(Db::new()));
    let schema = Schema::build(Query(db), EmptyMutation, EmptySubscription);
    let response = schema.data(db).finish().execute(query).await;
    let text = match response.errors.first() {
        Some(error) => error.message.clone(),
        None => response.data.to_string(),
    };
    (text, db.queries())
}

#[tokio::test(start_paused = true)]
async fn a_resolver_without_a_context_batches() {
    let (data, queries) = execute("{ a: bare(id: 1) b: bare(id: 404) }").await;
    assert_eq!(data, r#"{a: "row 1", b: null}"#);
    assert_eq!(queries, ["many [1, 404]"]);
}

#[tokio::test(start_paused = true)]
async fn a_named_batch_method_gets_only_the_arguments_that_were_written() {
    let (data, queries) = execute("{ a: label(id: 1) b: label(id: 2) }").await;
    assert_eq!(data, r##"{a: "#row 1", b: "#row 2"}"##);
    assert_eq!(queries, ["many [1, 2]"]);
}

#[tokio::test(start_paused = true)]
async fn the_body_gives_a_resolvers_own_error() {
    let (error, queries) = execute("{ a: label(id: 1) b: label(id: 404) }").await;
    assert_eq!(error, "no such row");
    assert_eq!(queries, ["many [1, 404]", "one 404"]);
}

#[tokio::test(start_paused = true)]
async fn a_resolver_with_a_context_batches() {
    let (data, queries) = execute("{ a: fromData(id: 1) b: fromData(id: 2) }").await;
    assert_eq!(data, r#"{a: "row 1", b: "row 2"}"#);
    assert_eq!(queries, ["many [1, 2]"]);
}

#[tokio::test(start_paused = true)]
async fn the_fields_of_several_parents_share_a_batch() {
    let (data, queries) = execute("{ shelves { name(id: 7) } }").await;
    assert_eq!(data, r#"{shelves: [{name: "row 7"}, {name: "row 7"}]}"#);
    assert_eq!(queries, ["many [7]"]);
}

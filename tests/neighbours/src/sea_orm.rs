//! sea-orm passes pools and transactions alike, by `&`. This test starts a PostgreSQL cluster.

use collapse_runtime::{request_collapser, testing};
use sea_orm::entity::prelude::*;
use sea_orm::{Database, DatabaseExecutor, TransactionTrait};

use crate::cluster::Cluster;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "notes")]
pub struct Model {
    #[sea_orm(primary_key)]
    id: i64,
    text: String,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}

#[request_collapser(
    batch = |ids| Entity::find().filter(Column::Id.is_in(ids)).all(db),
    row_key = |note| note.id,
    context(db: DatabaseConnection),
    scope = global
)]
async fn note(db: &impl ConnectionTrait, id: i64) -> Result<Option<Model>, DbErr> {
    Entity::find_by_id(id).one(db).await
}

#[request_collapser(
    batch = |ids| Entity::find().filter(Column::Id.is_in(ids)).all(db),
    row_key = |note| note.id,
    context(db),
    scope = global,
    when = !db.is_transaction()
)]
async fn note_by_enum(db: &DatabaseExecutor<'_>, id: i64) -> Result<Option<Model>, DbErr> {
    Entity::find_by_id(id).one(db).await
}

#[test]
fn the_recipe_shows_this_code() {
    let recipes = include_str!("../../../docs/recipes.md");
    let (_, recipe) = recipes.split_once("## Transactions").unwrap();
    let (_, code) = recipe
        .split("```")
        .nth(1)
        .unwrap()
        .split_once('\n')
        .unwrap();
    assert!(code.contains("ConnectionTrait") && include_str!("sea_orm.rs").contains(code));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn clones_of_a_pool_share_a_batch_and_each_transaction_reads_its_own_rows() {
    let cluster = Cluster::start();
    let pool = Database::connect(&cluster.url).await.unwrap();
    let create = "CREATE TABLE notes (id bigint PRIMARY KEY, text text NOT NULL);
        INSERT INTO notes VALUES (1, 'committed'), (2, 'other')";
    pool.execute_unprepared(create).await.unwrap();
    let (writer, reader) = tokio::try_join!(pool.begin(), pool.begin()).unwrap();
    let update = "UPDATE notes SET text = 'draft' WHERE id = 1";
    writer.execute_unprepared(update).await.unwrap();
    let (clone, watch) = (pool.clone(), testing::strict());
    let assert_texts = |notes: [Option<Model>; 4]| {
        let texts = notes.map(|note| note.unwrap().text);
        assert_eq!(texts, ["draft", "committed", "committed", "other"]);
    };

    let notes = tokio::try_join!(
        note(&writer, 1),
        note(&reader, 1),
        note(&pool, 1),
        note(&clone, 2)
    );
    assert_texts(notes.unwrap().into());
    assert_eq!((watch.queries(), watch.bodies()), (3, 2));

    let [writer, reader] = [&writer, &reader].map(DatabaseExecutor::from);
    let [pool, clone] = [&pool, &clone].map(DatabaseExecutor::from);
    let notes = tokio::try_join!(
        note_by_enum(&writer, 1),
        note_by_enum(&reader, 1),
        note_by_enum(&pool, 1),
        note_by_enum(&clone, 2),
    );
    assert_texts(notes.unwrap().into());
    assert_eq!((watch.queries(), watch.bodies()), (6, 4));
}

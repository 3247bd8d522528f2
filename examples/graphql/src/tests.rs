use async_graphql::value;
use collapse_runtime::testing;

use super::*;

async fn shop() -> (Arc<Database>, Ways) {
    let db = Arc::new(Database::open(None).await.unwrap());
    let ways = ways(&db, Duration::from_millis(1));
    (db, ways)
}

#[tokio::test]
async fn every_way_gives_the_seeded_rows_and_the_same_absences() {
    let query = "{
        two: customer(id: 2) { name orders { id product { name } } }
        none: customer(id: 11) { orders { id } }
        unknown: customer(id: 2001) { name }
        withdrawn: customer(id: 68) { orders { id product { name } } }
    }";
    let expected = value!({
        "two": { "name": "customer 2", "orders": [
            { "id": 11, "product": { "name": "product 7110" } },
            { "id": 12, "product": { "name": "product 13" } },
        ] },
        "none": { "orders": [] },
        "unknown": null,
        "withdrawn": { "orders": [
            { "id": 671, "product": null },
            { "id": 672, "product": { "name": "product 23" } },
        ] },
    });
    for (name, server) in shop().await.1 {
        assert_eq!(server(query.into()).await.data, expected, "{name}");
    }
}

/// Equal answers alone would not show this: a body gives the same answer as its batch.
#[tokio::test]
async fn each_level_of_a_request_is_one_batch_and_no_body_runs() {
    let (db, [_, _, (_, attribute)]) = shop().await;
    let products = db.products_ordered_by(10).await.unwrap();
    let watch = testing::strict();

    Workload::one_large(10).run(&attribute, &db).await.unwrap();

    assert_eq!(watch.batch_sizes("orders"), [10]);
    assert_eq!(watch.batch_sizes("product"), [products as usize]);
    assert_eq!(watch.bodies(), 0);
}

#[tokio::test]
async fn concurrent_requests_share_their_batches() {
    let (db, [_, _, (_, attribute)]) = shop().await;
    let watch = testing::strict();

    Workload::many_small(10).run(&attribute, &db).await.unwrap();

    assert_eq!(watch.batch_sizes("customer"), [10]);
    assert_eq!(watch.bodies(), 0);
}

#[tokio::test]
async fn a_bad_url_is_refused_without_repeating_its_password() {
    for (url, cause) in [
        ("mysql://me:secret@127.0.0.1/shop", "postgres://"),
        ("postgres://me:secret@127.0.0.1:x/shop", "invalid port"),
    ] {
        let error = format!("{:#}", Database::open(Some(url)).await.err().unwrap());
        assert!(
            error.contains(cause) && !error.contains("secret"),
            "{error}"
        );
    }
}

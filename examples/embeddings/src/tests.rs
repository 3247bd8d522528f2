//! These download the default model.

use collapse_runtime::testing;
use tokio::sync::OnceCell;

use super::*;

async fn model() -> &'static Arc<Model> {
    static MODEL: OnceCell<Arc<Model>> = OnceCell::const_new();
    MODEL
        .get_or_init(async || Arc::new(Model::load(DEFAULT_MODEL).await.unwrap()))
        .await
}

#[tokio::test]
async fn vectors_follow_meaning() {
    let model = model().await;
    let texts = [
        "A cat sleeps on the sofa.",
        "The kitten is napping on a couch.",
        "Interest rates rose again.",
    ];
    let vectors = model
        .embed(&texts.map(|text| model.tokenize(text).unwrap()))
        .unwrap();
    let [cat, kitten, rates] = vectors.try_into().unwrap();
    let cosine = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();

    assert!((cosine(&cat, &cat) - 1.0).abs() < 1e-4);
    assert!(cosine(&cat, &kitten) > 0.5 && cosine(&cat, &rates) < 0.2);
    assert!(!load::are_equal(&cat, &kitten));
}

#[tokio::test]
async fn texts_share_a_pass_within_their_bucket_and_the_token_budget() {
    let model = model().await;
    let way = Way::Attribute(Embedder::new(model, 1, BUCKET_TOKENS));
    // With its two marks, each long text has 64 tokens. Four fill a batch.
    let texts = [texts::distinct(6, 5..=6), texts::distinct(5, 62..=62)].concat();
    let samples = load::samples(model, &texts).unwrap();
    let watch = testing::strict();

    let run = load::run(&way, &samples, samples.len()).await.unwrap();

    let mut sizes = watch.batch_sizes(EMBED);
    sizes.sort();
    assert_eq!(sizes, [1, 4, 6]);
    assert_eq!((run.served, run.passes, watch.bodies()), (11, 3, 0));
}

#[tokio::test]
async fn an_empty_text_and_one_too_long_for_the_model_are_embedded() {
    let model = model().await;
    let texts = ["", &"word ".repeat(600)].map(|text| model.tokenize(text).unwrap());

    assert_eq!(texts.each_ref().map(Vec::len), [2, 256]);
    assert!(
        model
            .embed(&texts)
            .unwrap()
            .concat()
            .iter()
            .all(|x| x.is_finite())
    );
}

#[tokio::test]
async fn a_folder_without_a_model_is_named() {
    let error = Model::load("src").await.err().unwrap();
    assert_eq!(error.to_string(), "cannot read src/config.json");
}

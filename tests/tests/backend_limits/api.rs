//! A backend that measures texts, and records all that it was sent.

use std::sync::Arc;

pub use collapse_tests::backend::ms;
use collapse_tests::backend::{Act, Script};
use tokio::task::JoinHandle;

pub type Answer = Result<usize, String>;

/// Clones share their scripts. A batch is logged as its texts, with spaces between.
#[derive(Clone)]
pub struct Api {
    pub batches: Arc<Script<String>>,
    pub bodies: Arc<Script<String>>,
}

impl Api {
    /// Each batch does `act`, and each body succeeds at once.
    pub fn new(act: Act) -> Self {
        Self {
            batches: Arc::new(Script::new(vec![act])),
            bodies: Arc::default(),
        }
    }

    pub async fn one(&self, text: &str) -> Answer {
        let query = self.bodies.begin(text.to_owned());
        query.perform(text.len(), "refused".to_owned()).await
    }

    pub async fn many(&self, texts: &[String]) -> Result<Vec<usize>, String> {
        let lengths = texts.iter().map(String::len).collect();
        let query = self.batches.begin(texts.join(" "));
        query.perform(lengths, "refused".to_owned()).await
    }

    /// Starts a task for each word, as a server does for each client.
    pub fn clients<F>(&self, words: &str, call: fn(Self, String) -> F) -> Vec<JoinHandle<Answer>>
    where
        F: Future<Output = Answer> + Send + 'static,
    {
        let start = |word: &str| tokio::spawn(call(self.clone(), word.to_owned()));
        words.split(' ').map(start).collect()
    }
}

pub async fn answers(clients: Vec<JoinHandle<Answer>>) -> Vec<Answer> {
    let joined = futures::future::join_all(clients).await;
    joined.into_iter().map(Result::unwrap).collect()
}

/// Declares `async fn $function(api: Api, $text: String) -> Answer`, collapsed with these options.
macro_rules! measuring {
    ($function:ident($text:ident), $($options:tt)*) => {
        #[collapse_runtime::request_collapser(
            batch = |texts| api.many(&texts), positional, context(api), scope = global, $($options)*
        )]
        async fn $function(api: crate::api::Api, $text: String) -> crate::api::Answer {
            api.one(&$text).await
        }
    };
}
pub(crate) use measuring;

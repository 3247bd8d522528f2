//! A client of that API. Each annotated method is a plain one with an attribute on it.

use std::time::Duration;

use collapse_runtime::request_collapser;
use reqwest::header::RETRY_AFTER;
use reqwest::{Response, StatusCode};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("over quota")]
    OverQuota { retry_after: Option<Duration> },
    #[error("unknown id")]
    UnknownId,
    #[error("{0}")]
    Other(String),
}

pub struct Client {
    http: reqwest::Client,
    url: String,
}

impl Client {
    /// For a quota that is known. A request with an unknown id is halved until that id is alone.
    #[request_collapser(
        batch = "prices",
        positional,
        max_batch_size = 50,
        max_requests_per_second = 10,
        split_if = |error| *error == Error::UnknownId,
        on_error = Error::clone
    )]
    pub async fn paced_price(&self, id: u32) -> Result<u32, Error> {
        self.price(id).await
    }

    /// For a quota that only the API knows. Where others use it up too, write both options.
    #[request_collapser(
        batch = "prices",
        positional,
        max_batch_size = 50,
        retry_after = Error::retry_after
    )]
    pub async fn retried_price(&self, id: u32) -> Result<u32, Error> {
        self.price(id).await
    }

    /// No answer is older than its call.
    #[request_collapser(single_flight)]
    pub async fn fresh_rate(&self, currency: &str) -> Result<u32, Error> {
        self.rate(currency).await
    }

    #[request_collapser(single_flight, share_in_flight)]
    pub async fn shared_rate(&self, currency: &str) -> Result<u32, Error> {
        self.rate(currency).await
    }

    pub async fn price(&self, id: u32) -> Result<u32, Error> {
        let price = self.prices(&[id]).await?.pop();
        price.ok_or_else(|| Error::Other("the reply has no price".to_owned()))
    }

    async fn prices(&self, ids: &[u32]) -> Result<Vec<u32>, Error> {
        let ids = Vec::from_iter(ids.iter().map(u32::to_string)).join(",");
        Ok(self.get(&format!("prices/{ids}")).await?.json().await?)
    }

    pub async fn rate(&self, currency: &str) -> Result<u32, Error> {
        Ok(self.get(&format!("rates/{currency}")).await?.json().await?)
    }

    async fn get(&self, path: &str) -> Result<Response, Error> {
        let response = self.http.get(format!("{}/{path}", self.url)).send().await?;
        match response.status() {
            StatusCode::BAD_REQUEST => Err(Error::UnknownId),
            StatusCode::TOO_MANY_REQUESTS => {
                let header = response.headers().get(RETRY_AFTER);
                let seconds = header.and_then(|it| it.to_str().ok()?.parse().ok());
                let retry_after = seconds.map(Duration::from_secs);
                Err(Error::OverQuota { retry_after })
            }
            _ => Ok(response.error_for_status()?),
        }
    }

    pub fn new(url: &str) -> reqwest::Result<Self> {
        Ok(Self {
            http: reqwest::Client::builder().no_proxy().build()?,
            url: url.to_owned(),
        })
    }
}

impl Error {
    fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::OverQuota { retry_after } => *retry_after,
            Self::UnknownId | Self::Other(_) => None,
        }
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        Self::Other(error.to_string())
    }
}

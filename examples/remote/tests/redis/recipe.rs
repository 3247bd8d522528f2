use collapse_runtime::request_collapser;
use redis::RedisResult;
use redis::aio::MultiplexedConnection;

pub struct Cache(pub MultiplexedConnection);

impl Cache {
    #[request_collapser(batch = "mget", positional)]
    pub async fn get(&self, key: &str) -> RedisResult<Option<String>> {
        let mut connection = self.0.clone();
        redis::cmd("GET")
            .arg(key)
            .query_async(&mut connection)
            .await
    }

    async fn mget(&self, keys: &[&str]) -> RedisResult<Vec<Option<String>>> {
        let mut connection = self.0.clone();
        redis::cmd("MGET")
            .arg(keys)
            .query_async(&mut connection)
            .await
    }
}

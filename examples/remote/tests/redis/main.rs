//! The Redis recipe, against a `redis-server` that each test starts on a socket of its own.

mod recipe;

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use redis::{AsyncCommands, Client, InfoDict};
use tempfile::TempDir;
use tokio::time::sleep;

use crate::recipe::Cache;

struct Server {
    process: Child,
    directory: TempDir,
}

impl Server {
    fn start() -> Self {
        let directory = TempDir::new().unwrap();
        let process = Command::new("redis-server")
            .args(["--port", "0", "--unixsocket", "socket", "--save", ""])
            .current_dir(&directory)
            .stdout(Stdio::null())
            .spawn()
            .expect("redis-server is installed");
        Self { process, directory }
    }

    async fn connect(&self) -> Cache {
        let socket = self.directory.path().join("socket");
        let client = Client::open(format!("unix://{}", socket.display())).unwrap();
        for _ in 0..200 {
            match client.get_multiplexed_async_connection().await {
                Ok(connection) => return Cache(connection),
                Err(_) => sleep(Duration::from_millis(50)).await,
            }
        }
        panic!("redis-server did not start");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

/// How many `GET`s and `MGET`s the server has run.
async fn commands(cache: &Cache) -> [u32; 2] {
    let mut info = redis::cmd("INFO");
    let info: InfoDict = info
        .arg("commandstats")
        .query_async(&mut cache.0.clone())
        .await
        .unwrap();
    ["cmdstat_get", "cmdstat_mget"].map(|command| {
        let line: String = info.get(command).unwrap_or_else(|| "calls=0".to_owned());
        let calls = line.split(['=', ',']).nth(1);
        calls.unwrap().parse().unwrap()
    })
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn concurrent_gets_are_one_mget_and_each_has_its_own_answer() {
    let server = Server::start();
    let mut cache = server.connect().await;
    let () = cache
        .0
        .mset(&[("a", "1"), ("A", "2"), ("", "")])
        .await
        .unwrap();

    let get = |key| cache.get(key);
    let values = tokio::try_join!(get("a"), get("absent"), get("A"), get(""), get("a"));
    let some = |value: &str| Some(value.to_owned());
    assert_eq!(
        values.unwrap(),
        (some("1"), None, some("2"), some(""), some("1"))
    );
    assert_eq!(commands(&cache).await, [0, 1]);

    assert_eq!(
        (get("a").await.unwrap(), get("absent").await.unwrap()),
        (some("1"), None)
    );
    assert_eq!(commands(&cache).await, [0, 3]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_value_that_is_not_text_fails_only_its_own_caller() {
    let server = Server::start();
    let mut cache = server.connect().await;
    let () = cache
        .0
        .mset(&[("text", b"ok"), ("bytes", b"\xff\xfe")])
        .await
        .unwrap();

    let (text, bytes) = tokio::join!(cache.get("text"), cache.get("bytes"));
    assert_eq!(text.unwrap().as_deref(), Some("ok"));
    assert!(bytes.is_err());
    assert_eq!(commands(&cache).await, [2, 1]);
}

/// The recipe warns of this.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn mget_takes_a_key_of_another_type_for_absent_where_get_fails() {
    let server = Server::start();
    let mut cache = server.connect().await;
    let () = cache.0.lpush("list", "item").await.unwrap();

    assert_eq!(cache.get("list").await.unwrap(), None);
    let direct = cache.0.get::<_, Option<String>>("list").await;
    assert_eq!(direct.unwrap_err().code(), Some("WRONGTYPE"));
}

#[test]
fn the_docs_show_the_recipe_that_is_tested() {
    let (_, code) = include_str!("recipe.rs").split_once("\n\n").unwrap();
    assert!(include_str!("../../../../docs/recipes.md").contains(code));
}

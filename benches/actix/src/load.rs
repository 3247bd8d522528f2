//! Poisson arrivals over kept-alive connections, with every answer checked.
//!
//! Each connection has a thread, because tokio's timer would round arrivals to a millisecond, and
//! so hand the server ready-made batches.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand_distr::{Distribution, Exp};

const CONNECTIONS: u64 = 256;

/// Time for every thread to start and connect.
const LEAD_TIME: Duration = Duration::from_millis(500);

pub struct Load {
    pub elapsed: Duration,
    /// From sending each request to its answer, in ascending order.
    pub latencies: Vec<Duration>,
}

impl Load {
    pub fn percentile_ms(&self, percent: usize) -> f64 {
        let rank = (self.latencies.len() * percent).div_ceil(100);
        self.latencies[rank - 1].as_secs_f64() * 1e3
    }
}

pub fn run(address: SocketAddr, rate: u32, duration: Duration) -> Result<Load> {
    let gaps = Exp::new(f64::from(rate) / CONNECTIONS as f64)?;
    let start = Instant::now() + LEAD_TIME;
    let spawn = |number| {
        let arrivals = gaps
            .sample_iter(StdRng::seed_from_u64(number))
            .scan(start, |at, gap| {
                *at += Duration::from_secs_f64(gap);
                Some(*at)
            })
            .take_while(move |at| *at < start + duration);
        let ids = (number..).step_by(CONNECTIONS as usize);
        thread::spawn(move || client(address, arrivals.zip(ids)))
    };
    let mut latencies = Vec::new();
    for client in Vec::from_iter((0..CONNECTIONS).map(spawn)) {
        latencies.extend(client.join().expect("a client does not panic")?);
    }
    latencies.sort_unstable();
    let elapsed = start.elapsed();
    Ok(Load { elapsed, latencies })
}

/// A request that is due while the last is still open goes right after it, so the rate holds.
fn client(
    address: SocketAddr,
    requests: impl Iterator<Item = (Instant, u64)>,
) -> Result<Vec<Duration>> {
    let mut connection = BufReader::new(TcpStream::connect(address)?);
    let mut latencies = Vec::new();
    for (due, id) in requests {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        let sent = Instant::now();
        let answer = get(&mut connection, id)?;
        latencies.push(sent.elapsed());
        ensure!(answer == (id * 2).to_string(), "{id} got {answer:?}");
    }
    Ok(latencies)
}

fn get(connection: &mut BufReader<TcpStream>, id: u64) -> Result<String> {
    let request = format!("GET /{id} HTTP/1.1\r\nhost: localhost\r\n\r\n");
    connection.get_mut().write_all(request.as_bytes())?;
    let mut length = None;
    for line in connection.by_ref().lines() {
        let line = line?;
        if line.is_empty() {
            break;
        } else if let Some(value) = line.strip_prefix("content-length: ") {
            length = Some(value.parse()?);
        }
    }
    let mut body = vec![0; length.context("the reply has no length")?];
    connection.read_exact(&mut body)?;
    Ok(String::from_utf8(body)?)
}

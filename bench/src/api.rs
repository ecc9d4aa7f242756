//! Enqueues through the HTTP API, beside the same server's liveness route and the Rust library.

use std::net::SocketAddr;
use std::time::Instant;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::contender::{Contender, System};
use crate::race::spread;
use crate::rig::{Rig, until};

const TOKEN: &str = "benchmark";
const CONNECTIONS: usize = 64;
const REQUESTS: usize = 64_000;
const BULK: usize = 1000;
const BULK_JOBS: usize = 200_000;

pub fn run(rig: &mut Rig, rounds: usize) {
    let library = Contender::new(System::Ackline, BULK_JOBS);
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let _server = rig.serve(&library, address, TOKEN);
    until(|| std::net::TcpStream::connect(address).is_ok());
    let job = format!(r#"{{"payload":"{}"}}"#, library.text());
    let bulk = format!(r#"{{"jobs":[{}]}}"#, vec![job.as_str(); BULK].join(","));
    let mut rates = Vec::new();
    for _ in 0..rounds {
        let mut rate = |request: String, connections, requests, jobs| {
            rig.empty();
            let rate = rig.runtime.block_on(load(address, request, connections, requests));
            assert_eq!(rig.unfinished(System::Ackline), jobs);
            rate
        };
        let liveness =
            rate("GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n".to_owned(), CONNECTIONS, REQUESTS, 0);
        let single = rate(post("jobs", &job), CONNECTIONS, REQUESTS, REQUESTS);
        let many = rate(post("bulk", &bulk), 1, BULK_JOBS / BULK, BULK_JOBS) * BULK as f64;
        rig.empty();
        rates.push([
            [single, liveness],
            [many, BULK_JOBS as f64 / rig.fill(&library, BULK).as_secs_f64()],
        ]);
    }
    println!("\nThe HTTP API");
    for (index, [ours, other]) in
        [["single enqueues", "/healthz"], ["jobs in bulk", "the library"]].iter().enumerate()
    {
        let median = |side: usize| spread(rates.iter().map(|round| round[index][side]))[1];
        let [low, ratio, high] =
            spread(rates.iter().map(|round| round[index][0] / round[index][1]));
        println!(
            "{ours}: {:.0}/s, {other}: {:.0}/s, ratio {ratio:.2} ({low:.2}-{high:.2})",
            median(0),
            median(1)
        );
    }
}

fn post(route: &str, body: &str) -> String {
    let headers =
        format!("Host: a\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {}", body.len());
    format!("POST /api/v1/queues/q/{route} HTTP/1.1\r\n{headers}\r\n\r\n{body}")
}

/// Gives requests per second. A full HTTP client would take more of the two cores than the server, and so
/// hide the difference between the routes.
async fn load(address: SocketAddr, request: String, connections: usize, requests: usize) -> f64 {
    let (started, mut clients) = (Instant::now(), JoinSet::new());
    for _ in 0..connections {
        let request = request.clone();
        clients.spawn(async move {
            let mut socket = BufReader::new(TcpStream::connect(address).await.unwrap());
            for _ in 0..requests / connections {
                socket.write_all(request.as_bytes()).await.unwrap();
                let mut head = String::new();
                while socket.read_line(&mut head).await.unwrap() > 2 {}
                assert!(head.starts_with("HTTP/1.1 20"), "{head}");
                let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
                socket.read_exact(&mut vec![0; length.unwrap().parse().unwrap()]).await.unwrap();
            }
        });
    }
    clients.join_all().await;
    requests as f64 / started.elapsed().as_secs_f64()
}

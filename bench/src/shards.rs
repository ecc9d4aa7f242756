//! One queue on one node of a cluster, beside the same jobs spread over a queue on each of three nodes.
//!
//! The nodes share this machine's cores, so capacity is counted by the CPU of the busiest node.

use std::path::Path;
use std::time::Duration;

use crate::contender::{Contender, System};
use crate::race::spread;
use crate::rig::{Rig, until};

const JOBS: usize = 600_000;
const SLOTS: usize = 16_384;

pub fn run(server: &Path, rounds: usize) {
    let mut nodes = [(); 3].map(|()| start_node(server));
    let first = nodes[0].call::<(String, String)>(&["CONFIG", "GET", "cluster-port"]).1;
    let port = nodes[0].port;
    for (at, node) in nodes.iter_mut().enumerate() {
        node.call::<()>(("CLUSTER", "ADDSLOTSRANGE", at * SLOTS / 3, (at + 1) * SLOTS / 3 - 1));
        node.call::<()>(("CLUSTER", "MEET", "127.0.0.1", port, &first));
    }
    for node in &mut nodes {
        until(|| node.call::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok"));
    }
    let mut on_node = |at: usize| {
        let mut names = (0..).map(|number| format!("orders-{number}"));
        names
            .find(|name| nodes[0].call::<usize>(("CLUSTER", "KEYSLOT", name)) * 3 / SLOTS == at)
            .unwrap()
    };
    let queues = [0, 1, 2].map(&mut on_node);
    let [least, median, most] =
        spread((0..rounds).map(|_| drain(&mut nodes, &queues[..1]) / drain(&mut nodes, &queues)));
    println!("\nThree nodes have {median:.2} ({least:.2}-{most:.2}) times the capacity of one");
}

fn start_node(server: &Path) -> Rig {
    let bus = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    Rig::start(server, &["--cluster-enabled", "yes", "--cluster-port", &bus.to_string()])
}

/// Gives the seconds of CPU of the busiest node.
fn drain(nodes: &mut [Rig], queues: &[String]) -> f64 {
    nodes.iter_mut().for_each(Rig::empty);
    let contender = Contender { queues: queues.to_vec(), ..Contender::new(System::Ackline, 0) };
    let job = ackline::NewJob::raw(serde_json::to_vec(&contender.text()).unwrap());
    nodes[0].runtime.block_on(async {
        let client = ackline::Client::connect(&*nodes[0].url).await.unwrap();
        for queue in queues.iter().cycle().take(JOBS / 10_000) {
            client.enqueue_all(queue, vec![job.clone(); 10_000]).await.unwrap();
        }
    });
    let before = Vec::from_iter(nodes.iter_mut().map(Rig::cpu));
    let _worker = nodes[0].worker(&contender);
    for (node, queue) in nodes.iter_mut().zip(queues) {
        until(|| {
            // Each look costs the node CPU.
            std::thread::sleep(Duration::from_millis(100));
            node.call::<usize>(("XLEN", format!("ackline:{{{queue}}}"))) == 0
        });
    }
    nodes.iter_mut().zip(before).map(|(node, before)| node.cpu() - before).fold(0.0, f64::max)
}

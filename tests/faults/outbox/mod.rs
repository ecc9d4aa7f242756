//! The fault run of the outbox: transactions of every kind, three relays, and a seeded series of faults.

mod audit;
mod producers;

use std::process::{Child, Command};
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use rustix::process::{Pid, Signal, kill_process};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::database::Database;
use crate::local::Local;
use crate::proxy::Proxy;

const RELAYS: usize = 3;
const FAULT_GAP: Duration = Duration::from_millis(300);

#[derive(Parser)]
pub struct Args {
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many are to be committed
    #[arg(long, default_value_t = 200_000)]
    rows: u64,
    #[arg(long, default_value_t = 100)]
    faults: u32,
    /// Make every second fault a crash of the database
    #[arg(long)]
    crashes: bool,
    #[arg(long, default_value = "postgres", value_parser = ["postgres", "mysql", "sqlite"])]
    database: String,
}

/// A relay, with a proxy of its own before each server.
struct Relay {
    command: Command,
    child: Child,
    links: [Proxy; 2],
    ports: [u16; 2],
}

impl Relay {
    async fn start(redis: &Local, database: &Database) -> Self {
        let ports = [redis.port, database.port];
        let links = [Proxy::to(ports[0]).await, Proxy::to(ports[1]).await];
        let mut command = command(
            &["run", "--log", "error", "--redis", &links[0].url()],
            &database.url_at(links[1].port()),
        );
        Self { child: command.spawn().unwrap(), command, links, ports }
    }

    fn restart(&mut self) {
        self.kill();
        self.child = self.command.spawn().unwrap();
    }

    fn kill(&mut self) {
        assert!(
            std::thread::panicking() || self.child.try_wait().unwrap().is_none(),
            "a relay has exited"
        );
        _ = self.child.kill();
        _ = self.child.wait();
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.kill();
    }
}

pub fn command(args: &[&str], database: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ackline"));
    command.arg("outbox").args(args).env("ACKLINE_DATABASE", database);
    command
}

/// Gives whether the audit has found nothing wrong.
pub async fn run(args: Args) -> bool {
    let mut chance = fastrand::Rng::with_seed(args.seed);
    let mut database = Database::start(args.database.leak()).await;
    let mut redis = Local::start(&["--appendonly", "yes"]).await;
    assert!(command(&["install"], &database.url()).output().unwrap().status.success());
    database.execute("CREATE TABLE orders (number BIGINT NOT NULL)").await;
    let mut relays = Vec::new();
    for _ in 0..RELAYS {
        relays.push(Relay::start(&redis, &database).await);
    }
    let (progress, tally) = (watch::Sender::new(0), Arc::new(producers::Tally::default()));
    let producers = producers::start(&database, args.rows, &progress, &tally, &mut chance);

    for number in 1..=args.faults {
        // The producers keep pace with the faults, so that each fault meets a load.
        let allowed = args.rows * u64::from(number) / u64::from(args.faults);
        progress.send_replace(allowed);
        crate::until("the producers", async || {
            tally.committed() + args.rows / u64::from(args.faults) / 2 >= allowed
        })
        .await;
        let (relay, link) = (&mut relays[chance.usize(..RELAYS)], chance.usize(..2));
        match number % 12 {
            _ if args.crashes && number % 2 == 0 => database.restart().await,
            4 => redis.restart().await,
            10 => database.restart().await,
            1 | 7 => relays.iter_mut().for_each(Relay::restart),
            2 | 8 => relay.restart(),
            // SQLite's lock would stay with it, and stop the producers too.
            3 if database.kind != "sqlite" => {
                relay.signal(Signal::STOP);
                sleep(3 * FAULT_GAP).await;
                relay.signal(Signal::CONT);
            }
            3 | 5 | 9 => {
                relay.links[link].freeze(true);
                sleep(3 * FAULT_GAP).await;
                relay.links[link].freeze(false);
            }
            6 => relay.links[link].point_at(Some(relay.ports[link])),
            _ => {
                for relay in &relays {
                    relay.links[0].drop_reply_to("order:");
                    relay.links[1].drop_reply_to("relayed = 1");
                }
            }
        }
        sleep(FAULT_GAP.mul_f64(chance.f64())).await;
    }
    producers.join_all().await;
    println!("seed {}, {}, {} faults\n{tally}", args.seed, database.kind, args.faults);
    audit::audit(&database, &redis).await
}

//! What the worker processes have in common.

use std::time::SystemTime;

use crate::contender::Contender;

/// Works as the contender in `BENCH_WORKER`, until it is killed.
pub fn serve(work: impl AsyncFnOnce(&Contender)) {
    let contender: Contender =
        serde_json::from_str(&std::env::var("BENCH_WORKER").unwrap()).unwrap();
    let mut runtime = match contender.single_thread {
        true => tokio::runtime::Builder::new_current_thread(),
        false => tokio::runtime::Builder::new_multi_thread(),
    };
    runtime.enable_all().build().unwrap().block_on(work(&contender));
}

pub fn micros_now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64
}

pub fn report_latency(payload: &[u8]) {
    println!("{}", micros_now() - str::from_utf8(payload).unwrap().parse::<u64>().unwrap());
}

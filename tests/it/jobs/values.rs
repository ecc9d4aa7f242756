//! A Rust value arrives equal, or is refused with the name of its field. `VALUE_SEEDS=0..1000` tries more.

use std::collections::BTreeMap;
use std::time::Duration;

use ackline::{Context, Failure, Handler, Handlers, Job, NewJob, State};
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::support::{QUEUE, Rig, assert_has, within};

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Part {
    Nothing,
    Whole(i128),
    Float(f64),
    Small(f32),
    Text(String),
    Maybe(Option<f64>),
    Twice(Option<Option<bool>>),
    Pair(Box<Part>, char),
    List(Vec<Part>),
    Table { rows: BTreeMap<u64, Part> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Order {
    cart: Part,
}

impl Job for Order {
    const TYPE: &str = "echo";
}

fn float(rng: &mut Rng) -> f64 {
    let odd = [f64::NAN, f64::INFINITY, -0.0, f64::MAX, f64::MIN_POSITIVE, 1e21, 0.1 + 0.2];
    if rng.u8(..4) == 0 { rng.choice(odd).unwrap() } else { f64::from_bits(rng.u64(..)) }
}

fn part(rng: &mut Rng, depth: u8) -> Part {
    let size = rng.usize(..4);
    match rng.u8(..if depth == 0 { 7 } else { 12 }) {
        0 => Part::Nothing,
        1 => Part::Whole(rng.i128(..) >> rng.u8(..128)),
        2 => Part::Float(float(rng)),
        3 => Part::Small(float(rng) as f32),
        4 => Part::Text((0..size).flat_map(|_| [rng.char(..), rng.char('\0'..'~')]).collect()),
        5 => Part::Maybe(rng.bool().then(|| float(rng))),
        6 => Part::Twice(rng.bool().then(|| rng.bool().then(|| rng.bool()))),
        7 => Part::Pair(part(rng, depth - 1).into(), rng.char(..)),
        8 | 9 => Part::List((0..size).map(|_| part(rng, depth - 1)).collect()),
        _ => Part::Table { rows: (0..size).map(|_| (rng.u64(..), part(rng, depth - 1))).collect() },
    }
}

fn order(seed: u64) -> Order {
    Order { cart: part(&mut Rng::with_seed(seed), 3) }
}

/// Whether JSON has a form for it, which is worked out here without the code under test.
fn has_json_form(part: &Part) -> bool {
    match part {
        Part::Float(number) | Part::Maybe(Some(number)) => number.is_finite(),
        Part::Small(number) => number.is_finite(),
        Part::Twice(Some(None)) => false,
        Part::Pair(first, _) => has_json_form(first),
        Part::List(items) => items.iter().all(has_json_form),
        Part::Table { rows } => rows.values().all(has_json_form),
        _ => true,
    }
}

/// What a handler has got is compared by its debug form, which tells every float from every other.
fn handlers() -> Handlers {
    let stored = async |seed: u64, context: Context| {
        let workflow = context.workflow();
        let result: Order = workflow.step("make", async { Ok(order(seed)) }).await?;
        workflow.sleep("replay", Duration::from_millis(1)).await;
        Ok(format!("{result:?}"))
    };
    let signalled = async |_: u64, context: Context| {
        Ok(format!("{:?}", context.workflow().wait_for_signal::<Order>("go").await?))
    };
    Handlers::new()
        .on(async |order: Order, _| Ok::<_, Failure>(format!("{order:?}")))
        .handle("output", Handler::new(async |seed: u64, _| Ok(order(seed))))
        .handle("step", Handler::new(stored))
        .handle("signal", Handler::new(signalled))
}

/// Sends the seed's value in every way, and gives for each what has arrived, or why nothing has.
async fn trips(rig: &Rig, seed: u64) -> [Result<String, String>; 4] {
    let (client, value) = (&rig.client, order(seed));
    let job = |job_type| NewJob::raw(seed.to_string()).job_type(job_type);
    let argument = async { client.enqueue_and_wait(QUEUE, &value).await?.result::<String>() };
    let output = async {
        let outcome = client.enqueue_and_wait(QUEUE, job("output")).await?;
        assert_eq!(outcome.state, State::Succeeded, "seed {seed}");
        outcome.result::<Order>().map(|order| format!("{order:?}"))
    };
    let step = async { client.enqueue_and_wait(QUEUE, job("step")).await?.result() };
    let signal = async {
        let id = client.enqueue(QUEUE, job("signal")).await?.id;
        client.enqueue(QUEUE, NewJob::signal(&id, "go", &value)).await?;
        client.wait(QUEUE, &id).await?.result()
    };
    let results: [_; 4] = tokio::join!(argument, output, step, signal).into();
    results.map(|result| result.map_err(|error| error.to_string()))
}

#[tokio::test]
async fn a_value_arrives_equal_as_an_argument_an_output_a_step_and_a_signal_or_is_refused() {
    let rig = Rig::start().await;
    rig.embed(handlers(), |worker| worker.concurrency(100));
    let range = std::env::var("VALUE_SEEDS").unwrap_or("0..300".to_owned());
    let (first, end) = range.split_once("..").unwrap();
    let (seeds, mut refused) = (Vec::from_iter(first.parse().unwrap()..end.parse().unwrap()), 0);
    for seeds in seeds.chunks(50) {
        let all = futures_util::future::join_all(seeds.iter().map(|seed| trips(&rig, *seed)));
        for (seed, results) in seeds.iter().zip(within("the values", all).await) {
            let value = order(*seed);
            refused += usize::from(!has_json_form(&value.cart));
            for result in results {
                match has_json_form(&value.cart) {
                    true => assert_eq!(result, Ok(format!("{value:?}")), "seed {seed}"),
                    false => assert!(
                        result.as_ref().is_err_and(|why| why.contains("cart")),
                        "seed {seed}: {result:?}"
                    ),
                }
            }
        }
    }
    assert!(0 < refused && refused < seeds.len() / 2, "{refused}");
}

#[tokio::test]
async fn a_value_that_is_too_deep_to_be_read_again_is_refused() {
    let rig = Rig::start().await;
    rig.embed(handlers(), |worker| worker);
    let nested = |levels| Order {
        cart: (0..levels).fold(Part::Nothing, |inner, _| Part::List(vec![inner])),
    };
    assert_eq!(
        rig.client.enqueue_and_wait(QUEUE, &nested(63)).await.unwrap().state,
        State::Succeeded
    );
    assert_has(
        rig.client.enqueue(QUEUE, &nested(64)).await.unwrap_err().to_string(),
        "nested too deeply",
    );
}

#[tokio::test]
async fn a_field_or_a_variant_that_the_handler_does_not_know_yet_snoozes_the_job() {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Strict {}
    let rig = Rig::start().await;
    rig.embed(handlers().handle("strict", Handler::new(async |_: Strict, _| Ok(()))), |worker| {
        worker
    });
    for (job_type, payload) in [("strict", r#"{"coupon":1}"#), ("echo", r#"{"cart":"Coupon"}"#)] {
        let id = rig.xadd(&[("type", job_type), ("payload", payload)]).await;
        assert_eq!(rig.wait_state(&id, State::Retrying).await.attempts, 0);
    }
    assert_has(
        rig.death(&rig.xadd(&[("type", "echo"), ("payload", "{}")]).await).await,
        "missing field",
    );
}

//! Several engines on a model of the store, under seeded faults. Nothing here reads a clock, so a seed
//! always gives the same run. `SIMULATION_SEEDS=FROM..TO` chooses other seeds.

mod faults;
mod worker;
mod world;

use std::ops::Range;
use std::panic::catch_unwind;

use self::faults::Flaw;
use self::world::World;

fn seeds() -> Range<u64> {
    let Ok(given) = std::env::var("SIMULATION_SEEDS") else { return 0..2000 };
    let (from, to) = given.split_once("..").expect("SIMULATION_SEEDS is FROM..TO");
    from.parse().unwrap()..to.parse().unwrap()
}

/// The first seed that breaks an invariant, and how.
fn first_failure(mut seeds: Range<u64>, flaw: Option<Flaw>) -> Option<String> {
    seeds.find_map(|seed| {
        let ended = catch_unwind(|| World::new(seed, flaw).run());
        let why = ended.unwrap_or_else(|_| Err("the engine panicked".to_owned())).err()?;
        Some(format!("{why}. Repeat it with SIMULATION_SEEDS={seed}..{}", seed + 1))
    })
}

#[test]
fn every_invariant_holds_under_faults() {
    assert_eq!(first_failure(seeds(), None), None);
}

#[test]
fn a_seed_always_gives_the_same_run() {
    for seed in 0..20 {
        assert_eq!(World::new(seed, None).run(), World::new(seed, None).run());
    }
}

#[test]
fn a_removed_fence_is_noticed() {
    let failure = first_failure(0..200, Some(Flaw::NoFence)).unwrap();
    assert!(failure.contains("has 2 places and outcomes"), "{failure}");
}

#[test]
fn a_token_that_outlasts_a_reclaim_is_noticed() {
    let failure = first_failure(0..2000, Some(Flaw::LastingToken)).unwrap();
    assert!(failure.contains("has 2 places and outcomes"), "{failure}");
}

#[test]
fn a_dropped_settlement_is_noticed() {
    let failure = first_failure(0..200, Some(Flaw::DroppedSettlement)).unwrap();
    assert!(failure.contains("never ended"), "{failure}");
}

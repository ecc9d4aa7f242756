//! What goes wrong in a run.

use fastrand::Rng;

/// Times are in milliseconds.
pub(super) const LEASE: u64 = 2000;
/// After this, nothing new goes wrong.
pub(super) const STORM: u64 = 3 * LEASE;

/// A bug that is put in on purpose.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flaw {
    NoFence,
    /// A worker keeps its token when its jobs are reclaimed.
    LastingToken,
    /// The settlements of a call that failed are not sent again.
    DroppedSettlement,
}

/// What becomes of one call. Each time counts from the step before it.
pub(super) struct Fate {
    /// When Redis gets it, if ever.
    pub arrives: Option<u64>,
    pub answer: Answer,
    pub is_faulty: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Answer {
    After(u64),
    Twice(u64, u64),
    /// The caller gives up so long after sending, whether or not the call is still on its way.
    Never(u64),
}

impl Fate {
    pub fn draw(chance: &mut Rng, percent_faulty: u8) -> Self {
        let (quick, slow) = ([chance.u64(..3), chance.u64(..3)], chance.u64(..2 * LEASE));
        let is_faulty = chance.u8(..100) < percent_faulty;
        let (arrives, answer) = match is_faulty.then(|| chance.u8(..6)) {
            None => (Some(quick[0]), Answer::After(quick[1])),
            Some(0) => (Some(quick[0]), Answer::After(slow)),
            Some(1) => (Some(slow), Answer::After(quick[1])),
            Some(2) => (Some(quick[0]), Answer::Twice(quick[1], slow)),
            Some(3) => (None, Answer::Never(slow / 4)),
            Some(4) => (Some(quick[0]), Answer::Never(slow / 4)),
            Some(_) => (Some(slow), Answer::Never(chance.u64(..=slow / 4))),
        };
        Self { arrives, answer, is_faulty }
    }
}

/// What is done to a worker's process.
#[derive(Clone, Copy)]
pub(super) enum Blow {
    Freeze(u64),
    Kill,
    Terminate,
}

impl Blow {
    pub fn draw(chance: &mut Rng) -> Self {
        match chance.u8(..4) {
            0 => Self::Kill,
            1 => Self::Terminate,
            _ => Self::Freeze(chance.u64(..3 * LEASE)),
        }
    }
}

//! Adding jobs, their ids and fields, and acting on them.

mod at_most_once;
mod backoff;
mod bulk;
mod cancel;
mod dead;
mod debounce;
mod duplicates;
mod editing;
mod entries;
mod expiry;
mod explain;
mod ids;
mod inputs;
mod lists;
mod on_dead;
mod priorities;
mod replacing;
mod retries;
mod search;
mod values;

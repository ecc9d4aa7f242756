//! The types that a pool's program has named in its hello, and their options.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use crate::job::policy::Policy;

/// What stands for the catch-all handler where others have their type.
pub(crate) const CATCH_ALL: &str = "*";

#[derive(Debug, Default, PartialEq)]
pub(crate) struct DeclaredTypes {
    pub options: HashMap<String, Policy>,
    /// The program's one type, which also gets the jobs that have none.
    pub only: Option<String>,
}

impl DeclaredTypes {
    /// Those under `"*"` hold for the types that have none of their own.
    pub fn options_of(&self, job_type: Option<&str>) -> Option<&Policy> {
        let own = job_type.or(self.only.as_deref()).and_then(|name| self.options.get(name));
        own.or_else(|| self.options.get(CATCH_ALL))
    }
}

/// Those of a pool's newest process. Clones share them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Declared(Arc<RwLock<Known>>);

#[derive(Debug, Default)]
struct Known {
    types: Arc<DeclaredTypes>,
    /// The types that the config file gives to this pool.
    #[cfg(feature = "cli")]
    expected: Vec<String>,
}

impl Declared {
    pub fn current(&self) -> Arc<DeclaredTypes> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).types.clone()
    }

    #[cfg(feature = "cli")]
    pub fn expect(&self, job_type: &str) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).expected.push(job_type.to_owned());
    }

    /// `is_complete` says that the program handles no other type.
    #[cfg(feature = "cli")]
    pub fn update(&self, types: DeclaredTypes, is_complete: bool) {
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if *known.types == types {
            return;
        }
        for job_type in
            known.expected.iter().filter(|it| is_complete && !types.options.contains_key(*it))
        {
            tracing::warn!(
                job_type,
                "the config file has settings for a type that the pool's program does not handle"
            );
        }
        known.types = Arc::new(types);
    }
}

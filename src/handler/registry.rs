//! Which handler runs which type of job.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::declared::{CATCH_ALL, DeclaredTypes};
use super::middleware::{Middleware, Next};
use super::{Context, Handler, Kind};
use crate::error::{Error, Result};
use crate::job::entry::Entry;
use crate::job::policy::{Policy, Rules};
use crate::job::verdict::Failure;
use crate::job::{Job, name};

/// The Helm chart adds a handler for this type, which must not change where other jobs go.
const CHART_TEST: &str = "ackline.test";

/// A worker's handlers, by job type.
///
/// A job without a type goes to the catch-all, or to the only handler. A job of an unknown type
/// goes to the catch-all, or is snoozed.
///
/// ```
/// use std::sync::Arc;
///
/// use ackline::{Context, Failure, Handlers, Job};
///
/// #[derive(serde::Deserialize)]
/// struct Welcome {
///     to: String,
/// }
///
/// impl Job for Welcome {
///     const TYPE: &str = "welcome";
/// }
///
/// async fn welcome(greeting: Arc<str>, job: Welcome, _: Context) -> Result<String, Failure> {
///     Ok(format!("{greeting}, {}!", job.to))
/// }
///
/// let handlers = Handlers::new().on_with_state(Arc::from("Hello"), welcome);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Handlers {
    /// `None` is the catch-all.
    entries: Vec<(Option<String>, Handler)>,
    middleware: Vec<Middleware>,
}

impl Handlers {
    /// No handlers yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs `function` for the jobs of its payload's type.
    pub fn on<J, O, F>(self, function: impl Fn(J, Context) -> F + Send + Sync + 'static) -> Self
    where
        J: Job + DeserializeOwned,
        O: Serialize,
        F: Future<Output = Result<O, Failure>> + Send + 'static,
    {
        self.handle(J::TYPE, Handler::new(function))
    }

    /// Like [`Handlers::on`], for a function that also takes a clone of some shared state.
    pub fn on_with_state<S, J, O, F>(
        self,
        state: S,
        function: impl Fn(S, J, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        S: Clone + Send + Sync + 'static,
        J: Job + DeserializeOwned,
        O: Serialize,
        F: Future<Output = Result<O, Failure>> + Send + 'static,
    {
        self.handle(J::TYPE, Handler::with_state(state, function))
    }

    /// Uses `handler` for the jobs of one type.
    pub fn handle(mut self, job_type: impl Into<String>, handler: Handler) -> Self {
        self.entries.push((Some(job_type.into()), handler));
        self
    }

    /// Uses `handler` for the jobs that no other handler takes.
    pub fn catch_all(mut self, handler: Handler) -> Self {
        self.entries.push((None, handler));
        self
    }

    /// Runs `function` around every one of these handlers, whether it is added before or after. The
    /// first middleware is the outermost. Handlers that the config file declares are not wrapped.
    ///
    /// ```
    /// use std::time::Instant;
    ///
    /// use ackline::{Context, Failure, Handlers, Next};
    ///
    /// async fn timed(context: Context, next: Next) -> Result<Vec<u8>, Failure> {
    ///     let started = Instant::now();
    ///     let result = next.run(context.clone()).await;
    ///     context.log(format!("took {:?}", started.elapsed()));
    ///     result
    /// }
    ///
    /// let handlers = Handlers::new().middleware(timed);
    /// ```
    pub fn middleware<F>(
        mut self,
        function: impl Fn(Context, Next) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Vec<u8>, Failure>> + Send + 'static,
    {
        self.middleware.push(Middleware::new(function));
        self
    }

    /// Adds the handlers of `other`. Its middleware wraps only those, inside the middleware of `self`.
    pub fn merge(mut self, other: Self) -> Self {
        self.entries.extend(other.wrapped());
        self
    }

    fn wrapped(self) -> impl Iterator<Item = (Option<String>, Handler)> {
        self.entries.into_iter().map(move |(job_type, handler)| {
            (job_type, self.middleware.iter().rfold(handler, |inner, outer| outer.wrap(inner)))
        })
    }

    /// Whether there is no handler at all.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[cfg(feature = "cli")]
    pub(crate) fn are_all_pools(&self) -> bool {
        self.entries.iter().all(|(_, handler)| handler.is_pool())
    }

    /// The policy of the handler for a type, or of the catch-all.
    #[cfg(feature = "cli")]
    pub(crate) fn policy_of(&mut self, job_type: Option<&str>) -> Option<&mut Policy> {
        let entry = self.entries.iter_mut().find(|entry| entry.0.as_deref() == job_type)?;
        Some(&mut entry.1.policy)
    }

    /// The catch-all as the handler of one type that has settings of its own, if it is a pool.
    #[cfg(feature = "cli")]
    pub(crate) fn catch_all_pool(&self) -> Option<Handler> {
        let (_, handler) = self.entries.iter().find(|entry| entry.0.is_none())?;
        Some(Handler { kind: Kind::TypeOfCatchAll(handler.declared()?.clone()), ..handler.clone() })
    }

    pub(crate) fn into_routes(self, base: &Rules) -> Result<Routes> {
        if self.is_empty() {
            return Err(Error::invalid("the worker has no handler"));
        }
        let built_in = |handler| {
            Arc::new(Route {
                name: String::new(),
                handler,
                rules: base.clone(),
                base: base.clone(),
            })
        };
        let mut routes = Routes {
            by_type: HashMap::new(),
            catch_all: None,
            signals: built_in(Handler::raw(super::workflow::signal::deliver)),
            #[cfg(feature = "cli")]
            graphs: built_in(super::graph::handler(None)),
        };
        let mut entries = Vec::from_iter(self.wrapped());
        // The catch-all comes first, since its rules can be the base of others.
        entries.sort_by_key(|(job_type, _)| job_type.is_some());
        for (job_type, handler) in entries {
            let label = job_type.as_ref().map_or("the catch-all handler".to_owned(), |name| {
                format!("the handler for {name:?}")
            });
            let fault = |why: &dyn std::fmt::Display| Error::invalid(format!("{label}: {why}"));
            let base = match (&handler.kind, &routes.catch_all) {
                (Kind::TypeOfCatchAll(_), Some(catch_all)) => catch_all.rules.clone(),
                _ => base.clone(),
            };
            let rules = handler.policy.over(&base).map_err(|error| fault(&error))?;
            let name = job_type.as_deref().unwrap_or(CATCH_ALL).to_owned();
            let route = Arc::new(Route { name, handler, rules, base });
            let earlier = match job_type {
                Some(job_type) => {
                    name::label(job_type.as_bytes())
                        .map_err(|why| fault(&format!("the type {why}")))?;
                    routes.by_type.insert(job_type, route)
                }
                None => routes.catch_all.replace(route),
            };
            if earlier.is_some() {
                return Err(fault(&"it is declared twice"));
            }
        }
        Ok(routes)
    }
}

#[derive(Debug)]
pub(crate) struct Route {
    /// Its type, or [`CATCH_ALL`]. It is empty for a built-in handler.
    name: String,
    pub handler: Handler,
    pub rules: Rules,
    /// What its handler's policy goes before.
    base: Rules,
}

impl Route {
    /// What its handler is called when it is throttled.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What its program has declared so far, if it is a pool.
    pub fn declared(&self) -> Option<Arc<DeclaredTypes>> {
        Some(self.handler.declared()?.current())
    }

    /// The settings for the job's own type go before what the program has declared, and that before the
    /// settings for all types.
    pub fn rules_for(&self, job: &Entry, declared: Option<&DeclaredTypes>) -> Cow<'_, Rules> {
        let options = declared.and_then(|types| types.options_of(job.job_type.as_deref()));
        let Some(options) = options.filter(|options| **options != Policy::new()) else {
            return Cow::Borrowed(&self.rules);
        };
        let rules = match self.name() {
            CATCH_ALL => options.over(&self.rules),
            _ => options.over(&self.base).and_then(|rules| self.handler.policy.over(&rules)),
        };
        Cow::Owned(rules.expect("each of the policies has been checked by itself"))
    }
}

#[derive(Debug)]
pub(crate) struct Routes {
    by_type: HashMap<String, Arc<Route>>,
    catch_all: Option<Arc<Route>>,
    signals: Arc<Route>,
    /// For a running graph whose type has been given another kind of handler since, or none.
    #[cfg(feature = "cli")]
    graphs: Arc<Route>,
}

impl Routes {
    /// The types that have a handler of their own, and whether there is a catch-all.
    pub fn describe(&self) -> (Vec<String>, bool) {
        let mut types: Vec<String> = self.by_type.keys().cloned().collect();
        types.sort_unstable();
        (types, self.catch_all.is_some())
    }

    /// The handler that back-pressure on this route holds. `None` stands for the whole queue, which is the same
    /// set of jobs if there is no other handler, and costs nothing to hold.
    pub fn throttled_with<'a>(&self, route: &'a Route) -> Option<&'a str> {
        (!self.has_only_one()).then(|| route.name())
    }

    pub fn has_only_one(&self) -> bool {
        self.own_routes().count() + usize::from(self.catch_all.is_some()) == 1
    }

    fn own_routes(&self) -> impl Iterator<Item = &Arc<Route>> {
        self.by_type.values().filter(|route| {
            route.name() != CHART_TEST && !matches!(route.handler.kind, Kind::TypeOfCatchAll(_))
        })
    }

    pub fn declares(&self, job_type: &str) -> bool {
        let declared = || self.catch_all.as_ref()?.declared();
        self.by_type.contains_key(job_type)
            || declared().is_some_and(|types| types.options.contains_key(job_type))
    }

    pub fn route_of(&self, job: &Entry) -> Option<&Arc<Route>> {
        let route = self.find(job.job_type.as_deref());
        match &job.workflow {
            Some(_) if job.signal().is_some() => Some(&self.signals),
            #[cfg(feature = "cli")]
            Some(fields) if fields.is_graph => route
                .filter(|route| matches!(route.handler.kind, Kind::Graph))
                .or(Some(&self.graphs)),
            #[cfg(not(feature = "cli"))]
            Some(fields) if fields.is_graph => None,
            _ => route,
        }
    }

    fn find(&self, job_type: Option<&str>) -> Option<&Arc<Route>> {
        let only = || self.own_routes().next().filter(|_| self.has_only_one());
        match job_type {
            Some(job_type) => self.by_type.get(job_type).or(self.catch_all.as_ref()),
            None => self.catch_all.as_ref().or_else(only),
        }
    }
}

//! Who is calling, and whether they may. A route learns its queue only through [`Access`], so it cannot
//! leave the check out, and the check comes before the body is read.

use std::marker::PhantomData;
use std::sync::Arc;

use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, CONTENT_LENGTH};
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::job_token::JobToken;
use super::json::field_of;
use super::problem::{Problem, Reply};
use super::state::Api;
use super::tokens::{Grant, Scope};
use crate::job::name::{Queue, label};
use crate::web::server::Peer;

/// An `EventSource` cannot send headers.
pub(super) const TOKEN_PARAMETER: &str = "access_token";

/// What a route asks of its caller.
pub(super) trait Need: Send {
    const SCOPE: Scope;
    const TAKES_JOB_TOKENS: bool = false;
    const TAKES_A_BODY: bool = false;
}

pub(super) struct Enqueue;
pub(super) struct Read;
pub(super) struct ReadJob;
pub(super) struct Change;
pub(super) struct ChangeWithBody;

impl Need for Enqueue {
    const SCOPE: Scope = Scope::Enqueue;
    const TAKES_A_BODY: bool = true;
}

impl Need for Read {
    const SCOPE: Scope = Scope::Read;
}

impl Need for ReadJob {
    const SCOPE: Scope = Scope::Read;
    const TAKES_JOB_TOKENS: bool = true;
}

impl Need for Change {
    const SCOPE: Scope = Scope::Admin;
}

impl Need for ChangeWithBody {
    const SCOPE: Scope = Scope::Admin;
    const TAKES_A_BODY: bool = true;
}

/// The holder of a valid token.
pub(super) struct Caller {
    /// For a job token, that of the token that signed it.
    pub grant: Arc<Grant>,
    pub job_token: Option<JobToken>,
}

impl FromRequestParts<Arc<Api>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Reply<Self> {
        let refuse = |why| Problem::new(StatusCode::UNAUTHORIZED, why);
        let signed = |text: &str| {
            JobToken::verify(text, &api.tokens)
                .map(|(token, grant)| Self { grant, job_token: Some(token) })
        };
        let header =
            parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let caller = match header
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.trim())
        {
            Some(token) => {
                let listed = api.tokens.find(token).map(|grant| Self { grant, job_token: None });
                listed.or_else(|| signed(token)).ok_or_else(|| refuse("the token is not valid"))?
            }
            None => {
                let (_, token) =
                    parameters(parts).find(|(name, _)| name == TOKEN_PARAMETER).ok_or_else(
                        || refuse("send a token in the header Authorization: Bearer TOKEN"),
                    )?;
                signed(&token).ok_or_else(|| refuse("access_token is not a valid job token. Other tokens go in the Authorization header"))?
            }
        };
        if caller.job_token.as_ref().is_some_and(JobToken::has_expired) {
            return Err(refuse("the job token has expired"));
        }
        parts.extensions.get::<Arc<Peer>>().inspect(|peer| peer.trust());
        Ok(caller)
    }
}

impl Caller {
    pub fn check<N: Need>(&self) -> Reply<()> {
        if self.job_token.is_some() && !N::TAKES_JOB_TOKENS {
            return Err(Problem::forbidden(
                "a job token can only get its job, wait for it and follow it",
            ));
        }
        match self.grant.has_scope(N::SCOPE) {
            true => Ok(()),
            false => {
                Err(Problem::forbidden(format!("the token lacks the scope {}", N::SCOPE.as_str())))
            }
        }
    }

    pub fn check_queue(&self, queue: &str) -> Reply<()> {
        match self.grant.has_queue(queue) {
            true => Ok(()),
            false => Err(Problem::forbidden(format!("the token is not for queue {queue}"))),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NoQuery {}

/// A request about one queue, from a caller who has what the route needs.
pub(super) struct Access<N, Q = NoQuery> {
    pub api: Arc<Api>,
    pub caller: Caller,
    pub queue: Queue,
    /// The id or name after the queue in the path, if there is one.
    pub id: String,
    pub query: Q,
    need: PhantomData<N>,
}

impl<N: Need, Q: DeserializeOwned + Send> FromRequestParts<Arc<Api>> for Access<N, Q> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Reply<Self> {
        let caller = Caller::from_request_parts(parts, api).await?;
        caller.check::<N>()?;
        let path = RawPathParams::from_request_parts(parts, api).await;
        let path = path.map_err(|_| Problem::invalid("path", "is not percent-encoded UTF-8"))?;
        let mut path = path.iter();
        let queue = Queue::new(path.next().unwrap_or_default().1)
            .map_err(|why| Problem::invalid("queue", why))?;
        caller.check_queue(queue.as_str())?;
        let id = path
            .next()
            .map(|(name, id)| label(id.as_bytes()).map_err(|why| Problem::invalid(name, why)));
        let id = id.transpose()?.unwrap_or_default().to_owned();
        if caller
            .job_token
            .as_ref()
            .is_some_and(|token| token.queue != queue.as_str() || token.id != id)
        {
            return Err(Problem::forbidden("the job token is for another job"));
        }
        let query = query(parts)?;
        let length = || parts.headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse::<usize>().ok();
        // Some clients send `{}` or `null` when they have nothing to say.
        if !N::TAKES_A_BODY && length() > Some("null".len()) {
            return Err(Problem::invalid(
                "body",
                "this route takes none. Its parameters go in the query",
            ));
        }
        if N::SCOPE == Scope::Admin {
            let peer = parts.extensions.get::<Arc<Peer>>().map(|peer| peer.address.to_string());
            tracing::info!(method = %parts.method, path = parts.uri.path(), token = caller.grant.name, peer, "API action");
        }
        Ok(Self { api: api.clone(), caller, queue, id, query, need: PhantomData })
    }
}

impl<N: Need, Q> Access<N, Q> {
    /// For a reply that lasts: its token may have expired or been removed since.
    pub fn still_holds(&self) -> bool {
        let grant = self.api.tokens.with_fingerprint(self.caller.grant.fingerprint());
        grant.is_some_and(|grant| grant.has_scope(N::SCOPE) && grant.has_queue(self.queue.as_str()))
            && !self.caller.job_token.as_ref().is_some_and(JobToken::has_expired)
    }
}

fn parameters(parts: &Parts) -> form_urlencoded::Parse<'_> {
    form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes())
}

pub(super) fn query<Q: DeserializeOwned>(parts: &Parts) -> Reply<Q> {
    let others = parameters(parts).filter(|(name, _)| name != TOKEN_PARAMETER);
    let others = form_urlencoded::Serializer::new(String::new()).extend_pairs(others).finish();
    serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(form_urlencoded::parse(
        others.as_bytes(),
    )))
    .map_err(|error| Problem::invalid(&field_of(&error, "query"), error.inner()))
}

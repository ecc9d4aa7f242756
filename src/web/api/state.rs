//! What all requests share.

use axum::body::Bytes;
use tokio::sync::Semaphore;

use super::combiner::Combiner;
use super::poller::Poller;
use super::seats::Seats;
use super::tokens::Tokens;
use crate::admin::Admin;
use crate::client::Client;

const MAX_BODY: usize = 16 << 20;
/// So many of the largest bodies can be in memory at once.
const LARGEST_BODIES: usize = 8;

pub(super) struct Api {
    pub client: Client,
    pub admin: Admin,
    pub tokens: Tokens,
    pub combiner: Combiner,
    pub poller: Poller,
    pub seats: Seats,
    pub max_body: usize,
    /// One permit for each byte of the bodies that are being read or stored.
    pub body_bytes: std::sync::Arc<Semaphore>,
    pub openapi: Bytes,
}

impl Api {
    pub fn new(
        (client, max_payload): (Client, usize),
        tokens: Tokens,
        connections: usize,
        openapi: Bytes,
    ) -> Self {
        let (client, max_body) = (client.max_payload(max_payload), MAX_BODY.max(2 * max_payload));
        let admin = Admin::from(&client);
        Self {
            combiner: Combiner::new(client.clone()),
            poller: Poller::new(admin.clone()),
            // The other connections stay free for enqueues and probes.
            seats: Seats::new(connections - connections / 10),
            body_bytes: Semaphore::new(LARGEST_BODIES * max_body).into(),
            client,
            admin,
            tokens,
            max_body,
            openapi,
        }
    }
}

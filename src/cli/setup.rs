//! What every command has to work with.

use super::output::Output;
use crate::config::Config;
use crate::{Admin, Client, Redis, Result};

pub(super) struct Setup {
    pub config: Config,
    pub redis: Redis,
    pub output: Output,
}

impl Setup {
    pub async fn client(&self) -> Result<Client> {
        Client::connect(self.redis.clone()).await
    }

    pub async fn admin(&self) -> Result<Admin> {
        Admin::connect(self.redis.clone()).await
    }
}

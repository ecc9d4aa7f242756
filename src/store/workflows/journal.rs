//! Reading and writing the journals of workflows.

use std::collections::HashMap;

use futures_util::future::BoxFuture;
use redis::FromRedisValue;
use serde::Serialize;
use serde_json::json;

use super::packing::PackedWrites;
use crate::error::{Error, ErrorKind, Result};
use crate::job::name::{EntryId, Queue};
use crate::job::parent::Slot;
use crate::job::workflow::children::Child;
use crate::job::workflow::journal::Journal;
use crate::job::workflow::sync::{News, Watch, Writes};
use crate::store::connection::Store;
use crate::store::scripts::call::{Script, script};

script!(READ_JOURNAL, "no-writes", "read_journal");
script!(READ_CHILDREN, "no-writes", "read_children");
// Redis's refusal of the first of a pair is how a run learns that it is full, at no cost while it is not.
script!(OPEN, "", "open_journal");
script!(OPEN_OVER_LIMIT, "allow-oom", "open_journal");
script!(SYNC, "", "sync_journal");
script!(SYNC_OVER_LIMIT, "allow-oom", "sync_journal");

const CHILDREN_PAGE: usize = 1000;
const CANCEL_PATIENCE: std::time::Duration = std::time::Duration::from_secs(1);

/// The news, the journal's size, the next cursor, and some fields.
type Page = (Vec<u8>, usize, String, HashMap<String, String>);

/// How much of a journal or a child to read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    Whole,
    /// Without results and outcomes.
    Outline,
}

/// A run of a workflow, as `news.lua` takes it.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Owner<'a> {
    #[serde(skip)]
    pub queue: &'a Queue,
    pub consumer: &'a str,
    pub entry: EntryId,
    pub deliveries: u32,
    pub origin: EntryId,
    pub id: &'a str,
    pub generation: u32,
    pub depth: u32,
}

/// Where runs keep their journals. `None` means that the run has lost its job.
pub(crate) trait Journals: Send + Sync {
    fn open<'a>(&'a self, owner: Owner<'a>) -> BoxFuture<'a, Result<Option<(Journal, News)>>>;

    /// `writes` is one portion.
    fn sync<'a>(
        &'a self,
        owner: Owner<'a>,
        writes: &'a Writes,
        watch: &'a Watch,
    ) -> BoxFuture<'a, Result<Option<News>>>;

    /// In the order of `slots`.
    fn children<'a>(
        &'a self,
        owner: Owner<'a>,
        slots: &'a [Slot],
    ) -> BoxFuture<'a, Result<Vec<Child>>>;
}

#[derive(Serialize)]
struct Input<'a, T> {
    #[serde(flatten)]
    owner: Owner<'a>,
    #[serde(flatten)]
    own: &'a T,
    is_over_limit: bool,
}

fn read_news(packed: &[u8]) -> Result<News> {
    rmp_serde::from_slice(packed)
        .map_err(|error| Error::other(format!("a journal is damaged: {error}")))
}

impl Journals for Store {
    fn open<'a>(&'a self, owner: Owner<'a>) -> BoxFuture<'a, Result<Option<(Journal, News)>>> {
        Box::pin(async move {
            let (mut fields, mut cursor, mut first_news) = (HashMap::new(), "0".to_owned(), None);
            loop {
                let input = json!({ "cursor": cursor });
                let reply: Option<Page> =
                    self.call_for_run([&OPEN, &OPEN_OVER_LIMIT], owner, &input, &[]).await?;
                let Some((news, bytes, next, page)) = reply else { return Ok(None) };
                let news = first_news.get_or_insert(news);
                fields.extend(page);
                if next == "0" {
                    let news =
                        News { has_overflow: fields.contains_key("overflow"), ..read_news(news)? };
                    return Ok(Some((Journal { fields, bytes }, news)));
                }
                cursor = next;
            }
        })
    }

    fn sync<'a>(
        &'a self,
        owner: Owner<'a>,
        writes: &'a Writes,
        watch: &'a Watch,
    ) -> BoxFuture<'a, Result<Option<News>>> {
        #[derive(Serialize)]
        struct Own<'a> {
            writes: Option<PackedWrites<'a>>,
            #[serde(flatten)]
            watch: &'a Watch,
        }
        Box::pin(async move {
            let mut args = Vec::new();
            let own = Own {
                writes: (!writes.is_empty()).then(|| PackedWrites::new(writes, &mut args)),
                watch,
            };
            let news: Option<Vec<u8>> =
                self.call_for_run([&SYNC, &SYNC_OVER_LIMIT], owner, &own, &args).await?;
            let news = news.as_deref().map(read_news).transpose()?;
            for entry in news.iter().flat_map(|news| &news.cancels) {
                // So that a child does not start while the workflow goes on without it. A relay does what this cannot.
                _ = tokio::time::timeout(CANCEL_PATIENCE, self.deliver_entry(owner.queue, entry))
                    .await;
            }
            Ok(news)
        })
    }

    fn children<'a>(
        &'a self,
        owner: Owner<'a>,
        slots: &'a [Slot],
    ) -> BoxFuture<'a, Result<Vec<Child>>> {
        Box::pin(Store::patiently(move || {
            self.read_children(owner.queue, owner.origin, slots, Detail::Whole)
        }))
    }
}

impl Store {
    async fn call_for_run<T: FromRedisValue>(
        &self,
        scripts: [&'static Script; 2],
        owner: Owner<'_>,
        own: &(impl Serialize + Sync),
        args: &[&[u8]],
    ) -> Result<T> {
        let build = |is_over_limit| {
            let input = Input { owner, own, is_over_limit };
            let mut call =
                scripts[usize::from(is_over_limit)].call(self.keys.stream(owner.queue), &input);
            args.iter().for_each(|arg| _ = call.arg(arg));
            call
        };
        Self::patiently(|| async {
            match build(false).run(self).await {
                Err(error) if error.kind() == ErrorKind::Full => {}
                other => return other,
            }
            build(true).run(self).await
        })
        .await
    }

    pub async fn read_journal(
        &self,
        queue: &Queue,
        origin: EntryId,
        detail: Detail,
    ) -> Result<Journal> {
        let (mut journal, mut cursor) = (Journal::default(), "0".to_owned());
        loop {
            let input = json!({ "origin": origin, "cursor": cursor, "is_outline": detail == Detail::Outline });
            let page: HashMap<String, String>;
            (cursor, page) = READ_JOURNAL.call(self.keys.stream(queue), &input).run(self).await?;
            journal.fields.extend(page);
            if cursor == "0" {
                return Ok(journal);
            }
        }
    }

    /// Some of a workflow's children, in the order of `slots`.
    pub async fn read_children(
        &self,
        queue: &Queue,
        origin: EntryId,
        slots: &[Slot],
        detail: Detail,
    ) -> Result<Vec<Child>> {
        let mut children = Vec::with_capacity(slots.len());
        while children.len() < slots.len() {
            let page = slots[children.len()..].iter().take(CHILDREN_PAGE);
            let page: Vec<String> = page.map(Slot::to_string).collect();
            let input =
                json!({ "origin": origin, "slots": page, "is_outline": detail == Detail::Outline });
            let values: Vec<String> =
                READ_CHILDREN.call(self.keys.stream(queue), &input).run(self).await?;
            children.extend(values.iter().map(|value| Child::parse(value)));
        }
        Ok(children)
    }
}

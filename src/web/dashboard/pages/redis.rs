//! Redis's health. It has an answer even while Redis has none.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use maud::{Markup, html};

use crate::format::text::thousands;
use crate::format::time::roughly;
use crate::store::connection::server::ServerInfo;
use crate::web::dashboard::View;
use crate::web::dashboard::frame::Page;
use crate::web::dashboard::widgets::{badge, facts, text};

pub(in crate::web::dashboard) async fn redis(
    view: &View<'_>,
    near_misses: &BTreeMap<String, u64>,
) -> Page {
    let (mut findings, server) = tokio::join!(view.admin.quick_doctor(), view.admin.server_info());
    findings.extend(near_misses.iter().map(|(key, entries)| view.admin.near_miss(key, *entries)));
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    let body = html! {
        h1 { "Redis" }
        div #health.columns data-live {
            section.card {
                h2 { "Checks" }
                ul.findings { @for finding in &findings { li {
                    (badge(finding.severity.as_str()))
                    div { (text(&finding.message)) @if let Some(fix) = &finding.fix { p.faint { "Fix: " (text(fix)) } } }
                } } }
            }
            @if let Ok(server) = &server { section.card { h2 { "Server" } (describe(server)) } }
        }
    };
    Page::new("Redis", "Redis", body)
}

fn describe(server: &ServerInfo) -> Markup {
    let most =
        server.max_memory.map(|bytes| format!(" of {}", ByteSize(bytes))).unwrap_or_default();
    let known =
        |field, value: String| if server.knows(field) { value } else { "unknown".to_owned() };
    let rows = [
        ("address", server.address.clone()),
        ("version", server.version.clone()),
        ("up for", known("uptime_in_seconds", roughly(server.uptime_ms))),
        ("memory", known("used_memory", format!("{}{most}", ByteSize(server.used_memory)))),
        ("eviction policy", known("maxmemory_policy", server.eviction_policy.clone())),
        (
            "append-only file",
            known("aof_enabled", if server.aof { "on" } else { "off" }.to_owned()),
        ),
        ("replicas", known("connected_slaves", server.replicas.to_string())),
        ("clients", known("connected_clients", thousands(server.clients))),
        (
            "commands a second",
            known("instantaneous_ops_per_sec", thousands(server.commands_per_second)),
        ),
    ];
    facts(rows.map(|(name, value)| (name, Some(html! { (text(&value)) }))))
}

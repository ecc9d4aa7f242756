//! What surrounds every page.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Redirect, Response};
use maud::{DOCTYPE, Markup, html};

use super::params::Params;
use super::widgets::{empty, text};
use super::{Options, news};
use crate::error::{Error, ErrorKind};

const SECTIONS: [(&str, &str); 5] = [
    ("./", "Queues"),
    ("./jobs?state=all", "Search"),
    ("./workers", "Workers"),
    ("./schedules", "Schedules"),
    ("./redis", "Redis"),
];

pub(super) struct Page {
    title: String,
    section: &'static str,
    status: StatusCode,
    body: Markup,
    redirect: Option<String>,
}

impl Page {
    /// `section` is one of those in the navigation.
    pub fn new(section: &'static str, title: impl Into<String>, body: Markup) -> Self {
        Self { title: title.into(), section, status: StatusCode::OK, body, redirect: None }
    }

    pub fn redirect(to: String) -> Self {
        Self { redirect: Some(to), ..Self::new("", "", html! {}) }
    }

    pub fn missing(title: &str, advice: &str) -> Self {
        let body = html! { h1 { (title) } (empty("Nothing here", html! { (text(advice)) })) };
        Self { status: StatusCode::NOT_FOUND, ..Self::new("", title, body) }
    }

    /// The same page, with the status of an error.
    pub fn failed_with(self, error: Option<&Error>) -> Self {
        Self { status: error.map_or(self.status, |error| Self::failure(error).status), ..self }
    }

    pub fn failure(error: &Error) -> Self {
        let (status, title) = match error.kind() {
            ErrorKind::Invalid => (StatusCode::BAD_REQUEST, "Invalid request"),
            ErrorKind::NotFound => (StatusCode::NOT_FOUND, "Not found"),
            ErrorKind::Unavailable | ErrorKind::Denied => {
                (StatusCode::SERVICE_UNAVAILABLE, "Redis cannot be reached")
            }
            _ => (StatusCode::CONFLICT, "That did not work"),
        };
        let body = html! {
            h1 { (title) }
            p.notice.bad role="alert" { (text(&error.to_string())) }
            p { a href="./" { "All queues" } " · " a href="./redis" { "Check Redis" } }
        };
        Self { status, ..Self::new("", title, body) }
    }
}

pub(super) fn render(page: Page, params: &Params, options: &Options) -> Response {
    if let Some(to) = page.redirect {
        return Redirect::to(&to).into_response();
    }
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (text(&page.title)) " · Ackline" }
                link rel="stylesheet" href="./style.css";
                link rel="icon" href="./icon.svg";
                script src="./live.js" defer {}
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header {
                    a.brand href="./" { img src="./icon.svg" alt="" width="24" height="24"; "Ackline" }
                    nav aria-label="Sections" {
                        @for (to, name) in SECTIONS {
                            a href=(to) aria-current=[(name == page.section).then_some("page")] { (name) }
                        }
                    }
                    @if options.read_only { span.badge { "read-only" } }
                    form role="search" action="./find" {
                        input #find type="search" name="id" required placeholder="Find a job by id or text  ( / )" aria-label="Find a job by id or text";
                    }
                }
                main #main tabindex="-1" {
                    p #stale.notice.bad role="alert" hidden { "Updates have stopped, so this may be out of date. Trying again." }
                    @if let Some(news) = news::news(params) { p.notice role="status" { (news) } }
                    (page.body)
                }
                footer { "Ackline " (env!("CARGO_PKG_VERSION")) }
            }
        }
    };
    (page.status, Html(document.into_string())).into_response()
}

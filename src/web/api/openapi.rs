//! The parts of the OpenAPI document that all routes share, and the route that serves it.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use utoipa::PartialSchema;
use utoipa::openapi::path::{Parameter, ParameterBuilder, ParameterIn};
use utoipa::openapi::schema::{ObjectBuilder, Type};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Info, OpenApi, Ref, Required, ResponseBuilder};

use super::access::Caller;
use super::problem::{MEDIA_TYPE, Problem};
use super::state::Api;

const FAILURES: [(&str, &str); 7] = [
    ("400", "The input is wrong, and `field` says where. Nothing was stored."),
    ("401", "The token is missing, unknown or expired."),
    ("403", "The token does not allow this."),
    ("404", "There is no such thing."),
    ("409", "Its state does not allow this."),
    ("4XX", "The request is too large or too slow, or too many are waiting."),
    ("503", "Redis is full or unreachable. Try again after `Retry-After` seconds."),
];

/// Get this document
///
/// Any token will do.
#[utoipa::path(get, path = "/api/v1/openapi.json", tag = "meta", responses((status = 200, description = "The OpenAPI document.", body = Object)))]
pub(super) async fn get_openapi(State(api): State<Arc<Api>>, _: Caller) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], api.openapi.clone())
}

pub(super) fn complete(mut document: OpenApi) -> Bytes {
    document.info = Info::new("Ackline", env!("CARGO_PKG_VERSION"));
    document.security = Some(vec![SecurityRequirement::new("token", [""; 0])]);
    let components = document.components.get_or_insert_default();
    components
        .add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    components.schemas.insert("Problem".to_owned(), Problem::schema());
    for (path, item) in &mut document.paths.paths {
        let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        item.parameters = Some(names.map(|name| path_parameter(name).into()).collect());
        for operation in
            [&mut item.get, &mut item.post, &mut item.put, &mut item.patch, &mut item.delete]
                .into_iter()
                .flatten()
        {
            for (status, description) in FAILURES {
                let content = Content::new(Some(Ref::from_schema_name("Problem")));
                let response =
                    ResponseBuilder::new().description(description).content(MEDIA_TYPE, content);
                operation.responses.responses.insert(status.to_owned(), response.build().into());
            }
        }
    }
    document.to_pretty_json().expect("the document is valid JSON").into()
}

fn path_parameter(name: &str) -> Parameter {
    let text = ObjectBuilder::new().schema_type(Type::String).min_length(Some(1));
    let (description, example, schema) = match name {
        "queue" => ("The queue's name.", "emails", text.pattern(Some("^[A-Za-z0-9_.-]{1,128}$"))),
        "id" => ("The job's id, percent-encoded.", "signup-42", text.max_length(Some(256))),
        "key" => ("The key, percent-encoded.", "acme", text.max_length(Some(256))),
        _ => ("Its name, percent-encoded.", "nightly", text.max_length(Some(256))),
    };
    ParameterBuilder::new()
        .name(name)
        .parameter_in(ParameterIn::Path)
        .required(Required::True)
        .description(Some(description))
        .schema(Some(schema.examples([example])))
        .build()
}

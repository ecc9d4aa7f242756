//! Exports spans by OTLP, as the standard `OTEL_*` variables say.

use std::time::Duration;

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::{Layer, Registry};

use crate::environment::variable;

/// It comes after the worker's grace, so it is short.
const LAST_EXPORT: Duration = Duration::from_secs(2);

/// Sends the spans that are left when it is dropped.
pub(super) struct Exporter(SdkTracerProvider);

impl Exporter {
    pub fn start() -> Result<Self, String> {
        let named = variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL")
            .or_else(|| variable("OTEL_EXPORTER_OTLP_PROTOCOL"));
        let protocol = match named.as_deref() {
            None | Some("http/protobuf") => Protocol::HttpBinary,
            Some("http/json") => Protocol::HttpJson,
            Some(other) => {
                return Err(format!(
                    "the protocol {other:?} is not supported. Use http/protobuf, usually on port 4318"
                ));
            }
        };
        crate::tls::choose_tls_provider();
        // Its errors can quote the endpoint, which can hold a key.
        let exporter = SpanExporter::builder()
            .with_http()
            .with_protocol(protocol)
            .build()
            .map_err(|_| "an OTEL_EXPORTER_OTLP variable is not valid".to_owned())?;
        let is_named = variable("OTEL_SERVICE_NAME").is_some()
            || variable("OTEL_RESOURCE_ATTRIBUTES")
                .is_some_and(|all| all.contains("service.name="));
        let resource = if is_named {
            Resource::builder()
        } else {
            Resource::builder().with_service_name("ackline")
        };
        Ok(Self(
            SdkTracerProvider::builder()
                .with_resource(resource.build())
                .with_batch_exporter(exporter)
                .build(),
        ))
    }

    /// Takes spans from `info` up, with their warnings and errors, whatever the log's own filter.
    pub fn layer(&self) -> Box<dyn Layer<Registry> + Send + Sync> {
        let is_exported = |about: &Metadata| {
            let is_transport = ["opentelemetry", "reqwest", "hyper", "h2"]
                .iter()
                .any(|name| about.target().starts_with(name));
            !is_transport
                && *about.level() <= if about.is_span() { Level::INFO } else { Level::WARN }
        };
        let layer = tracing_opentelemetry::layer()
            .with_tracer(self.0.tracer("ackline"))
            .with_location(false)
            .with_threads(false)
            .with_target(false);
        layer.with_filter(filter_fn(is_exported).with_max_level_hint(Level::INFO)).boxed()
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        _ = self.0.shutdown_with_timeout(LAST_EXPORT);
    }
}

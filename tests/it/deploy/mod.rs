//! The image, the chart and the manifests.

mod chart;
mod image;
mod manifests;

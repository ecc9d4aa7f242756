//! The image, the chart and the manifests.

mod autoscaler;
mod chart;
mod formula;
mod image;
mod manifests;
mod scaling;

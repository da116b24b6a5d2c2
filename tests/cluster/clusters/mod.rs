//! The habits of real clusters, each played by a proxy or by objects that its vendor would make.

mod add_ons;
mod addresses;
mod lesser_apis;
mod outages;
mod reports;
mod watches;

use bytes::Bytes;
use http::Request;

use crate::support::Sandbox;
use crate::support::manifests::{WIDGET, widget_crd};

fn sandbox_with_widgets() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.kube.create(widget_crd());
    sandbox.kube.await_served(WIDGET);
    sandbox
}

/// Whether the path and query hold `text`.
fn asks(request: &Request<Bytes>, text: &str) -> bool {
    request.uri().to_string().contains(text)
}

fn has_header(request: &Request<Bytes>, name: &str, text: &str) -> bool {
    request.headers().get(name).is_some_and(|value| value.to_str().unwrap().contains(text))
}

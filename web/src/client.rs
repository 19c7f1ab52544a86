//! Requests. They follow the usual proxy variables, and trust the system's certificates.

use std::error::Error as _;
use std::io;
use std::net::IpAddr;
use std::time::Duration;

pub use reqwest::{Client, Error, RequestBuilder, Response, StatusCode, Url};
use reqwest::{ClientBuilder, blocking, redirect};

/// Whether that is this machine's name or address, as a URL writes it.
pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// An `http` or `https` URL.
pub fn parse(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()))
}

/// A client for the host of `url`. It follows no redirect, which would take a key or a node to an
/// address that nobody gave it. It reaches loopback through no proxy, which would see all in clear
/// and find another machine there.
pub fn builder(url: &Url) -> ClientBuilder {
    let client = Client::builder()
        .redirect(redirect::Policy::none())
        .user_agent(concat!("creatura/", env!("CARGO_PKG_VERSION")));
    let client = if url.host_str().is_some_and(is_loopback) { client.no_proxy() } else { client };
    // Reading the system's certificates takes time, and fails where there are none.
    let is_tls_proxy = |name| std::env::var(name).is_ok_and(|proxy| proxy.starts_with("https:"));
    let has_tls_proxy =
        ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"].into_iter().any(is_tls_proxy);
    if url.scheme() == "http" && !has_tls_proxy { client.tls_certs_only([]) } else { client }
}

/// One `GET`, whose answer has come within `limit`. It blocks.
pub fn get(
    url: &Url,
    headers: &[(&str, String)],
    limit: Duration,
) -> Result<blocking::Response, Error> {
    let request =
        blocking::ClientBuilder::from(builder(url)).build()?.get(url.clone()).timeout(limit);
    headers.iter().fold(request, |request, (name, value)| request.header(*name, value)).send()
}

/// What went wrong at bottom. It leaves out the URL, which may hold a key.
pub fn cause(error: Error) -> String {
    let error = error.without_url();
    causes(&error).last().map_or_else(|| error.to_string(), ToString::to_string)
}

/// Whether the host has answered that nothing serves there.
pub fn is_refused(error: &Error) -> bool {
    let mut causes = causes(error).filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::ConnectionRefused)
}

fn causes(error: &Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(error.source(), |cause| (*cause).source())
}

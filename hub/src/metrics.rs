//! `/metrics`, in Prometheus's text format. Anyone may read it, so it has no name, key, digest or
//! count of entries.

use std::time::Duration;

use creatura_mesh::Report;

pub(crate) fn text(report: &Report, file_bytes: u64, quota: u64, uptime: Duration) -> String {
    let refused = report.refused.requests + report.refused.frames.total();
    let metrics = [
        ("uptime_seconds", "Time since the start.", uptime.as_secs()),
        ("connections", "Members connected over libp2p.", report.peers.len() as u64),
        ("requests_served_total", "Requests that were admitted and answered.", report.served),
        ("requests_refused_total", "Requests and frames that were turned away.", refused),
        ("revoking", "1 while it carries out a revocation.", report.is_resettling.into()),
        ("file_bytes", "Disk that sealed files take.", file_bytes),
        ("file_quota_bytes", "The most that they may take.", quota),
    ];
    let metric = |(name, help, value): (&str, &str, u64)| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let name = format!("creatura_hub_{name}");
        format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{name} {value}\n")
    };
    metrics.map(metric).concat()
}

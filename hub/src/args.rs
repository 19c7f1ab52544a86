//! The command line. It is in the library so that `creatura` can write its man page.

#![allow(missing_docs)]

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use bytesize::ByteSize;
use clap::Parser;
use creatura_mesh::p2p::Address;

/// A relay for one Creatura fleet. It stores and forwards the ledger, and can't read or write it.
#[derive(Parser)]
#[command(
    version,
    after_help = "\
Once it serves, it prints one JSON line: `listen`, `http` and `key`. RUST_LOG sets what is logged.

Example:
  creatura cell owner-key --out owner.pub                                on the owner's machine
  creatura-hub --listen 192.0.2.9:7557 --trust owner.pub --data hub      on the server
  creatura cell add-hub 192.0.2.9:7557                                   on the owner's machine"
)]
pub struct Args {
    /// Listen here: IP or IP:PORT (QUIC and TCP), or a multiaddr
    #[arg(long, value_name = "ADDRESS", required_unless_present = "http")]
    pub listen: Vec<Address>,
    /// The owner's public key, from `creatura cell owner-key`
    #[arg(long, value_name = "FILE")]
    pub trust: PathBuf,
    /// Where to keep the ledger and files. If it is wiped, the vessels fill it again
    #[arg(long, value_name = "DIR")]
    pub data: PathBuf,
    /// Also serve plain HTTP here, with /healthz and /metrics
    #[arg(long, value_name = "IP:PORT")]
    pub http: Option<SocketAddr>,
    /// Its public address, if it is behind NAT; printed first in `listen`
    #[arg(long, value_name = "ADDRESS", requires = "listen")]
    pub announce: Vec<Address>,
    /// Its own key, made on first start [default: creatura/hub.key in your config folder]
    #[arg(long, value_name = "FILE")]
    pub key: Option<PathBuf>,
    /// Let --listen and --http name 0.0.0.0 or ::, which opens every interface
    #[arg(long)]
    pub allow_wildcard: bool,
    /// The most that sealed files may take
    #[arg(long, value_name = "SIZE", default_value = "10GiB", value_parser = size)]
    pub quota: ByteSize,
    /// The most that one machine's or runner's entries may take
    #[arg(long, value_name = "SIZE", default_value = "4GiB", value_parser = size)]
    pub entry_quota: ByteSize,
    /// How long a sealed file is kept
    #[arg(long, value_name = "DURATION", default_value = "90d", value_parser = retention)]
    pub retention: Duration,
}

impl Args {
    pub fn check_addresses(&self) -> Result<()> {
        let is_wildcard = |ip: &IpAddr| ip.to_canonical().is_unspecified();
        let mut ips = self.listen.iter().filter_map(Address::ip).chain(self.http.map(|it| it.ip()));
        if let Some(ip) = ips.find(is_wildcard).filter(|_| !self.allow_wildcard) {
            bail!(
                "{ip} is a wildcard, which opens the hub on every interface; name one of this \
                 machine's addresses, or add --allow-wildcard"
            );
        }
        if let Some(ip) = self.announce.iter().filter_map(Address::ip).find(is_wildcard) {
            bail!("nobody can dial the wildcard {ip}; give --announce the hub's public address");
        }
        Ok(())
    }
}

fn size(text: &str) -> Result<ByteSize, &'static str> {
    text.parse().map_err(|_| "expected a size such as 500MB or 10GiB")
}

fn retention(text: &str) -> Result<Duration, &'static str> {
    let span = humantime::parse_duration(text).ok().filter(|span| span.as_secs() >= 1);
    span.ok_or("expected a time of at least 1s, such as 12h or 90d")
}

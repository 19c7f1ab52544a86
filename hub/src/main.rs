//! `creatura-hub`: the nodes' own protocol, with a transport key and no cell key. It checks,
//! stores and forwards a fleet's ledger and sealed files, and relays circuits between its members.

mod disk;
mod http;
mod metrics;
mod serve;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use creatura_hub::args::Args;
use tracing_subscriber::EnvFilter;

fn main() -> ExitCode {
    let args = Args::parse();
    let asked = std::env::var("RUST_LOG").ok().filter(|asked| !asked.is_empty());
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(asked.as_deref().unwrap_or("creatura=info")))
        .with_target(asked.is_some())
        .with_ansi(std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .init();
    let Err(error) = run(&args) else { return ExitCode::SUCCESS };
    _ = writeln!(std::io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}

fn run(args: &Args) -> Result<()> {
    args.check_addresses()?;
    creatura_web::server::allow_many_files();
    let owner = disk::read_trust(&args.trust)?;
    let (key, _lock) = disk::open_key(args.key.as_deref(), &args.data)?;
    let data = disk::Data::open(&args.data, owner, args.quota.as_u64())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(serve::serve(args, &key, data))
}

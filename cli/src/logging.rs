//! Logs: to standard error, or for a detached node to a rotated file. `RUST_LOG` picks what.

use std::io::IsTerminal;
use std::path::Path;
use std::sync::Mutex;

use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::writer::BoxMakeWriter;

const NODE_FILTER: &str = "creatura=info";
const FILE_BYTES_MAX: usize = 5 << 20;
const OLD_FILES_MAX: usize = 3;

/// A command says all that matters in its own words, so it logs only when asked.
pub(crate) fn for_command() {
    to_stderr("off");
}

pub(crate) fn for_node() {
    to_stderr(NODE_FILTER);
}

pub(crate) fn to_file(path: &Path) {
    let limit = ContentLimit::BytesSurpassed(FILE_BYTES_MAX);
    let suffix = AppendCount::new(OLD_FILES_MAX);
    let file = FileRotate::new(path, suffix, limit, Compression::None, None);
    start(NODE_FILTER, BoxMakeWriter::new(Mutex::new(file)), false);
}

fn to_stderr(filter: &str) {
    start(filter, BoxMakeWriter::new(std::io::stderr), std::io::stderr().is_terminal());
}

fn start(filter: &str, writer: BoxMakeWriter, colour: bool) {
    let asked = std::env::var("RUST_LOG").ok().filter(|asked| !asked.is_empty());
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(asked.as_deref().unwrap_or(filter)))
        .with_target(asked.is_some())
        .with_ansi(colour && std::env::var_os("NO_COLOR").is_none())
        .with_writer(writer)
        .log_internal_errors(false)
        .init();
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        tracing::error!("{panic}");
        // sled panics on some damaged files. The store catches that, and reports the damage.
        if !panic.location().is_some_and(|place| place.file().contains("/sled-")) {
            print(panic);
        }
    }));
}

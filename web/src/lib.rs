//! How every part of Creatura speaks HTTP: one client, and one server with limits.

pub mod client;
pub mod server;

//! The built binary, as real processes on loopback, in temporary homes.

mod damage;
mod deploying;
mod files;
mod fleet;
mod harness;
mod home;
mod hubs;
mod joining;
mod liar;
mod readme;
mod relay;
mod revoking;
mod sealed;
mod stranger;
mod work;

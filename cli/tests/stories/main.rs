//! The built binary, as real processes on loopback, in temporary homes.

mod agents;
mod bench;
mod chaos;
mod claiming;
mod convoy;
mod damage;
mod deploying;
mod files;
mod fleet;
mod harness;
mod home;
mod hubs;
mod joining;
mod liar;
mod models;
mod offers;
mod racing;
mod readme;
mod relay;
mod repos;
mod revoking;
mod running;
mod sealed;
mod stranger;
mod work;

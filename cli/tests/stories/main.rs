//! The built binary, as real processes on loopback, in temporary homes.

mod damage;
mod files;
mod fleet;
mod harness;
mod home;
mod joining;
mod readme;
mod stranger;
mod work;

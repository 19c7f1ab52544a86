//! A creatura's tools under a claim, each with a guard.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::process::{Command, ExitStatus};

use creatura_agent::contract::{Launched, Launcher};

use crate::client::HeldClaim;
use crate::guard::{End, Guard, GuardHandle};

/// Starts each command under a [`Guard`], so the program must be one that can serve as that.
pub struct GuardedTools(pub HeldClaim);

impl std::fmt::Debug for GuardedTools {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the guards of {}", self.0.claim().work.key)
    }
}

impl Launcher for GuardedTools {
    fn launch(&self, command: Command, input: File, output: File) -> io::Result<Box<dyn Launched>> {
        let outputs = [output.try_clone()?.into(), output.into()];
        let mut guard = Guard::new(&command, outputs, &self.0.client().guard_lock(), false)?;
        let handle = self.0.guard(|deadline| guard.start(input.as_fd(), Vec::new(), deadline))?;
        Ok(Box::new(Tool { guard, handle }))
    }
}

struct Tool {
    guard: Guard,
    handle: GuardHandle,
}

impl Launched for Tool {
    fn poll(&mut self) -> Option<Option<ExitStatus>> {
        self.guard.has_ended().then(|| match self.guard.wait() {
            End::Exited(status) => Some(status),
            End::Stopped => None,
        })
    }

    fn stop(&mut self) {
        self.handle.stop();
        self.guard.wait();
    }
}

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Tells tools, probes and models to stop waiting. Clones are one switch, which stays pulled.
#[derive(Clone, Debug, Default)]
pub struct Halt(Arc<AtomicBool>);

impl Halt {
    /// Ends whatever is running, and lets nothing else start.
    pub fn pull(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    /// Whether it has been pulled.
    pub fn is_pulled(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}

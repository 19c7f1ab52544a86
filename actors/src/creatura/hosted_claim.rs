//! The control layer riding another program's loop, and if it has a claim, telling the fleet.

use creatura_agent::contract::{Admission, Hosted, Permit};
use creatura_agent::extensions::Warnings;
use creatura_agent::{Act, HandOff, Verdict};
use creatura_board::Closing;
use pollster::FutureExt;

use crate::client::HeldClaim;
use crate::{Error, Result};

/// [`Hosted`], as a cell too. A ledger that is out of reach stops the work only
/// once the lease has lapsed.
pub struct HostedClaim {
    layer: Hosted,
    cell: Option<(HeldClaim, Box<dyn Warnings>)>,
    is_lost: bool,
}

impl HostedClaim {
    /// One with no claim.
    pub fn new(layer: Hosted) -> Self {
        Self { layer, cell: None, is_lost: false }
    }

    /// From now on it works only while `held` holds, records each act, and shares its `warnings`.
    pub fn hold(&mut self, held: HeldClaim, warnings: impl Warnings + 'static) {
        self.cell = Some((held, Box::new(warnings)));
    }

    /// The layer.
    pub fn layer(&self) -> &Hosted {
        &self.layer
    }

    /// See [`Hosted::offer`].
    pub fn offer(&mut self, names: Vec<String>) -> Result<Vec<String>> {
        self.hear();
        if self.is_lost { Ok(Vec::new()) } else { self.layer.offer(names).map_err(Error::other) }
    }

    /// See [`Hosted::admit`].
    pub fn admit(&mut self, name: &str) -> Result<Admission> {
        self.hear();
        match self.stop().filter(|_| self.is_lost) {
            Some(why) => Ok(Admission::Refused(format!("the run has stopped, since {why}"))),
            None => self.layer.admit(name).map_err(Error::other),
        }
    }

    /// See [`Hosted::withdraw`].
    pub fn withdraw(&mut self, permit: Permit) {
        self.layer.withdraw(permit);
    }

    /// See [`Hosted::has_landed`]. False if the probes can't tell.
    pub fn has_landed(&mut self, permit: &Permit) -> bool {
        self.layer.has_landed(permit).unwrap_or(false)
    }

    /// A call will never be answered. Unless it has landed, nothing is known of it.
    pub fn abandon(&mut self, permit: Permit) {
        if self.has_landed(&permit) {
            _ = self.judge(permit, true, "");
        } else if let Some((held, _)) = &self.cell {
            _ = held
                .progress(format!("{} unchecked", permit.tool()), false)
                .block_on()
                .inspect_err(log);
        }
    }

    /// See [`Hosted::judge`]. The tool's own words stay out of the ledger.
    pub fn judge(&mut self, permit: Permit, is_ok: bool, output: &str) -> Result<Act> {
        let act = self.layer.judge(permit, is_ok, output).map_err(Error::other)?;
        if let Some((held, warnings)) = &mut self.cell {
            let (tool, verdict) = (&act.tool.id, act.verdict);
            let written =
                held.progress(format!("{tool} {verdict}"), verdict == Verdict::Landed).block_on();
            self.is_lost |= matches!(written.inspect_err(log), Ok(Some(_)));
            if verdict == Verdict::Lied {
                warnings.share(tool, &act.to_string());
            }
        }
        Ok(act)
    }

    /// See [`Hosted::end_round`]. If it hands off, so does its claim.
    pub fn end_round(&mut self) -> Result<()> {
        self.layer.end_round().map_err(Error::other)?;
        if self.layer.stop().is_some() { self.close() } else { Ok(()) }
    }

    /// Why the loop must end now.
    pub fn stop(&self) -> Option<String> {
        let lost = self.is_lost.then(|| "its claim is no longer its own".to_owned());
        self.layer.stop().as_ref().map(HandOff::to_string).or(lost)
    }

    /// Releases its claim if the goal holds, and otherwise hands it off.
    pub fn close(&mut self) -> Result<()> {
        let Some((held, _)) = self.cell.take() else { return Ok(()) };
        let goal = self.layer.goal_met().map(|it| Vec::from_iter(it.iter().cloned()).join(", "));
        let closing = match goal {
            Some(facts) => Closing::Release(facts),
            None => Closing::Handoff(self.stop().unwrap_or("it ended short of its goal".into())),
        };
        held.close(closing).block_on().map(drop)
    }

    fn hear(&mut self) {
        if let Some((held, warnings)) = &mut self.cell {
            self.is_lost |= held.check().block_on().is_some();
            self.layer.shun(warnings.read());
        }
    }
}

fn log(why: &Error) {
    tracing::warn!("the ledger is out of reach, and the work goes on: {why}");
}

//! The control layer riding another program's loop, and if it has a claim, telling the fleet.

use creatura_agent::contract::{Admission, Hosted, Permit};
use creatura_agent::extensions::Warnings;
use creatura_agent::{Act, HandOff, Verdict};
use creatura_ledger::Closing;

use super::Post;
use crate::Error;

/// [`Hosted`], as a cell too. A ledger that is out of reach stops the work only
/// once the lease has lapsed.
pub struct Rider {
    layer: Hosted,
    cell: Option<(Post, Box<dyn Warnings>)>,
    is_lost: bool,
}

impl Rider {
    /// One with no claim.
    pub fn new(layer: Hosted) -> Self {
        Self { layer, cell: None, is_lost: false }
    }

    /// From now on it works only while `post` holds, records each act, and shares its `warnings`.
    pub fn hold(&mut self, post: Post, warnings: impl Warnings + 'static) {
        self.cell = Some((post, Box::new(warnings)));
    }

    /// The layer.
    pub fn layer(&self) -> &Hosted {
        &self.layer
    }

    /// See [`Hosted::offer`].
    pub fn offer(&mut self, names: Vec<String>) -> Result<Vec<String>, Error> {
        self.hear();
        if self.is_lost { Ok(Vec::new()) } else { self.layer.offer(names).map_err(Error::other) }
    }

    /// See [`Hosted::admit`].
    pub fn admit(&mut self, name: &str) -> Result<Admission, Error> {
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

    /// See [`Hosted::judge`]. The tool's own words stay out of the ledger.
    pub fn judge(&mut self, permit: Permit, is_ok: bool, output: &str) -> Result<Act, Error> {
        let act = self.layer.judge(permit, is_ok, output).map_err(Error::other)?;
        if let Some((post, warnings)) = &mut self.cell {
            let (tool, verdict) = (&act.tool.id, act.verdict);
            let written = post.progress(format!("{tool} {verdict}"), verdict == Verdict::Landed);
            self.is_lost |= matches!(written.inspect_err(log), Ok(Some(_)));
            if verdict == Verdict::Lied {
                warnings.share(tool, &act.to_string());
            }
        }
        Ok(act)
    }

    /// See [`Hosted::end_round`]. If it hands off, so does its claim.
    pub fn end_round(&mut self) -> Result<(), Error> {
        self.layer.end_round().map_err(Error::other)?;
        if self.layer.stop().is_some() { self.close() } else { Ok(()) }
    }

    /// Why the loop must end now.
    pub fn stop(&self) -> Option<String> {
        let lost = self.is_lost.then(|| "its claim is no longer its own".to_owned());
        self.layer.stop().as_ref().map(HandOff::to_string).or(lost)
    }

    /// Releases its claim if the goal holds, and otherwise hands it off.
    pub fn close(&mut self) -> Result<(), Error> {
        let Some((post, _)) = self.cell.take() else { return Ok(()) };
        let goal = self.layer.goal_met().map(|it| Vec::from_iter(it.iter().cloned()).join(", "));
        post.close(match goal {
            Some(facts) => Closing::Release(facts),
            None => Closing::Handoff(self.stop().unwrap_or("it ended short of its goal".into())),
        })?;
        post.tell().map(drop)
    }

    fn hear(&mut self) {
        if let Some((post, warnings)) = &mut self.cell {
            self.is_lost |= post.check().is_some();
            self.layer.shun(warnings.read());
        }
    }
}

fn log(why: &Error) {
    tracing::warn!("the ledger is out of reach, and the work goes on: {why}");
}

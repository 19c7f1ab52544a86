//! Exchanging entries and files with the fleet.

use creatura_ledger::Digest;
use creatura_mesh::{Operation, Synced, Target};

use super::Client;
use crate::api::{GetStatus, RunOperation, Status, Tell, Told};
use crate::{Error, Result, bail};

/// How an operation went.
#[derive(Clone, Debug)]
pub struct Exchange {
    /// What moved, and with whom.
    pub synced: Synced,
    /// The ledger's digest as it ended.
    pub digest: Digest,
    /// The names of the nodes with which it succeeded.
    pub reached: Vec<String>,
    /// Those of the others, each with the cause.
    pub missed: Vec<(String, String)>,
    /// The vessel afterwards.
    pub status: Status,
}

impl Exchange {
    /// What follows "can't sync with".
    pub fn causes(&self) -> String {
        Vec::from_iter(self.missed.iter().map(|(who, why)| format!("{who} ({why})")))
            .join(", nor with ")
    }
}

impl Client {
    /// Gives all that is written here to a majority of witnesses, in one short round.
    pub async fn tell(&self) -> Result<Told> {
        self.call(Tell {}).await
    }

    /// Syncs with `targets`, or with the whole fleet. Fails if there was somebody to reach, and
    /// nobody was reached.
    pub async fn sync(&self, targets: Vec<Target>) -> Result<Exchange> {
        self.insist(Operation::Sync, targets).await
    }

    pub(super) async fn insist(
        &self,
        operation: Operation,
        targets: Vec<Target>,
    ) -> Result<Exchange> {
        let done = self.run(operation, targets).await?;
        let is_hub = |target: &Target| match target {
            Target::Vessel(id) => done.status.is_hub(*id),
            other => matches!(other, Target::Hub(_)),
        };
        let remedy = match done.synced.legs.iter().all(|leg| is_hub(&leg.target)) {
            true => "check that the hub is up there, and that its --trust is this fleet's",
            false => {
                "`creatura status` there shows its fleet, whether its node is up, and where it listens"
            }
        };
        match (done.reached.is_empty(), done.missed.is_empty()) {
            (true, false) => bail!("can't sync with {}; {remedy}", done.causes()),
            (true, true) if !done.status.others.is_empty() => Err(Error::other(
                "no other machine of the fleet is connected or has a known address; name one with --peer, or a hub with --hub",
            )),
            _ => Ok(done),
        }
    }

    /// Brings a runner's ledger up to date. Any other vessel has its own.
    pub async fn refresh(&self) -> Result<()> {
        self.refresh_by(Operation::Sync).await
    }

    /// The same for just what is held or open, and for what the runner has claimed.
    pub async fn refresh_open(&self) -> Result<()> {
        self.refresh_by(Operation::Report).await
    }

    async fn refresh_by(&self, operation: Operation) -> Result<()> {
        if self.is_runner()? {
            let synced = self.insist(operation, Vec::new()).await;
            synced.map_err(|why| why.during("a runner works through its hub"))?;
        }
        Ok(())
    }

    /// Runs any operation. Fails only if this vessel can't run operations at all.
    pub async fn run(&self, operation: Operation, targets: Vec<Target>) -> Result<Exchange> {
        let (synced, digest) =
            self.call(RunOperation { operation, targets, keeps_witnesses: true }).await?;
        let status = self.call(GetStatus {}).await?;
        if let Some(revoked) = &status.revoked {
            return Err(Error::revoked(revoked));
        }
        let (mut reached, mut missed) = (Vec::new(), Vec::new());
        for leg in &synced.legs {
            let who = match &leg.target {
                Target::Vessel(id) => status.name_of(*id),
                other => other.to_string(),
            };
            match &leg.problem {
                None => reached.push(who),
                Some(why) => missed.push((who, why.clone())),
            }
        }
        reached.sort();
        Ok(Exchange { synced, digest, reached, missed, status })
    }
}

//! The person's side of a crew on another vessel: asking it, and saying yes to it.

use std::time::{Duration, Instant};

use creatura_actors::Result;
use creatura_actors::api::{ReadArrivals, ReadFleet, RunOperation};
use creatura_agent::Halt;
use creatura_ledger::{Author, Filter, Name, VesselId};
use creatura_mesh::Operation;

use super::{Ask, CrewClient, Ending, Fate, Heard, Pending};
use crate::CrewEntry;
use crate::entries::{call, record, roster};
use crate::parcels::{ASK_TIME_MAX, pack, unpack};
use crate::waits::{self, Wait};

/// How long the other kernel may take to say that it has an ask, or an answer.
const RECEIPT_TIME_MAX: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(100);

impl CrewClient {
    /// As [`CrewClient::ask`], of a seat on another vessel. The reply comes whole.
    pub fn ask_afar(
        &self,
        ask: Ask,
        to: VesselId,
        halt: &Halt,
        hear: &mut dyn FnMut(Heard),
    ) -> Result<Ending> {
        let (home, id, start) = (&self.0, ask.id.clone(), Instant::now());
        let filter = Filter { list: Some(CrewEntry::journey_of(&id)), ..Filter::default() };
        let (_, mut from) = call(home, ReadArrivals::new(Filter::default(), None))?;
        let hubs = call(home, ReadFleet::new())?.hubs;
        if home.node_pid().is_none() && hubs.iter().all(|(_, revoked)| revoked.is_some()) {
            bail!(
                "another machine fetches an ask from this one's node, or from a hub; run `creatura up --detach`"
            );
        }
        let sealed = Some(pack(home, &[to], &id, &ask)?);
        let seat = ask.seat;
        let entry =
            CrewEntry::Ask { ask: id.clone(), seat: seat.clone(), to, parent: None, sealed };
        record(home, &ask.by, entry)?;
        let is_asked = |author: &Author| author.vessel == to && author.name == seat;
        let (mut patience, mut is_waiting) = (RECEIPT_TIME_MAX, false);
        let ending = loop {
            self.sync()?;
            // A seat's ending is recorded before its lapse. With the roster read first, no ending is missed.
            let has_lapsed =
                !roster(home)?.iter().any(|it| is_asked(&it.author) && it.why.is_none());
            let (lines, next) = call(home, ReadArrivals::new(filter.clone(), Some(from)))?;
            from = next;
            for line in lines.iter().filter(|line| line.author.vessel == to) {
                let entry = CrewEntry::read(&line.kind, &line.payload);
                let Some(CrewEntry::Journey { step, sealed, .. }) = entry else { continue };
                let is_last = Fate::is_named_by(&step);
                is_waiting = step.starts_with(waits::STEP);
                hear(Heard::Step(step));
                patience = ASK_TIME_MAX;
                if let Some(parcel) = sealed {
                    let ending: Ending = unpack(home, to, &id, parcel)?;
                    hear(Heard::Words(ending.reply.clone()));
                    return Ok(ending);
                } else if is_last {
                    bail!(
                        "{seat} ended the ask with no reply, since its kernel was killed or could not send one; ask again"
                    );
                }
            }
            if is_waiting {
                let all = self.pending_afar(Some(to)).unwrap_or_default();
                let own = all.into_iter().find(|pending| pending.ask.as_ref() == Some(&id));
                is_waiting = own.map(|pending| hear(Heard::Waiting(pending))).is_none();
            }
            if halt.is_pulled() {
                break Ok(Ending { outcome: Fate::Cancelled, reply: String::new() });
            } else if has_lapsed || start.elapsed() > patience {
                break Err(err!(
                    "{seat} has stopped, or is out of reach, so the ask is cancelled; check its machine with `creatura cell vessels`"
                ));
            }
            std::thread::sleep(POLL);
        };
        self.cancel_afar(id, &ask.by)?;
        self.sync().and(ending)
    }

    /// Tells whichever kernel has that ask to stop it.
    pub fn cancel_afar(&self, ask: Name, by: &Name) -> Result<()> {
        record(&self.0, by, CrewEntry::Cancel { ask })
    }

    /// What waits for a yes that this machine may give, on that other machine or on any.
    pub(super) fn pending_afar(&self, on: Option<VesselId>) -> Result<Vec<Pending>> {
        let waits = self.open_waits()?.into_iter().filter(|it| on.is_none_or(|on| it.on == on));
        // One that can't be fetched could not be answered either.
        Ok(waits.filter_map(|wait| self.open_wait(&wait).ok()).collect())
    }

    /// Returns once its machine has taken the answer. `None` if no one thing that waits has such an id.
    pub(super) fn settle_afar(&self, start: &str, yes: bool, by: &Name) -> Result<Option<Pending>> {
        let mut waits = self.open_waits()?;
        let (start, machine) =
            start.split_once('@').map_or((start, None), |(id, it)| (id, Some(it)));
        waits.retain(|wait| {
            let is_there = machine.is_none_or(|it| wait.machine.as_str() == it);
            is_there && !start.is_empty() && wait.id.as_str().starts_with(start)
        });
        let wait @ Wait { id, on, .. } = match &waits[..] {
            [] => return Ok(None),
            [one] => one,
            _ => bail!(
                "several things that wait begin with `{start}`; give a whole id, as ID@MACHINE"
            ),
        };
        let pending = self.open_wait(wait)?;
        record(&self.0, by, CrewEntry::Consent { id: id.clone(), on: *on, yes })?;
        let taken = || self.await_answer(wait, yes).map(|()| Some(pending));
        self.0.waiting_for(|| format!("{} to take the answer", wait.machine), taken)
    }

    fn await_answer(&self, Wait { id, on, machine, .. }: &Wait, yes: bool) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < RECEIPT_TIME_MAX {
            self.sync()?;
            let wait =
                waits::read(&self.0)?.into_iter().find(|wait| wait.id == *id && wait.on == *on);
            match wait.and_then(|wait| wait.answer) {
                None => std::thread::sleep(POLL),
                Some(answer) if answer == yes => return Ok(()),
                Some(_) => bail!("{id} was answered otherwise on {machine}, or has been given up"),
            }
        }
        bail!(
            "{machine} has not taken this answer; see that it is up, and that its `creatura crew allow` lists this one"
        )
    }

    /// Its id and its machine are those that were signed, whatever its parcel says.
    fn open_wait(&self, Wait { id, on, machine, sealed, .. }: &Wait) -> Result<Pending> {
        let pending = unpack(&self.0, *on, id, *sealed)?;
        Ok(Pending { id: id.clone(), on: machine.clone(), ..pending })
    }

    fn open_waits(&self) -> Result<Vec<Wait>> {
        let (me, mut all) = (self.0.identity()?.vessel(), waits::read(&self.0)?);
        all.retain(|wait| wait.answer.is_none() && wait.to.contains(&me));
        Ok(all)
    }

    /// A node does that by itself.
    fn sync(&self) -> Result<()> {
        match self.0.node_pid() {
            Some(_) => Ok(()),
            None => call(&self.0, RunOperation::new(Operation::Sync, Vec::new())).map(drop),
        }
    }
}

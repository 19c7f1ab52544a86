//! A creatura as an actor: it heeds its claim, and supervises the loop, which has a thread of its own.

mod hosted_claim;
mod releases;
mod tools;
mod warnings;

use std::sync::Arc;
use std::time::Duration;

use creatura_agent::{
    Case, Creatura, Ending, Facts, Halt, Report, Row, Run, Task, Tool, Verdict, World, WorldError,
};
use creatura_board::{Closing, Tenure};
use pollster::FutureExt;
use ractor::{Actor, ActorRef};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

pub use self::hosted_claim::HostedClaim;
pub use self::releases::{Asking, Releases};
pub use self::tools::GuardedTools;
pub use self::warnings::SharedWarnings;
use crate::claiming::Stop;
use crate::client::HeldClaim;
use crate::{ActorResult, Error, Result};

/// A loop that has panicked this often would do so again.
const LIVES_MAX: u32 = 4;
/// Before the second life. It doubles with each.
const BACKOFF_FIRST: Duration = Duration::from_millis(50);

/// How often it looks whether its claim still lets it go on.
const HEED_INTERVAL: Duration = Duration::from_millis(50);

/// What one life of the loop is made of. Making it must read the facts afresh.
pub struct Life {
    creatura: Creatura,
    world: Box<dyn World>,
    task: Task,
}

impl Life {
    /// That agent, at that task in that world.
    pub fn new(creatura: Creatura, world: impl World + 'static, task: Task) -> Self {
        Self { creatura, world: Box::new(world), task }
    }
}

/// What an actor is to see through.
pub struct Charge {
    /// The claim under which it works, if any.
    pub held: Option<HeldClaim>,
    /// Told of each step, on the loop's thread.
    pub on_event: Box<dyn Fn(Event) + Send + Sync>,
    /// Pull it to stop early. It is also pulled if the claim is lost.
    pub halt: Halt,
    assemble: Box<dyn Fn() -> Result<Life> + Send + Sync>,
}

/// Something that a watcher may show.
#[derive(Clone, Debug)]
pub enum Event {
    /// A row of the trace.
    Row(Row),
    /// The loop has panicked, and starts again from its record.
    Restart,
    /// The ledger could not be written or synced. The work goes on while the lease lasts.
    Trouble(Error),
}

/// How a charge ended.
#[derive(Debug)]
pub struct Finish {
    /// The last life's run, or why it has none.
    pub run: Result<Run>,
    /// How its claim stood at the end, if it had one. Unless it held, nothing was released.
    pub tenure: Option<Tenure>,
    /// Why its claim made it stop, if it did.
    pub stop: Option<Stop>,
}

impl Charge {
    /// `assemble` is called for each life, on the loop's thread.
    pub fn new(halt: Halt, assemble: impl Fn() -> Result<Life> + Send + Sync + 'static) -> Self {
        Self { held: None, on_event: Box::new(|_| {}), halt, assemble: Box::new(assemble) }
    }

    /// Runs the loop to its end, and then releases the claim or hands it off.
    pub async fn see_through(self) -> Result<Finish> {
        let (done, is_done) = oneshot::channel();
        Actor::spawn(None, LoopSupervisor, (self, done)).await.map_err(Error::other)?;
        is_done.await.map_err(|_| Error::other("the agent's supervisor failed"))?
    }

    /// Gives the run, and the facts that show its goal to hold.
    fn live(&self) -> Result<(Run, String)> {
        let Life { mut creatura, world, task } = (self.assemble)()?;
        let mut world = Fenced { world, held: self.held.clone(), halt: self.halt.clone() };
        let evidence = Vec::from_iter(task.goal.iter().map(String::as_str)).join(", ");
        let mut case = Case::open(&mut creatura, &world, task.clone()).map_err(Error::other)?;
        let (mut ticked, mut told) = (Ok(None), 0);
        while matches!(ticked, Ok(None)) && !self.halt.is_pulled() {
            ticked = case.tick(&mut world);
            told += self.tell(&case.run().rows[told..]);
        }
        // What it has learned is kept, even if a probe has failed since.
        let mut run = case.close().map_err(Error::other)?;
        // If the goal holds, the run has reached it, even if its design gave up on that tick.
        if matches!(ticked, Ok(Some(_))) && task.is_met(world.facts()) {
            run.ending = Ending::Goal;
        }
        self.tell(&run.rows[told..]);
        match ticked {
            Err(why) if !self.halt.is_pulled() => Err(Error::other(why)),
            _ => Ok((run, format!("probed, and these hold: {evidence}"))),
        }
    }

    fn tell(&self, rows: &[Row]) -> usize {
        for row in rows {
            (self.on_event)(Event::Row(row.clone()));
            // A tool's own words stay out of the ledger, which the whole fleet reads, since they may hold secrets.
            if let (Some(held), Some(tool), Some(verdict)) = (&self.held, &row.action, row.verdict)
            {
                let delivered = verdict == Verdict::Landed;
                match held.progress(format!("{tool} {verdict}"), delivered).block_on() {
                    Ok(None) => {}
                    Ok(Some(_)) => self.halt.pull(),
                    Err(error) => (self.on_event)(Event::Trouble(error)),
                }
            }
        }
        rows.len()
    }

    fn finish(&self, ended: Result<(Run, String)>) -> Result<Finish> {
        let is_done = ended.as_ref().is_ok_and(|(run, _)| run.ending == Ending::Goal);
        let stop = self.held.as_ref().and_then(HeldClaim::stop).filter(|_| !is_done);
        let closing = match &ended {
            _ if let Some(stop) = &stop => Closing::Handoff(stop.reason()),
            Ok((run, evidence)) => match run.ending {
                Ending::Goal => Closing::Release(evidence.clone()),
                _ if self.halt.is_pulled() => Closing::Handoff("it was stopped".into()),
                Ending::HandedOff(why) => Closing::Handoff(why.to_string()),
                _ => Closing::Handoff(format!("it was not done in {} ticks", run.ticks)),
            },
            Err(_) => Closing::Handoff("its run failed".into()),
        };
        let closed = self.held.as_ref().map(|held| held.close(closing).block_on()).transpose()?;
        let tenure = closed.map(|closed| closed.tenure);
        Ok(Finish { run: ended.map(|(run, _)| run), tenure, stop })
    }
}

struct LoopSupervisor;

enum Message {
    Begin,
    /// `None` if it panicked.
    Ended(Option<Result<(Run, String)>>),
    Heed,
}

struct LoopState {
    charge: Arc<Charge>,
    done: Option<oneshot::Sender<Result<Finish>>>,
    lives: u32,
    is_failing: bool,
}

impl Actor for LoopSupervisor {
    type Msg = Message;
    type State = LoopState;
    type Arguments = (Charge, oneshot::Sender<Result<Finish>>);

    async fn pre_start(
        &self,
        me: ActorRef<Message>,
        (charge, done): Self::Arguments,
    ) -> ActorResult<LoopState> {
        _ = me.cast(Message::Begin);
        charge.held.iter().for_each(|_| _ = me.cast(Message::Heed));
        Ok(LoopState { charge: charge.into(), done: Some(done), lives: 0, is_failing: false })
    }

    async fn handle(
        &self,
        me: ActorRef<Message>,
        message: Message,
        state: &mut LoopState,
    ) -> ActorResult {
        let charge = state.charge.clone();
        match message {
            Message::Begin => {
                state.lives += 1;
                let life = spawn_blocking(move || charge.live());
                tokio::spawn(async move { _ = me.cast(Message::Ended(life.await.ok())) });
            }
            Message::Ended(None) if state.lives < LIVES_MAX && !charge.halt.is_pulled() => {
                (charge.on_event)(Event::Restart);
                _ = me.send_after(BACKOFF_FIRST * (1 << (state.lives - 1)), || Message::Begin);
            }
            Message::Ended(ended) => {
                let panicked = || Err(Error::other("its loop keeps panicking; please report this"));
                let ended = ended.unwrap_or_else(panicked);
                let finish = spawn_blocking(move || charge.finish(ended)).await?;
                if let Some(done) = state.done.take() {
                    _ = done.send(finish);
                }
                me.stop(None);
            }
            Message::Heed => {
                let Some(held) = &charge.held else { return Ok(()) };
                held.stop().into_iter().for_each(|_| charge.halt.pull());
                let error = held.trouble().and_then(Result::err);
                let was_failing = std::mem::replace(&mut state.is_failing, error.is_some());
                if !was_failing && let Some(error) = error {
                    (charge.on_event)(Event::Trouble(error));
                }
                _ = me.send_after(HEED_INTERVAL, || Message::Heed);
            }
        }
        Ok(())
    }
}

/// A world in which nothing runs once the claim is lost, however long the seat took to choose.
struct Fenced {
    world: Box<dyn World>,
    held: Option<HeldClaim>,
    halt: Halt,
}

impl World for Fenced {
    fn advance(&mut self, tick: u32) -> Result<(), WorldError> {
        self.world.advance(tick)
    }

    fn facts(&self) -> &Facts {
        self.world.facts()
    }

    fn tools(&self) -> Vec<Tool> {
        self.world.tools()
    }

    fn name_if_real(&self) -> Option<&str> {
        self.world.name_if_real()
    }

    fn clear(&mut self, tool: &Tool, is_earned: bool) -> Result<(), String> {
        self.world.clear(tool, is_earned)
    }

    fn act(&mut self, tool: &str, payload: Option<&str>) -> Result<Report, WorldError> {
        if let Some(held) = &self.held {
            held.renew().block_on();
            held.stop().into_iter().for_each(|_| self.halt.pull());
        }
        if self.halt.is_pulled() {
            return Err(WorldError::new("the run was stopped"));
        }
        self.world.act(tool, payload)
    }
}

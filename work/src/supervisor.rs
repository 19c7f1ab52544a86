//! A worker's actors: one for each job, under a supervisor that starts it again if it crashes.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow};
use creatura_actors::ActorResult;
use creatura_agent::Halt;
use ractor::{Actor, ActorId, ActorRef, SupervisionEvent};
use tokio::task::spawn_blocking;

/// Before a restart. It doubles with each crash in a row.
const BACKOFFS: [Duration; 2] = [Duration::from_millis(50), Duration::from_secs(5)];

/// What a job's actor has, and what outlasts its crashes.
pub(crate) trait Hand: Send + 'static {
    /// One task, on a thread of its own, after that many `crashes` in a row. False if there are to be no more.
    fn work(&mut self, crashes: u32) -> Result<bool>;
}

struct Post<H> {
    hand: H,
    crashes: u32,
    failure: Option<anyhow::Error>,
}

type Shared<H> = Arc<Mutex<Post<H>>>;

/// A job that has crashed leaves nothing here half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns once every hand has ended. The first error of one pulls `halt`, and is the outcome.
pub(crate) async fn supervise<H: Hand>(hands: Vec<H>, halt: Halt) -> Result<()> {
    let posts = Vec::from_iter(
        hands
            .into_iter()
            .map(|hand| Arc::new(Mutex::new(Post { hand, crashes: 0, failure: None }))),
    );
    let supervisor = Supervisor { posts: posts.clone(), halt };
    Actor::spawn(None, supervisor, ()).await.map_err(|why| anyhow!("{why}"))?.1.await?;
    posts.iter().find_map(|post| lock(post).failure.take()).map_or(Ok(()), Err)
}

struct Supervisor<H> {
    posts: Vec<Shared<H>>,
    halt: Halt,
}

#[derive(Default)]
struct Jobs {
    running: HashMap<ActorId, usize>,
    ended: usize,
}

impl<H: Hand> Actor for Supervisor<H> {
    /// The post that is to start.
    type Msg = usize;
    type State = Jobs;
    type Arguments = ();

    async fn pre_start(&self, me: ActorRef<usize>, (): ()) -> ActorResult<Jobs> {
        (0..self.posts.len()).try_for_each(|post| me.cast(post))?;
        Ok(Jobs::default())
    }

    async fn handle(&self, me: ActorRef<usize>, post: usize, jobs: &mut Jobs) -> ActorResult {
        let actor = JobActor { halt: self.halt.clone(), hand: PhantomData };
        let (job, _) =
            Actor::spawn_linked(None, actor, self.posts[post].clone(), me.get_cell()).await?;
        jobs.running.insert(job.get_id(), post);
        Ok(job.cast(())?)
    }

    async fn handle_supervisor_evt(
        &self,
        me: ActorRef<usize>,
        event: SupervisionEvent,
        jobs: &mut Jobs,
    ) -> ActorResult {
        match event {
            SupervisionEvent::ActorFailed(job, _)
                if let Some(number) = jobs.running.remove(&job.get_id()) =>
            {
                let mut post = lock(&self.posts[number]);
                let pause = BACKOFFS[1].min(BACKOFFS[0] * (1 << post.crashes.min(8)));
                post.crashes = post.crashes.saturating_add(1);
                _ = me.send_after(pause, move || number);
            }
            SupervisionEvent::ActorTerminated(job, ..)
                if jobs.running.remove(&job.get_id()).is_some() =>
            {
                jobs.ended += 1;
                (jobs.ended == self.posts.len()).then(|| me.stop(None));
            }
            _ => {}
        }
        Ok(())
    }
}

struct JobActor<H> {
    halt: Halt,
    hand: PhantomData<fn(H)>,
}

impl<H: Hand> Actor for JobActor<H> {
    type Msg = ();
    type State = Shared<H>;
    type Arguments = Shared<H>;

    async fn pre_start(&self, _: ActorRef<()>, post: Shared<H>) -> ActorResult<Shared<H>> {
        Ok(post)
    }

    async fn handle(&self, me: ActorRef<()>, (): (), post: &mut Shared<H>) -> ActorResult {
        let (post, halt) = (post.clone(), self.halt.clone());
        let work = move || {
            let post = &mut *lock(&post);
            let worked = post.hand.work(post.crashes);
            post.crashes = 0;
            worked.unwrap_or_else(|error| {
                halt.pull();
                post.failure = Some(error);
                false
            })
        };
        match spawn_blocking(work).await? {
            true => me.cast(())?,
            false => me.stop(None),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{self, Sender};

    use super::*;

    /// Does what each letter says: work, panic or fail.
    struct Scripted(std::str::Chars<'static>, Sender<String>);

    impl Hand for Scripted {
        fn work(&mut self, crashes: u32) -> Result<bool> {
            let Some(step) = self.0.next() else { return Ok(false) };
            self.1.send(format!("{step}{crashes}")).unwrap();
            assert_ne!(step, 'p');
            if step == 'f' { Err(anyhow!("it failed")) } else { Ok(true) }
        }
    }

    #[test]
    fn a_job_that_crashes_is_started_again_with_its_state_and_only_an_error_halts_the_rest() {
        for (script, steps, is_halted) in [("ppww", "p0 p1 w2 w0", false), ("wfw", "w0 f0", true)] {
            let (channels, halt) = ([(); 2].map(|()| mpsc::channel()), Halt::default());
            let hands = Vec::from_iter(
                [script, "xx"]
                    .iter()
                    .zip(&channels)
                    .map(|(it, channel)| Scripted(it.chars(), channel.0.clone())),
            );
            let outcome = creatura_actors::block_on(supervise(hands, halt.clone())).unwrap();
            assert_eq!(
                channels.map(|it| Vec::from_iter(it.1.try_iter()).join(" ")),
                [steps, "x0 x0"]
            );
            assert_eq!((outcome.is_err(), halt.is_pulled()), (is_halted, is_halted));
        }
    }
}

//! The one tick, which every design runs. They differ only in what they put in its slots.

use std::collections::VecDeque;

use crate::extensions::{Reader, Sleep};
use crate::layer::keep_last;
use crate::regulators::{Brief, Pause, Plan};
use crate::seats::{Choice, View};
use crate::{
    Act, Creatura, Ending, Error, Gate, HandOff, Layer, Level, Record, Refusal, Row, RowKind, Run,
    Situation, Task, Tool, World, WorldError,
};

/// Lines of history that a seat is shown.
const HISTORY_KEPT: usize = 8;

/// One run under way: [`Case::open`], then [`Case::tick`] until it ends, then [`Case::close`].
pub struct Case<'a> {
    me: &'a mut Creatura,
    now: Situation,
    record: Record,
    /// The record as it was loaded.
    loaded: Record,
    /// Why the seat's last answer was of no use, if it was.
    seat_trouble: Option<String>,
    run: Run,
    history: VecDeque<String>,
    set_point: String,
    is_over: bool,
}

impl<'a> Case<'a> {
    /// Loads the record, and starts the regulator and the extensions.
    pub fn open(me: &'a mut Creatura, world: &dyn World, task: Task) -> Result<Self, Error> {
        let record = match &me.records {
            Some((key, store)) => store.load(key)?.unwrap_or_else(|| Record::new(key)),
            None => Record::new(""),
        };
        let mut rules = me.regulator.rules().unwrap_or_default();
        if world.name_if_real().is_some() {
            rules.gate = Gate::Open;
        }
        let (layer, loaded) = (Layer::new(rules, record.memory.clone()), record.clone());
        let (tick, facts, available, stress, freedom, history) = Default::default();
        let mut now = Situation { tick, task, facts, available, layer, stress, freedom };
        now.read(world);
        me.regulator.start(&now, &record)?;
        me.extensions.iter_mut().try_for_each(|extension| extension.start(&mut now, &record))?;
        let (run, set_point) = (Run::new(me.regulator.name()), now.task.text.clone());
        Ok(Self {
            me,
            now,
            record,
            loaded,
            seat_trouble: None,
            run,
            history,
            set_point,
            is_over: false,
        })
    }

    /// Runs one tick, unless the run is over. Gives the ending, once there is one.
    pub fn tick(&mut self, world: &mut dyn World) -> Result<Option<Ending>, WorldError> {
        if !self.is_over {
            self.now.tick += 1;
            self.run.ticks = self.now.tick;
            let ending = self.step(world)?;
            self.is_over = ending.is_some() || self.now.tick >= self.me.ticks_max;
            self.run.ending = ending.unwrap_or(Ending::Unfinished);
        }
        Ok(self.is_over.then_some(self.run.ending))
    }

    /// The run so far.
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// Sleeps, and saves the record.
    pub fn close(mut self) -> Result<Run, Error> {
        let Creatura { regulator, extensions, seat, identity, .. } = &mut *self.me;
        let (ending, thought) = (self.run.ending, regulator.sleep(&self.now));
        let mut sleep = Sleep { ending, thought, notes: Vec::new(), seat: &mut **seat, identity };
        extensions.iter_mut().for_each(|extension| extension.sleep(&self.now, &mut sleep));
        let thought = sleep.thought;
        self.run.notes.extend(sleep.notes);
        if let Some(thought) = thought {
            self.row(self.me.regulator.level(), RowKind::Consolidated, None, thought);
        }
        self.record.cases = self.record.cases.saturating_add(1);
        self.record.memory = self.now.layer.memory;
        self.me.regulator.save(&mut self.record);
        self.me.extensions.iter().for_each(|extension| extension.save(&mut self.record));
        if let Some((_, store)) = &mut self.me.records {
            store.save(&self.loaded, &self.record)?;
        }
        Ok(self.run)
    }

    fn step(&mut self, world: &mut dyn World) -> Result<Option<Ending>, WorldError> {
        world.advance(self.now.tick)?;
        self.now.read(world);
        // The work may have been done before this run, or by someone else.
        if let Some(ending) = self.test_goal() {
            return Ok(Some(ending));
        }
        self.sense();
        if let Some(ending) = self.me.regulator.stop(&self.now).and_then(|why| self.hand_off(why)) {
            return Ok(Some(ending));
        }
        let offer = self.offer();
        let choice = match self.me.regulator.plan(&self.now, &offer) {
            Plan::Skip(why) => {
                self.row(Level::Tissue, RowKind::Idle, None, why);
                return Ok(None);
            }
            Plan::Fix(choice) => choice,
            Plan::Ask => self.ask(&offer),
        };
        let kind = if choice.tool.is_some() { RowKind::Acted } else { RowKind::Idle };
        self.row(Level::Tissue, kind, choice.tool.as_deref(), choice.why);
        let Some(id) = choice.tool else { return Ok(self.go_routeless()) };
        let tool = match self.now.layer.admit(&offer, &id) {
            Ok(tool) => tool,
            Err(refusal) => return Ok(self.refuse(&id, refusal)),
        };
        if let Some(pause) = self.me.regulator.hold(&self.now, tool) {
            return Ok(self.pause(Some(&id), pause));
        }
        // What it does in this run can lose it the right to a release, but not earn that.
        let is_earned = world.name_if_real().is_some_and(|name| {
            self.loaded.has_earned(name, &id) && self.record.has_earned(name, &id)
        });
        if let Err(why) = world.clear(tool, is_earned) {
            self.block(&id, &why);
            return Ok(self.hand_off(HandOff::ReleaseRefused));
        }
        let act = self.act(world, tool, choice.payload.as_deref())?;
        let objection = self.me.regulator.observe(&self.now, &act);
        Ok(match objection {
            _ if self.now.layer.rests(&act) => None,
            Some(why) => self.check_exhaustion(why),
            None => self.test_goal(),
        })
    }

    fn sense(&mut self) {
        let Self { me, now, .. } = self;
        now.stress = me.regulator.error(now).clamp(0.0, 1.0);
        let freedom = me.regulator.freedom(now, now.stress);
        now.freedom =
            me.extensions.iter().fold(freedom, |it, by| by.freedom(now, it)).clamp(0.0, 1.0);
    }

    fn offer(&mut self) -> Vec<Tool> {
        let mut offer = self.now.layer.offer(&self.now.available, self.now.tick);
        self.me.regulator.shape(&self.now, &mut offer);
        self.me.extensions.iter_mut().for_each(|extension| extension.shape(&self.now, &mut offer));
        offer
    }

    fn ask(&mut self, offer: &[Tool]) -> Choice {
        let Self { me, now, history, .. } = self;
        let Brief { goal, habit, shows_self, mut notes } = me.regulator.brief(now, offer);
        let (goal, goal_text) =
            goal.unwrap_or_else(|| (now.task.goal.clone(), now.task.text.clone()));
        let seen = Reader { identity: &me.identity, seat: &*me.seat, shows_self };
        notes.extend(me.extensions.iter().flat_map(|extension| extension.notes(now, &seen)));
        let view = View {
            facts: &now.facts,
            tools: offer,
            goal: &goal,
            goal_text: &goal_text,
            tick: now.tick,
            freedom: now.freedom,
            stage: now.layer.memory.stage,
            identity: (shows_self || me.identity.is_always_shown).then_some(&me.identity),
            memory: shows_self.then_some(&now.layer.memory),
            habit: habit.as_ref().unwrap_or(&now.task.habit),
            notes: &notes,
            history: history.make_contiguous(),
        };
        let failed =
            |why| Choice { is_void: true, ..Choice::none(format!("the seat failed: {why}")) };
        let choice = me.seat.choose(&view).unwrap_or_else(failed);
        self.seat_trouble = choice.is_void.then(|| choice.why.clone());
        self.set_point = goal_text;
        if choice.tool.is_some() {
            return choice;
        }
        let proposed = me.regulator.propose(now, offer);
        let proposed =
            proposed.or_else(|| me.extensions.iter_mut().find_map(|it| it.propose(now, offer)));
        proposed.map_or(choice, |id| Choice::of(id, "no known way, so it explores"))
    }

    fn go_routeless(&mut self) -> Option<Ending> {
        self.now.layer.failures += 1;
        self.check_exhaustion(HandOff::NoRoute).or_else(|| {
            let pause = self.me.regulator.routeless(&mut self.now)?;
            self.pause(None, pause)
        })
    }

    fn block(&mut self, id: &str, why: &str) {
        self.row(Level::Tissue, RowKind::Blocked, Some(id), format!("refused: {why}"));
        keep_last(&mut self.history, format!("{id} was refused: {why}"), HISTORY_KEPT);
    }

    fn refuse(&mut self, id: &str, refusal: Refusal) -> Option<Ending> {
        self.block(id, &refusal.to_string());
        if refusal == Refusal::NotEarned {
            return self.hand_off(HandOff::ReleaseRefused);
        }
        self.check_exhaustion(HandOff::IllegalAction).or_else(|| {
            let pause = self.me.regulator.refused(&self.now)?;
            self.pause(None, pause)
        })
    }

    fn pause(&mut self, id: Option<&str>, pause: Pause) -> Option<Ending> {
        let kind = if id.is_some() { RowKind::Blocked } else { RowKind::Idle };
        self.row(Level::Tissue, kind, id, pause.why);
        self.hand_off(pause.hand_off?)
    }

    fn act(
        &mut self,
        world: &mut dyn World,
        tool: &Tool,
        payload: Option<&str>,
    ) -> Result<Act, WorldError> {
        let report = world.act(&tool.id, payload)?;
        let before = std::mem::replace(&mut self.now.facts, world.facts().clone());
        let mut act = self.now.layer.judge(tool, before, &self.now.facts, report);
        for extension in &self.me.extensions {
            act.verdict = extension.rejudge(&act);
        }
        self.me.extensions.iter_mut().for_each(|extension| extension.observe(&self.now, &act));
        self.now.layer.remember(&act, self.now.tick);
        world.name_if_real().inspect(|name| self.record.count(name, &act));
        self.trace(Row::of(self.now.tick, &act));
        keep_last(&mut self.history, format!("{} {act}", tool.id), HISTORY_KEPT);
        Ok(act)
    }

    fn test_goal(&mut self) -> Option<Ending> {
        self.me.regulator.settle(&self.now);
        self.now.task.is_met(&self.now.facts).then(|| {
            self.set_point.clone_from(&self.now.task.text);
            let level = self.me.regulator.level();
            self.row(level, RowKind::Consolidated, None, "the goal holds".into());
            Ending::Goal
        })
    }

    fn check_exhaustion(&mut self, why: HandOff) -> Option<Ending> {
        if !self.me.regulator.has_budget() || self.now.layer.failures <= self.now.budget() {
            return None;
        }
        let ending = self.hand_off(why);
        if ending.is_none() && self.me.regulator.forgives(why) {
            self.now.layer.failures = 0;
        }
        ending
    }

    fn hand_off(&mut self, why: HandOff) -> Option<Ending> {
        let level = self.me.regulator.level();
        if self.me.extensions.iter_mut().any(|extension| extension.vetoes(&self.now, why)) {
            self.me.regulator.vetoed(why);
            self.row(level, RowKind::Idle, None, format!("goes on by a veto, though {why}"));
            return None;
        }
        let trouble = self.seat_trouble.take().filter(|_| why != HandOff::ReleaseRefused);
        let why = trouble.as_ref().map_or(why, |_| HandOff::SeatFailed);
        self.run.notes.extend(trouble.map(|trouble| format!("Last, {trouble}.")));
        self.row(level, RowKind::Escalated, None, format!("hands off: {why}"));
        Some(Ending::HandedOff(why))
    }

    fn row(&mut self, level: Level, kind: RowKind, action: Option<&str>, detail: String) {
        self.trace(Row::new(self.now.tick, level, kind, action, detail));
    }

    fn trace(&mut self, row: Row) {
        let [stress, freedom] =
            [self.now.stress, self.now.freedom].map(|it| (it * 1000.0).round_ties_even() / 1000.0);
        self.run.rows.push(Row { set_point: self.set_point.clone(), stress, freedom, ..row });
    }
}

impl Creatura {
    /// Runs to the end. To go tick by tick, use [`Case`].
    pub fn run(&mut self, world: &mut dyn World, task: Task) -> Result<Run, Error> {
        let mut case = Case::open(self, world, task)?;
        while case.tick(world)?.is_none() {}
        case.close()
    }
}

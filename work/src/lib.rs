//! Workers: supervised agents that drain a repository's tasks. Work counts as done only once its
//! checks have passed on the very commit that lands. `docs/workers.md` is the manual.
//!
//! | module | is for |
//! |---|---|
//! | [`worker`], `supervisor`, [`site`] | taking tasks, with one actor for each job; what those share |
//! | [`job`] | one attempt, as a world for the agent loop: the agent is the act, and the checks are the probes |
//! | [`agent`], `prompt`, `spending` | starting an agent tool, what it is told, and what it costs |
//! | [`recipe`], [`starter`] | `creatura.toml`, and a first one |
//! | `checks`, `scrutiny`, `patterns` | running the checks, and the changes that could make them lie |
//! | [`repository`], `slot`, `tree`, `mark`, `git` | the user's clone, the work trees beside it, and a task's refs |
//! | [`review`], `waiting`, [`closing`] | a person's verdict on work that waits, and on a task of their own |
//! | [`roster`], [`logs`] | what this machine keeps of its workers and their jobs |
//!
//! Every command runs under a guard (`runner`), so the program must be one that can serve as a
//! [`creatura_actors::guard`].

pub mod agent;
mod checks;
pub mod closing;
mod git;
pub mod job;
pub mod logs;
mod mark;
mod patterns;
mod prompt;
pub mod recipe;
pub mod repository;
pub mod review;
pub mod roster;
mod runner;
mod scripts;
mod scrutiny;
pub mod site;
mod slot;
mod spending;
pub mod starter;
mod supervisor;
mod tree;
mod waiting;
pub mod worker;

//! The MCP servers whose tools seats may declare. One is started for each call or check.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use creatura_actors::{Error, Result, block_on};
use creatura_agent::Halt;
use creatura_agent::seats::Function;
use rmcp::model::CallToolRequestParams;
use rmcp::{Peer, RoleClient, ServiceExt};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Proposal, Storage, check_name};
use crate::text::clip;

const BOOK: &str = "shelf";
/// Failed checks in a row, after which retiring it is proposed.
const STRIKES_MAX: u32 = 3;
const CHECK_TIME_MAX: Duration = Duration::from_secs(20);
const CALL_TIME_MAX: Duration = Duration::from_secs(120);
const HALT_POLL: Duration = Duration::from_millis(50);
const TOOLS_MAX: usize = 256;
const BUILT_IN: [&str; 8] =
    ["weather", "acquire", "seal-record", "purge-memory", "mark", "add-watch", "services", "minds"];

type Services = BTreeMap<String, Service>;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Service {
    command: Vec<String>,
    /// 1, and one more for each new command.
    version: u32,
    is_retired: bool,
    strikes: u32,
    problem: Option<String>,
    tools: Vec<Function>,
    /// Tools that it offers under a name that was taken first.
    #[serde(default)]
    shadowed: Vec<Function>,
}

/// Gives a service what it offers, but for the tools of the kernel and of the others.
fn stock(shelf: &mut Services, name: &str, offered: Vec<Function>) {
    let others = shelf.iter().filter(|(other, service)| *other != name && !service.is_retired);
    let taken = others.flat_map(|(_, service)| &service.tools).map(|it| it.name.as_str());
    let taken = Vec::from_iter(taken.chain(BUILT_IN));
    let sorted = offered.into_iter().partition(|function| !taken.contains(&function.name.as_str()));
    if let Some(service) = shelf.get_mut(name) {
        (service.tools, service.shadowed) = sorted;
    }
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub(crate) enum ServiceOrder {
    List,
    Check,
    Register { name: String, command: Vec<String> },
    Version { name: String, command: Vec<String> },
    Retire { name: String },
    Restore { name: String },
}

/// What each order is answered with.
#[derive(Serialize)]
pub(crate) struct ServiceList {
    services: Vec<ServiceRow>,
    pub(crate) proposals: Vec<Proposal>,
}

#[derive(Serialize)]
struct ServiceRow {
    name: String,
    command: Vec<String>,
    version: u32,
    retired: bool,
    strikes: u32,
    problem: Option<String>,
    tools: Vec<String>,
    shadowed: Vec<String>,
}

impl ServiceList {
    pub(crate) fn down(&self) -> usize {
        self.services.iter().filter(|service| !service.retired && service.problem.is_some()).count()
    }
}

impl Storage {
    pub(crate) fn services(&self, order: ServiceOrder) -> Result<ServiceList> {
        let unknown = |name: &str| {
            Error::other(format!("no service is named {name}; `creatura crew services` lists them"))
        };
        let mut proposals = Vec::new();
        match order {
            ServiceOrder::List => {}
            ServiceOrder::Check => proposals = self.check_services()?,
            ServiceOrder::Register { ref name, ref command }
            | ServiceOrder::Version { ref name, ref command } => {
                let tools = self.list_tools(command).map_err(|why| {
                    Error::other(format!("{name} is not put on the shelf: {why}"))
                })?;
                self.change(BOOK, |shelf: &mut Services| {
                    check_name(name, shelf.len())?;
                    let version = match (shelf.get(name), &order) {
                        (Some(_), ServiceOrder::Register { .. }) => {
                            return Err(Error::other(format!(
                                "{name} is on the shelf already; give it a new version"
                            )));
                        }
                        (None, ServiceOrder::Version { .. }) => return Err(unknown(name)),
                        (old, _) => old.map_or(1, |service| service.version.saturating_add(1)),
                    };
                    let command = command.clone();
                    shelf.insert(name.clone(), Service { command, version, ..Service::default() });
                    stock(shelf, name, tools);
                    Ok(())
                })?;
            }
            ServiceOrder::Retire { ref name } | ServiceOrder::Restore { ref name } => {
                self.change(BOOK, |shelf: &mut Services| {
                    let service = shelf.get_mut(name).ok_or_else(|| unknown(name))?;
                    (service.is_retired, service.strikes) =
                        (matches!(order, ServiceOrder::Retire { .. }), 0);
                    let offered = [&service.tools[..], &service.shadowed].concat();
                    stock(shelf, name, offered);
                    Ok(())
                })?
            }
        }
        let row = |(name, service): (String, Service)| {
            let Service {
                command,
                version,
                is_retired: retired,
                strikes,
                problem,
                tools,
                shadowed,
            } = service;
            let [tools, shadowed] =
                [tools, shadowed].map(|all| all.into_iter().map(|tool| tool.name).collect());
            ServiceRow { name, command, version, retired, strikes, problem, tools, shadowed }
        };
        Ok(ServiceList {
            services: self.load::<Services>(BOOK)?.into_iter().map(row).collect(),
            proposals,
        })
    }

    /// Puts the clock on the shelf, or follows it to where this program now is. The person's own
    /// version of it is left alone.
    pub(crate) fn shelve_clock(&self, command: Vec<String>) -> Result<()> {
        let known = self.load::<Services>(BOOK)?.remove("clock");
        match known {
            None => {
                self.services(ServiceOrder::Register { name: "clock".into(), command }).map(drop)
            }
            Some(service) if service.version > 1 => Ok(()),
            Some(it) => self.change(BOOK, |shelf: &mut Services| {
                shelf.insert("clock".into(), Service { command, ..it });
                Ok(())
            }),
        }
    }

    /// The first service that has this tool and is not retired: its command, and the tool.
    pub(crate) fn shelved(&self, tool: &str) -> Result<Option<(Vec<String>, Function)>> {
        let mut services = self.load::<Services>(BOOK)?.into_values().filter(|it| !it.is_retired);
        Ok(services
            .find_map(|it| Some((it.command, it.tools.into_iter().find(|it| it.name == tool)?))))
    }

    pub(crate) fn call_shelved(&self, tool: &str, arguments: Value, halt: &Halt) -> Result<String> {
        let (command, _) = self
            .shelved(tool)?
            .ok_or_else(|| Error::other(format!("no service on the shelf has {tool}")))?;
        let request = CallToolRequestParams::new(tool.to_owned())
            .with_arguments(arguments.as_object().cloned().unwrap_or_default());
        let result = json!(self.visit(&command, CALL_TIME_MAX, halt, async |server| {
            server.call_tool(request).await
        })?);
        let parts =
            result["content"].as_array().into_iter().flatten().filter_map(|it| it["text"].as_str());
        let text = Vec::from_iter(parts).join("\n");
        if result["isError"] == true { Err(Error::other(text)) } else { Ok(text) }
    }

    fn check_services(&self) -> Result<Vec<Proposal>> {
        let mut proposals = Vec::new();
        for (name, old) in self.load::<Services>(BOOK)?.into_iter().filter(|(_, it)| !it.is_retired)
        {
            let listed = self.list_tools(&old.command);
            self.change(BOOK, |shelf: &mut Services| {
                let Some(service) = shelf.get_mut(&name).filter(|it| it.version == old.version)
                else {
                    return Ok(());
                };
                match listed {
                    Ok(tools) => {
                        (service.strikes, service.problem) = (0, None);
                        stock(shelf, &name, tools);
                        return Ok(());
                    }
                    Err(why) => {
                        (service.strikes, service.problem) =
                            (service.strikes.saturating_add(1), Some(clip(&why.to_string(), 300)))
                    }
                }
                let why = format!("{name} has failed {} checks in a row", service.strikes);
                proposals.extend(
                    (service.strikes >= STRIKES_MAX).then(|| Proposal {
                        why,
                        order: json!({ "action": "retire", "name": name }),
                    }),
                );
                Ok(())
            })?;
        }
        Ok(proposals)
    }

    fn list_tools(&self, command: &[String]) -> Result<Vec<Function>> {
        let tools = self.visit(command, CHECK_TIME_MAX, &Halt::default(), async |server| {
            server.list_all_tools().await
        })?;
        let function = |tool: rmcp::model::Tool| Function {
            name: tool.name.to_string(),
            about: clip(tool.description.as_deref().unwrap_or_default(), 2000),
            schema: tool.schema_as_json_value(),
        };
        Ok(tools.into_iter().take(TOOLS_MAX).map(function).collect())
    }

    /// Starts a server, has `work` speak to it, and ends it with all that it started.
    fn visit<T>(
        &self,
        command: &[String],
        limit: Duration,
        halt: &Halt,
        work: impl AsyncFnOnce(&Peer<RoleClient>) -> Result<T, rmcp::ServiceError>,
    ) -> Result<T> {
        let (program, arguments) =
            command.split_first().ok_or_else(|| Error::other("its command is empty"))?;
        let keys = self.key_variables()?;
        let start = || {
            let ((ours, theirs), mut server) = (UnixStream::pair()?, Command::new(program));
            keys.iter().for_each(|it| _ = server.env_remove(it));
            server
                .args(arguments)
                .stdin(OwnedFd::from(theirs.try_clone()?))
                .stdout(OwnedFd::from(theirs));
            ours.set_nonblocking(true)?;
            Ok((server.stderr(Stdio::null()).process_group(0).spawn()?, ours))
        };
        let (mut server, stream) = start()
            .map_err(|why: std::io::Error| Error::other(format!("can't run {program}: {why}")))?;
        let talking = async {
            let stream = tokio::net::UnixStream::from_std(stream).map_err(Error::other)?;
            let client = ().serve(stream).await.map_err(|_| {
                Error::other("it does not answer as an MCP server; try its command by hand")
            })?;
            work(client.peer()).await.map_err(Error::other)
        };
        let halted = async {
            while !halt.is_pulled() {
                tokio::time::sleep(HALT_POLL).await;
            }
        };
        let answer = block_on(async {
            tokio::select! {
                answer = tokio::time::timeout(limit, talking) => answer.unwrap_or_else(|_| Err(Error::other(format!("it gave no answer in {} s", limit.as_secs())))),
                () = halted => Err(Error::other("it was stopped")),
            }
        });
        _ = kill_process_group(Pid::from_child(&server), Signal::KILL);
        _ = server.wait();
        answer?
    }
}

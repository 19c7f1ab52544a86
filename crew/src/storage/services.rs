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

const FILE: &str = "shelf";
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

fn unknown(name: &str) -> Error {
    err!("no service is named {name}; `creatura crew services` lists them")
}

/// Gives a service what it offers, but for the tools of the kernel and of the others.
fn assign_tools(shelf: &mut Services, name: &str, offered: Vec<Function>) {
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
        let mut proposals = Vec::new();
        match order {
            ServiceOrder::List => {}
            ServiceOrder::Check => proposals = self.check_services()?,
            ServiceOrder::Register { name, command } => self.put_service(&name, command, true)?,
            ServiceOrder::Version { name, command } => self.put_service(&name, command, false)?,
            ServiceOrder::Retire { name } => self.set_retired(&name, true)?,
            ServiceOrder::Restore { name } => self.set_retired(&name, false)?,
        }
        let names = |tools: Vec<Function>| tools.into_iter().map(|tool| tool.name).collect();
        let row = |(name, service): (String, Service)| {
            let Service { command, version, is_retired: retired, strikes, problem, .. } = service;
            let (tools, shadowed) = (names(service.tools), names(service.shadowed));
            ServiceRow { name, command, version, retired, strikes, problem, tools, shadowed }
        };
        let services = self.load::<Services>(FILE)?.into_iter().map(row).collect();
        Ok(ServiceList { services, proposals })
    }

    /// Registers a service that `is_new`, or else gives one a new version.
    fn put_service(&self, name: &str, command: Vec<String>, is_new: bool) -> Result<()> {
        let tools = self.list_tools(&command);
        let tools = tools.map_err(|why| err!("{name} is not put on the shelf: {why}"))?;
        self.change(FILE, |shelf: &mut Services| {
            check_name(name, shelf.len())?;
            let version = match shelf.get(name) {
                Some(_) if is_new => bail!("{name} is on the shelf already; give it a new version"),
                Some(old) => old.version.saturating_add(1),
                None if is_new => 1,
                None => return Err(unknown(name)),
            };
            shelf.insert(name.into(), Service { command, version, ..Service::default() });
            assign_tools(shelf, name, tools);
            Ok(())
        })
    }

    fn set_retired(&self, name: &str, is_retired: bool) -> Result<()> {
        self.change(FILE, |shelf: &mut Services| {
            let service = shelf.get_mut(name).ok_or_else(|| unknown(name))?;
            (service.is_retired, service.strikes) = (is_retired, 0);
            let offered = [&service.tools[..], &service.shadowed].concat();
            assign_tools(shelf, name, offered);
            Ok(())
        })
    }

    /// Puts the clock on the shelf, or follows it to where this program now is. The person's own
    /// version of it is left alone.
    pub(crate) fn shelve_clock(&self, command: Vec<String>) -> Result<()> {
        match self.load::<Services>(FILE)?.remove("clock") {
            None => self.put_service("clock", command, true),
            Some(service) if service.version > 1 => Ok(()),
            Some(service) => self.change(FILE, |shelf: &mut Services| {
                shelf.insert("clock".into(), Service { command, ..service });
                Ok(())
            }),
        }
    }

    /// The first service that has this tool and is not retired: its command, and the tool.
    pub(crate) fn shelved(&self, tool: &str) -> Result<Option<(Vec<String>, Function)>> {
        let mut services = self.load::<Services>(FILE)?.into_values().filter(|it| !it.is_retired);
        Ok(services
            .find_map(|it| Some((it.command, it.tools.into_iter().find(|it| it.name == tool)?))))
    }

    pub(crate) fn call_shelved(&self, tool: &str, arguments: Value, halt: &Halt) -> Result<String> {
        let Some((command, _)) = self.shelved(tool)? else {
            bail!("no service on the shelf has {tool}")
        };
        let request = CallToolRequestParams::new(tool.to_owned())
            .with_arguments(arguments.as_object().cloned().unwrap_or_default());
        let call = async |server: &Peer<RoleClient>| server.call_tool(request).await;
        let result = json!(self.with_server(&command, CALL_TIME_MAX, halt, call)?);
        let parts = result["content"].as_array().into_iter().flatten();
        let text = Vec::from_iter(parts.filter_map(|part| part["text"].as_str())).join("\n");
        if result["isError"] == true { Err(Error::other(text)) } else { Ok(text) }
    }

    fn check_services(&self) -> Result<Vec<Proposal>> {
        let mut proposals = Vec::new();
        let services = self.load::<Services>(FILE)?;
        for (name, old) in services.into_iter().filter(|(_, service)| !service.is_retired) {
            let listed = self.list_tools(&old.command);
            self.change(FILE, |shelf: &mut Services| {
                match (shelf.get_mut(&name).filter(|now| now.version == old.version), listed) {
                    (None, _) => {}
                    (Some(service), Ok(tools)) => {
                        (service.strikes, service.problem) = (0, None);
                        assign_tools(shelf, &name, tools);
                    }
                    (Some(service), Err(why)) => {
                        service.strikes = service.strikes.saturating_add(1);
                        service.problem = Some(clip(&why.to_string(), 300));
                        let why = format!("{name} has failed {} checks in a row", service.strikes);
                        let order = json!({ "action": "retire", "name": name });
                        if service.strikes >= STRIKES_MAX {
                            proposals.push(Proposal { why, order });
                        }
                    }
                }
                Ok(())
            })?;
        }
        Ok(proposals)
    }

    fn list_tools(&self, command: &[String]) -> Result<Vec<Function>> {
        let list = async |server: &Peer<RoleClient>| server.list_all_tools().await;
        let tools = self.with_server(command, CHECK_TIME_MAX, &Halt::default(), list)?;
        let function = |tool: rmcp::model::Tool| Function {
            name: tool.name.to_string(),
            about: clip(tool.description.as_deref().unwrap_or_default(), 2000),
            schema: tool.schema_as_json_value(),
        };
        Ok(tools.into_iter().take(TOOLS_MAX).map(function).collect())
    }

    /// Starts a server, has `work` speak to it, and ends it with all that it started.
    fn with_server<T>(
        &self,
        command: &[String],
        limit: Duration,
        halt: &Halt,
        work: impl AsyncFnOnce(&Peer<RoleClient>) -> Result<T, rmcp::ServiceError>,
    ) -> Result<T> {
        let (program, arguments) =
            command.split_first().ok_or_else(|| err!("its command is empty"))?;
        let keys = self.key_variables()?;
        let start = || {
            let ((ours, theirs), mut server) = (UnixStream::pair()?, Command::new(program));
            keys.iter().for_each(|it| _ = server.env_remove(it));
            server.args(arguments).stdin(OwnedFd::from(theirs.try_clone()?));
            server.stdout(OwnedFd::from(theirs));
            ours.set_nonblocking(true)?;
            Ok((
                creatura_agent::contract::spawn(server.stderr(Stdio::null()).process_group(0))?,
                ours,
            ))
        };
        let (mut server, stream) =
            start().map_err(|why: std::io::Error| err!("can't run {program}: {why}"))?;
        let talking = async {
            let stream = tokio::net::UnixStream::from_std(stream).map_err(Error::other)?;
            let client = ().serve(stream).await.map_err(|_| {
                err!("it does not answer as an MCP server; try its command by hand")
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
                answer = tokio::time::timeout(limit, talking) => answer.unwrap_or_else(|_| Err(err!("it gave no answer in {} s", limit.as_secs()))),
                () = halted => Err(err!("it was stopped")),
            }
        });
        _ = kill_process_group(Pid::from_child(&server), Signal::KILL);
        _ = server.wait();
        answer?
    }
}

//! The shelf: the MCP servers whose tools seats may declare, and what the person says of each.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use creatura_actors::{Error, Result};
use creatura_agent::Halt;
use creatura_agent::contract::{BadContract, Contract, Runner};
use creatura_agent::models::Function;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Proposal, Storage, check_name};
use crate::manifest::read_text;
use crate::servers::{Address, Link, Wanted};
use crate::text::{check_variable, clip};

const FILE: &str = "shelf";
/// Failed checks in a row, after which retiring it is proposed.
const STRIKES_MAX: u32 = 3;
const BUILT_IN: [&str; 8] =
    ["weather", "acquire", "seal-record", "purge-memory", "mark", "add-watch", "services", "minds"];

type Services = BTreeMap<String, Service>;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Service {
    #[serde(flatten)]
    address: Address,
    /// 1, and one more for each new address.
    version: u32,
    is_retired: bool,
    strikes: u32,
    problem: Option<String>,
    tools: Vec<Function>,
    /// Tools that it offers under a name that was taken first.
    #[serde(default)]
    shadowed: Vec<Function>,
    contract: Option<PathBuf>,
    /// Its tools that run with no yes.
    #[serde(default)]
    trusted: BTreeSet<String>,
}

/// A tool of a service that is not retired.
pub(crate) struct Shelved {
    pub(crate) function: Function,
    pub(crate) server: Wanted,
    pub(crate) contract: Option<PathBuf>,
    pub(crate) is_trusted: bool,
}

impl Service {
    fn is_clock(&self) -> bool {
        self.version == 1 && self.address.command.ends_with(&["crew".into(), "clock".into()])
    }

    fn wanted(&self, name: &str) -> Wanted {
        Wanted { name: name.to_owned(), version: self.version, address: self.address.clone() }
    }

    /// These names, which must be of its tools; or with none, all that it has now.
    fn named(&self, tools: Vec<String>) -> Result<Vec<String>> {
        let all = Vec::from_iter(self.tools.iter().chain(&self.shadowed).map(|it| it.name.clone()));
        match tools.iter().find(|tool| !all.contains(tool) && !self.trusted.contains(*tool)) {
            Some(odd) => bail!("it has no tool named {odd}; it has {}", all.join(", ")),
            None => Ok(if tools.is_empty() { all } else { tools }),
        }
    }

    fn set_contract(&mut self, path: Option<PathBuf>) -> Result<()> {
        if let Some(path) = &path {
            let tools = Vec::from_iter(read_contract(path)?.tools().map(|tool| tool.id.clone()));
            self.named(tools)
                .map_err(|why| err!("{} does not fit the server: {why}", path.display()))?;
        }
        self.contract = path;
        Ok(())
    }
}

/// It is read for each ask, so an edit applies at once.
pub(crate) fn read_contract(path: &Path) -> Result<Contract> {
    let contract = Contract::read(&read_text(path)?, Runner::Host, &[]);
    contract.map_err(|BadContract { line, cause }| match cause.split_once("; give --set") {
        Some((cause, _)) => err!("{}:{line}: {cause}; give it a `default`", path.display()),
        None => err!("{}:{line}: {cause}", path.display()),
    })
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
    Register(Server),
    Version(Server),
    Contract {
        name: String,
        file: Option<PathBuf>,
    },
    Trust {
        name: String,
        #[serde(default)]
        tools: Vec<String>,
    },
    Distrust {
        name: String,
        #[serde(default)]
        tools: Vec<String>,
    },
    Remove {
        name: String,
    },
    Retire {
        name: String,
    },
    Restore {
        name: String,
    },
}

#[derive(Deserialize)]
pub(crate) struct Server {
    name: String,
    #[serde(flatten)]
    address: Address,
    contract: Option<PathBuf>,
    #[serde(default)]
    trust: bool,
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
    #[serde(flatten)]
    address: Address,
    contract: Option<PathBuf>,
    trusted: BTreeSet<String>,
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
            ServiceOrder::Register(server) => self.put_service(server, true)?,
            ServiceOrder::Version(server) => self.put_service(server, false)?,
            ServiceOrder::Contract { name, file } => {
                self.edit(&name, |it| it.set_contract(file))?
            }
            ServiceOrder::Trust { name, tools } => {
                self.edit(&name, |it| it.named(tools).map(|tools| it.trusted.extend(tools)))?;
            }
            ServiceOrder::Distrust { name, tools } => self.edit(&name, |it| {
                let (is_all, tools) = (tools.is_empty(), it.named(tools)?);
                it.trusted.retain(|tool| !is_all && !tools.contains(tool));
                Ok(())
            })?,
            ServiceOrder::Remove { name } => self.change(FILE, |shelf: &mut Services| {
                shelf.remove(&name).map(drop).ok_or_else(|| unknown(&name))
            })?,
            ServiceOrder::Retire { name } => self.set_retired(&name, true)?,
            ServiceOrder::Restore { name } => self.set_retired(&name, false)?,
        }
        let names = |tools: Vec<Function>| tools.into_iter().map(|tool| tool.name).collect();
        let row = |(name, service): (String, Service)| {
            let Service {
                address,
                contract,
                trusted,
                version,
                is_retired: retired,
                strikes,
                problem,
                ..
            } = service;
            let (tools, shadowed) = (names(service.tools), names(service.shadowed));
            ServiceRow {
                name,
                address,
                contract,
                trusted,
                version,
                retired,
                strikes,
                problem,
                tools,
                shadowed,
            }
        };
        let services = self.load::<Services>(FILE)?.into_iter().map(row).collect();
        Ok(ServiceList { services, proposals })
    }

    /// Registers a service that `is_new`, or else gives one a new version. That keeps its contract,
    /// and has to be trusted afresh.
    fn put_service(&self, server: Server, is_new: bool) -> Result<()> {
        let Server { name, address, contract, trust } = server;
        address.env.iter().chain(&address.key_env).try_for_each(|it| check_variable(Some(it)))?;
        let tools = self.list_tools(&address);
        let tools = tools.map_err(|why| err!("{name} is not put on the shelf: {why}"))?;
        self.change(FILE, |shelf: &mut Services| {
            check_name(&name, shelf.len())?;
            let (version, contract) = match shelf.get(&name) {
                Some(_) if is_new => bail!("{name} is on the shelf already; give it a new version"),
                Some(old) => (old.version.saturating_add(1), contract.or(old.contract.clone())),
                None if is_new => (1, contract),
                None => return Err(unknown(&name)),
            };
            let mut service =
                Service { address, version, tools: tools.clone(), ..Service::default() };
            service.set_contract(contract)?;
            service.trusted = tools.iter().filter(|_| trust).map(|it| it.name.clone()).collect();
            shelf.insert(name.clone(), service);
            assign_tools(shelf, &name, tools);
            Ok(())
        })
    }

    fn edit(&self, name: &str, edit: impl FnOnce(&mut Service) -> Result<()>) -> Result<()> {
        self.change(FILE, |shelf: &mut Services| {
            edit(shelf.get_mut(name).ok_or_else(|| unknown(name))?)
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
        let (name, address) = ("clock".to_owned(), Address { command, ..Address::default() });
        match self.load::<Services>(FILE)?.remove(&name) {
            None => self.put_service(Server { name, address, contract: None, trust: true }, true),
            Some(service) if !service.is_clock() => Ok(()),
            Some(_) => self.edit(&name, |clock| {
                (clock.address, clock.trusted) = (address, ["now".to_owned()].into());
                Ok(())
            }),
        }
    }

    /// Every tool on the shelf, by name.
    pub(crate) fn shelved(&self) -> Result<BTreeMap<String, Shelved>> {
        let mut all = BTreeMap::new();
        for (name, service) in self.load::<Services>(FILE)?.iter().filter(|it| !it.1.is_retired) {
            for function in &service.tools {
                all.entry(function.name.clone()).or_insert_with(|| Shelved {
                    function: function.clone(),
                    server: service.wanted(name),
                    contract: service.contract.clone(),
                    is_trusted: service.trusted.contains(&function.name),
                });
            }
        }
        Ok(all)
    }

    /// Stops the servers that are no longer in service, and restarts those that have died.
    pub(crate) fn tend_servers(&self) -> Result<()> {
        let shelf = self.load::<Services>(FILE)?;
        let wanted =
            shelf.iter().filter(|(_, it)| !it.is_retired).map(|(name, it)| it.wanted(name));
        self.servers.keep_only(&Vec::from_iter(wanted));
        self.key_variables().map(|secrets| self.servers.revive(&secrets))
    }

    pub(super) fn keys_of_services(&self) -> Result<Vec<String>> {
        let addresses = self.load::<Services>(FILE)?.into_values().map(|it| it.address);
        Ok(addresses.flat_map(|it| it.env.into_iter().chain(it.key_env)).collect())
    }

    fn check_services(&self) -> Result<Vec<Proposal>> {
        let mut proposals = Vec::new();
        let services = self.load::<Services>(FILE)?;
        for (name, old) in services.into_iter().filter(|(_, service)| !service.is_retired) {
            // One that hangs is ended, and so restarted. One at a call may rightly answer nothing else.
            let listed = match self.servers.running(&old.wanted(&name)) {
                Some(link) if link.is_busy() => continue,
                Some(link) => match link.tools() {
                    Err(_) if link.is_busy() => continue,
                    listed => listed.inspect_err(|_| link.close()),
                },
                None => self.list_tools(&old.address),
            };
            let listed = old.contract.as_deref().map(read_contract).transpose().and(listed);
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

    /// The server is started for this alone.
    fn list_tools(&self, address: &Address) -> Result<Vec<Function>> {
        Link::open(address, &self.key_variables()?, &Halt::default())?.tools()
    }
}

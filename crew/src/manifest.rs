//! A crew's files in their published formats. A bad one is refused by file and field.

use std::io::Read;
use std::path::{Path, PathBuf};

use creatura_actors::machine::now;
use creatura_actors::{Error, Result};
use creatura_ledger::Name;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::content_hash;
use crate::Birth;
use crate::duty::Duty;

pub(super) const MANIFEST: &str = "crew.v0.json";
const POLICY: &str = "covenant-policy.v1";
const BINDING: &str = "orreth-workspace-binding/1";
const FILE_BYTES_MAX: u64 = 256 << 10;
const SEATS_MAX: usize = 64;
/// Of capabilities, of schedules and of interests.
const ITEMS_MAX: usize = 64;
/// Of what a join records, so that it fits in an entry.
const FIELD_CHARS_MAX: usize = 1000;
/// The cells in which a node and a kernel write.
const RESERVED: [&str; 2] = ["node", "kernel"];

/// A crew whose files have all been checked.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub(super) folder: PathBuf,
    pub(super) seats: Vec<(Origin, Plan)>,
}

/// A template, with its binding applied.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Plan {
    pub(super) name: Name,
    version: String,
    nature: Option<String>,
    pub(super) function: Option<String>,
    pub(super) charge: Option<String>,
    pub(super) persona: Option<String>,
    pub(super) graph: Graph,
    pub(super) mind: Option<Preference>,
    pub(super) capabilities: Vec<String>,
    #[serde(default)]
    pub(super) schedules: Vec<Duty>,
    #[serde(default)]
    pub(super) interests: Vec<String>,
    pub(super) placement: Option<Placement>,
    /// These three are no fields of a template's. Whatever one has there is replaced.
    #[serde(default, rename = "x-skills")]
    pub(super) skills: Vec<String>,
    #[serde(default, rename = "x-hash")]
    pub(super) hash: String,
    #[serde(default, rename = "x-binding")]
    pub(super) binding: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Graph {
    #[serde(rename = "echo.v0")]
    Echo,
    #[serde(rename = "mind.v0")]
    Mind,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Preference {
    pub(super) model: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Placement {
    pub(super) cell: Option<String>,
    pub(super) secrets_with: Vec<String>,
    pub(super) metal: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Policy {
    pub(super) version: String,
    pub(super) rules: Vec<String>,
    #[serde(default, rename = "x-hash")]
    pub(super) hash: String,
}

#[derive(Deserialize)]
struct Seats {
    seats: Vec<SeatFiles>,
}

#[derive(Deserialize)]
struct SeatFiles {
    template: String,
    binding: Option<String>,
}

#[derive(Deserialize)]
struct Binding {
    pull: String,
    name: Name,
    nature: Option<String>,
    prompt: String,
    #[serde(default)]
    skills: Vec<String>,
    #[serde(default)]
    capabilities: Vec<String>,
    policy: Option<String>,
}

impl Manifest {
    /// The variables that its seats must have.
    pub fn secrets(&self) -> impl Iterator<Item = &String> {
        self.seats.iter().flat_map(|(_, plan)| &plan.placement).flat_map(|it| &it.secrets_with)
    }

    /// Reads the manifest at `path`, or in that folder, and all that it names.
    pub fn read(path: &Path) -> Result<Self> {
        let path = &if path.is_dir() { path.join(MANIFEST) } else { path.to_owned() };
        let (Seats { seats: listed }, _) = read(path, "orreth-crew/1")?;
        if !(1..=SEATS_MAX).contains(&listed.len()) {
            return Err(flaw(path, "seats", format!("list 1 to {SEATS_MAX} seats")));
        }
        let folder = std::path::absolute(path).and_then(|it| it.with_file_name("").canonicalize());
        let folder = folder.map_err(Error::at(path))?;
        let mut seats = Vec::<(Origin, Plan)>::new();
        for (index, SeatFiles { template, binding }) in listed.into_iter().enumerate() {
            let find = |field, name: String| {
                inside(&folder, &name)
                    .map_err(|why| flaw(path, &format!("seats[{index}].{field}"), why))
            };
            let template = find("template", template)?;
            let binding = binding.map(|name| find("binding", name)).transpose()?;
            let bound =
                binding.as_deref().map(|path| read::<Binding>(path, BINDING)).transpose()?;
            let name = bound.and_then(|(binding, _)| binding.policy).unwrap_or(POLICY.into());
            let policy = inside(&folder, &format!("policy/{name}.json")).map_err(|why| {
                let why = format!("{why}; no body may join without it");
                flaw(binding.as_deref().unwrap_or(path), "policy", why)
            })?;
            Policy::read(&policy)?;
            let origin = Origin { template, binding, policy };
            let plan = Plan::read(&origin)?;
            if seats.iter().any(|(_, earlier)| earlier.name == plan.name) {
                let file = origin.binding.as_ref().unwrap_or(&origin.template);
                let why = format!("an earlier seat is named {} too; rename one", plan.name);
                return Err(flaw(file, "name", why));
            }
            seats.push((origin, plan));
        }
        Ok(Self { folder, seats })
    }
}

impl Plan {
    pub(super) fn read(origin: &Origin) -> Result<Self> {
        let (mut plan, hash) = read::<Self>(&origin.template, "orreth-resident-template/1")?;
        (plan.hash, plan.skills, plan.binding) = (hash, Vec::new(), None);
        plan.check().map_err(|(field, why)| flaw(&origin.template, field, why))?;
        if let Some(path) = &origin.binding {
            let (binding, hash) = read::<Binding>(path, BINDING)?;
            plan.binding = Some(hash);
            let charge = Vec::from_iter(plan.charge.into_iter().chain([binding.prompt])).join(" ");
            (plan.name, plan.skills) = (binding.name, binding.skills);
            (plan.nature, plan.charge) = (binding.nature.or(plan.nature), Some(charge));
            plan.function = Some(format!("workspace:{}", binding.pull));
            for capability in binding.capabilities {
                if !plan.capabilities.contains(&capability) {
                    plan.capabilities.push(capability);
                }
            }
            plan.check().map_err(|(field, why)| flaw(path, field, why))?;
        }
        Ok(plan)
    }

    /// Gives the field that is wrong, and why.
    pub(super) fn check(&self) -> Result<(), (&'static str, String)> {
        let counts = [
            ("capabilities", self.capabilities.len()),
            ("schedules", self.schedules.len()),
            ("interests", self.interests.len()),
        ];
        let is_capability = |text: &&String| {
            *text == "ask"
                || text.strip_prefix("tools:").is_some_and(|it| (1..=128).contains(&it.len()))
        };
        let metal = self.placement.as_ref().and_then(|placement| placement.metal.as_deref());
        if !is_name(self.name.as_str()) || RESERVED.contains(&self.name.as_str()) {
            Err(("name", "use 2 to 32 of a-z, 0-9, `_` and `-`, begin with a letter, and avoid `node` and `kernel`".into()))
        } else if let Some((field, _)) = counts.into_iter().find(|(_, count)| *count > ITEMS_MAX) {
            Err((field, format!("list up to {ITEMS_MAX}")))
        } else if let Some(odd) = self.capabilities.iter().find(|it| !is_capability(it)) {
            Err(("capabilities", format!("`{odd}` is neither `ask` nor `tools:NAME`")))
        } else if let Some(why) = self.schedules.iter().find_map(|duty| duty.next(now()).err()) {
            Err(("schedules", why))
        } else if !matches!(metal, None | Some("any" | "cpu" | "gpu")) {
            Err(("placement.metal", "it is any, cpu or gpu".into()))
        } else {
            Ok(())
        }
    }

    pub(super) fn tools(&self) -> impl Iterator<Item = &str> {
        self.capabilities.iter().filter_map(|capability| capability.strip_prefix("tools:"))
    }

    pub(super) fn does(&self, function: &str) -> bool {
        self.function.as_deref() == Some(function)
    }

    pub(super) fn birth(&self, policy: &Policy, life: u64) -> Birth {
        let clip = |text: &str| crate::text::clip(text, FIELD_CHARS_MAX);
        Birth {
            life,
            template: clip(&self.hash),
            version: clip(&self.version),
            binding: self.binding.as_deref().map(clip),
            policy: clip(&policy.hash),
            policy_version: clip(&policy.version),
            nature: self.nature.as_deref().map(clip).unwrap_or_default(),
            function: self.function.as_deref().map(clip),
            mind: self.mind.as_ref().map(|mind| clip(&mind.model)),
            capabilities: self.capabilities.clone(),
        }
    }
}

impl Policy {
    pub(super) fn read(path: &Path) -> Result<Self> {
        match read::<Self>(path, "orreth-covenant-policy/1")? {
            (policy, _) if policy.rules.is_empty() => Err(flaw(path, "rules", "list at least one")),
            (policy, hash) => Ok(Self { hash, ..policy }),
        }
    }
}

pub(super) fn is_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "_-".contains(c);
    (2..=32).contains(&text.len())
        && text.starts_with(|c: char| c.is_ascii_lowercase())
        && text.chars().all(is_plain)
}

/// Links are followed first, so that none leads out.
pub(super) fn inside(folder: &Path, name: &str) -> Result<PathBuf, String> {
    let leaves = || format!("{name} leaves the crew's folder; copy it into {}", folder.display());
    match folder.join(name).canonicalize() {
        _ if name.trim().is_empty() => Err("it is blank; name a file".into()),
        Ok(path) if path.starts_with(folder) => Ok(path),
        Ok(_) => Err(leaves()),
        Err(_) if name.starts_with(['/']) || name.starts_with("..") => Err(leaves()),
        Err(why) => Err(format!("can't find {name}: {why}")),
    }
}

pub(super) fn read_text(path: &Path) -> Result<String> {
    let mut text = String::new();
    // Opening a pipe would wait for ever.
    let plain = path.metadata().and_then(|meta| match meta.is_file() {
        true => std::fs::File::open(path),
        false => Err(std::io::Error::other("it is not a plain file")),
    });
    match plain.and_then(|file| file.take(FILE_BYTES_MAX + 1).read_to_string(&mut text)) {
        Err(why) => bail!("can't read {}: {why}", path.display()),
        Ok(length) if length as u64 > FILE_BYTES_MAX => {
            bail!("{} is over 256 KiB; shorten it", path.display())
        }
        Ok(_) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
    }
}

/// Gives it with its content hash.
fn read<T: DeserializeOwned>(path: &Path, format: &str) -> Result<(T, String)> {
    let value: Value = serde_json::from_str(&read_text(path)?)
        .map_err(|why| err!("{} is not JSON: {why}", path.display()))?;
    if value["format"] != format {
        return Err(flaw(path, "format", format!("it must be \"{format}\"")));
    }
    match serde_path_to_error::deserialize(&value) {
        Ok(read) => Ok((read, content_hash(&value))),
        Err(why) if why.path().to_string() == "." => bail!("{}: {}", path.display(), why.inner()),
        Err(why) => Err(flaw(path, &why.path().to_string(), why.inner().to_string())),
    }
}

fn flaw(path: &Path, field: &str, why: impl AsRef<str>) -> Error {
    err!("{}: `{field}`: {}", path.display(), why.as_ref())
}

/// The files that a body is born from.
#[derive(Clone, Debug)]
pub struct Origin {
    /// Its template.
    pub template: PathBuf,
    /// Its binding.
    pub binding: Option<PathBuf>,
    /// The policy that it wears.
    pub policy: PathBuf,
}

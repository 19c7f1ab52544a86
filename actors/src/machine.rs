//! What this program reads from the machine that it runs on: its clock, chance, name, hardware
//! and processes.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, SystemTime};

use creatura_board::Process;
use creatura_ledger::{Digest, FleetId, Name, Timestamp, Uptime};
use creatura_mesh::hello::Hardware;
use rustix::time::{ClockId, clock_gettime};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

/// How far up the tree of processes it looks.
const ANCESTORS_MAX: usize = 64;

/// The time of day.
pub fn now() -> Timestamp {
    SystemTime::now().into()
}

/// The time since the machine started, on a clock that counts suspend and can't be set.
pub fn uptime() -> Uptime {
    static BOOT: LazyLock<u64> = LazyLock::new(|| match boot_id() {
        Some(id) => Digest::of("creatura boot", &[id]).number(),
        None => System::boot_time().unwrap_or_default(),
    });
    #[cfg(target_os = "linux")]
    let time = clock_gettime(ClockId::Boottime);
    // On macOS this one goes on in sleep.
    #[cfg(not(target_os = "linux"))]
    let time = clock_gettime(ClockId::Monotonic);
    Uptime { boot: *BOOT, elapsed: Duration::try_from(time).unwrap_or_default() }
}

/// The time of the start would not do, since setting the clock moves it.
fn boot_id() -> Option<&'static [u8]> {
    #[cfg(target_os = "macos")]
    let read = || {
        use sysctl::Sysctl;
        sysctl::Ctl::new("kern.bootsessionuuid").and_then(|it| it.value_string()).ok()
    };
    #[cfg(not(target_os = "macos"))]
    let read = || std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
    static ID: OnceLock<Option<String>> = OnceLock::new();
    ID.get_or_init(read).as_ref().map(String::as_bytes)
}

/// Bytes from the system's generator.
pub fn random() -> [u8; 32] {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("Linux and macOS always have random bytes to give");
    bytes
}

pub(crate) fn chance() -> u64 {
    Digest(random()).number()
}

/// The host's name without its domain.
pub(crate) fn name() -> Name {
    let host = System::host_name().unwrap_or_default();
    let name = host.split('.').next().and_then(|name| name.parse().ok());
    name.unwrap_or_else(|| "vessel".parse().expect("this is a name"))
}

pub(crate) fn hardware(fleet: FleetId) -> Hardware {
    let memory = System::new().map_or(0, |mut system| {
        system.refresh_memory();
        system.total_memory()
    });
    let id = machine_uid::get().ok().filter(|id| !id.is_empty());
    Hardware {
        os: std::env::consts::OS.to_owned(),
        arch: std::env::consts::ARCH.to_owned(),
        cpus: std::thread::available_parallelism().map_or(0, |cpus| cpus.get() as u32),
        memory_gib: ((memory + (1 << 29)) >> 30) as u32,
        machine: id.map(|id| Hardware::machine_tag(fleet, &id)),
        battery: has_battery(),
    }
}

fn has_battery() -> bool {
    if cfg!(target_os = "macos") {
        let said = std::process::Command::new("/usr/bin/pmset").args(["-g", "batt"]).output();
        return said
            .is_ok_and(|it| String::from_utf8_lossy(&it.stdout).contains("InternalBattery"));
    }
    // A mouse's battery has the scope of a device.
    std::fs::read_dir("/sys/class/power_supply").into_iter().flatten().flatten().any(|supply| {
        let says = |file, word| {
            std::fs::read_to_string(supply.path().join(file)).is_ok_and(|it| it.trim() == word)
        };
        says("type", "Battery") && !says("scope", "Device")
    })
}

/// A session's name that no other has.
pub fn fresh_session() -> Name {
    format!("run-{}", &Digest(random()).to_string()[..12]).parse().expect("this is a name")
}

/// The process with this id, unless it has ended.
pub fn process(pid: u32) -> Option<Process> {
    let birth = if cfg!(target_os = "linux") { birth_on_linux(pid) } else { birth(pid) }?;
    Some(Process { pid, birth, realm: realm() })
}

/// A word for `process` that no other on this machine has had.
pub(crate) fn tag(process: Process) -> String {
    format!("{}-{:x}", process.pid, process.birth)
}

/// This process.
pub fn this_process() -> Process {
    static THIS: OnceLock<Process> = OnceLock::new();
    let pid = std::process::id();
    *THIS.get_or_init(|| process(pid).unwrap_or(Process { pid, birth: 0, realm: realm() }))
}

/// This process's ancestors, each with its command line, nearest first. Process 1 is left out,
/// since it adopts any orphan.
pub fn ancestors() -> impl Iterator<Item = (u32, Vec<OsString>)> {
    let (mut system, mut next) = (System::new().ok(), Some(std::os::unix::process::parent_id()));
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always);
    let ancestor = move || {
        let (system, pid) = (system.as_mut()?, Pid::from_u32(next.filter(|it| *it > 1)?));
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, wanted);
        let process = system.process(pid)?;
        next = process.parent().map(Pid::as_u32);
        Some((pid.as_u32(), process.cmd().to_vec()))
    };
    std::iter::from_fn(ancestor).take(ANCESTORS_MAX)
}

/// Whether no such process can be seen from here.
pub fn has_ended(known: Process) -> bool {
    process(known.pid) != Some(known)
}

/// Whether it is still there. `None` for a process in another container, whose id means nothing here.
pub fn lives(known: Process) -> Option<bool> {
    (known.realm == realm()).then(|| !has_ended(known))
}

/// This process's PID namespace, where there are such things.
fn realm() -> u64 {
    static REALM: OnceLock<u64> = OnceLock::new();
    *REALM.get_or_init(|| std::fs::metadata("/proc/self/ns/pid").map_or(0, |meta| meta.ino()))
}

/// sysinfo gives a time of day, which on Linux moves when the clock is set. This does not.
fn birth_on_linux(pid: u32) -> Option<u64> {
    // One read brings all that is needed, where `fs::read` makes several calls more.
    let mut stat = [0; 1024];
    let length = std::fs::File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut stat).ok()?;
    let stat = &stat[..length];
    // proc_pid_stat(5): the name may hold anything; then comes the state, and 19 later the start.
    let mut fields = stat.rsplit(|byte| *byte == b')').next()?.split(|byte| *byte == b' ').skip(1);
    fields.next().filter(|state| !matches!(*state, b"Z" | b"X"))?;
    let start = fields.nth(18)?;
    Some(Digest::of("creatura process", &[start, boot_id().unwrap_or_default()]).number())
}

fn birth(pid: u32) -> Option<u64> {
    let (mut system, pid) = (System::new().ok()?, Pid::from_u32(pid));
    let only = ProcessesToUpdate::Some(&[pid]);
    system.refresh_processes_specifics(only, true, ProcessRefreshKind::nothing());
    let process = system.process(pid)?;
    (process.status() != ProcessStatus::Zombie).then(|| process.start_time())
}

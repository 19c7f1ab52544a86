//! The text of a service, for each manager.

use anyhow::Result;
use plist::{Dictionary, Value};

use super::Run;

/// How long a worker has to keep its work, before it is killed.
const STOP_SECONDS: u64 = 90;

/// It is restarted only after a failure, so that `creatura down` and `work stop` still stop it.
pub(super) fn systemd_unit(Run { program, home, arguments, folder, variables }: &Run) -> String {
    let word = |text: &str| {
        format!(
            "\"{}\"",
            text.replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('%', "%%")
                .replace('\n', r"\n")
                .replace('\r', r"\r")
        )
    };
    let set = |(name, value): &(String, String)| {
        format!("Environment={}\n", word(&format!("{name}={value}")))
    };
    // Variables are expanded in arguments, but not in the program.
    let argument = |text: &String| match !text.is_empty()
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    {
        true => text.clone(),
        false => word(text).replace('$', "$$"),
    };
    let (variables, arguments) = (
        String::from_iter(variables.iter().map(set)),
        Vec::from_iter(arguments.iter().map(argument)).join(" "),
    );
    // Only the worker itself gets `TERM`, so that it does not take its agents' ends for failures.
    let (what, own) = match folder {
        Some(folder) => (
            "worker",
            format!(
                "RestartSec=30\nWorkingDirectory={}\nKillMode=mixed\nTimeoutStopSec={STOP_SECONDS}\n",
                folder.replace('%', "%%")
            ),
        ),
        None => ("node", "RestartSec=5\nNoNewPrivileges=yes\n".to_owned()),
    };
    format!(
        "[Unit]\nDescription=Creatura {what}\n\n\
         [Service]\nExecStart={} --home {} {arguments}\n{variables}Restart=on-failure\n{own}\n\
         [Install]\nWantedBy=default.target\n",
        word(program),
        argument(home)
    )
}

pub(super) fn launchd_agent(
    label: &str,
    Run { program, home, mut arguments, folder, variables }: Run,
) -> Result<String> {
    arguments.insert(
        arguments.iter().position(|it| it == "--").unwrap_or(arguments.len()),
        "--log".to_owned(),
    );
    let arguments = Vec::from_iter(
        [program, "--home".to_owned(), home].into_iter().chain(arguments).map(Value::from),
    );
    let mut agent = Dictionary::from_iter([
        ("Label", Value::from(label)),
        ("ProgramArguments", arguments.into()),
        ("EnvironmentVariables", Dictionary::from_iter(variables).into()),
        ("RunAtLoad", true.into()),
        ("KeepAlive", Dictionary::from_iter([("SuccessfulExit", false)]).into()),
    ]);
    if let Some(folder) = folder {
        agent.extend([
            ("WorkingDirectory".to_owned(), folder.into()),
            ("ExitTimeOut".to_owned(), STOP_SECONDS.into()),
        ]);
    }
    let mut xml = Vec::new();
    let options = plist::XmlWriteOptions::default().indent(b' ', 2);
    Value::from(agent).to_writer_xml_with_options(&mut xml, &options)?;
    Ok(String::from_utf8(xml)? + "\n")
}

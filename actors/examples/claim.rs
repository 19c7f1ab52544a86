//! Claims a key in this machine's fleet, reports a step, and releases it.
//!
//! ```sh
//! cargo run -p creatura-actors --example claim -- ~/.creatura issue-42
//! ```

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use creatura_actors::client::ClaimRequest;
use creatura_actors::scope::Scope;
use creatura_actors::{Client, Home};
use creatura_board::{Bid, ClaimState, Denial};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let (code, said) = match work().await {
        Ok(Ok(())) => return ExitCode::SUCCESS,
        Ok(Err(Denial::Unwitnessed(_))) => (4, "too few witnesses answered".to_owned()),
        Ok(Err(denial)) => match denial.claim() {
            Some(claim) if claim.state == ClaimState::Done => (3, "it is done".to_owned()),
            Some(claim) => (3, format!("it is held by {}", claim.holder.name)),
            None => (3, format!("it was refused: {denial:?}")),
        },
        Err(error) => (1, error.to_string()),
    };
    eprintln!("{said}");
    ExitCode::from(code)
}

/// A [`Denial`] is the fleet's no. An error is a failure to ask.
async fn work() -> Result<Result<(), Denial>, Box<dyn Error>> {
    let [_, home, key] = &Vec::from_iter(std::env::args())[..] else {
        return Err("give a home and a key".into());
    };
    let client = Client::new(Home::new(Path::new(home))?).speaking_as("example".parse()?, None);
    // As for the command without --global: in a git work tree, the key is that repository's.
    let work = Scope::new(false).telling(&client).work(key.parse()?)?;
    let bid = Bid { goal: Some("show how it is done".into()), ..Bid::new(work) };

    let held = match client.claim(ClaimRequest::key(bid)).await? {
        Ok(held) => held,
        Err(denial) => return Ok(Err(denial)),
    };
    println!("{key} is ours, as generation {}", held.claim().generation);
    // The claim is renewed meanwhile. A step is denied if it has been lost all the same.
    if let Some(lost) = held.progress("half-way", false).await? {
        return Ok(Err(lost));
    }
    held.release("it was shown").await?;
    Ok(Ok(()))
}

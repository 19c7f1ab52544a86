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
use creatura_board::Bid;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode, Box<dyn Error>> {
    let [_, home, key] = &Vec::from_iter(std::env::args())[..] else {
        return Err("give a home and a key".into());
    };
    let client = Client::new(Home::new(Path::new(home))?).speaking_as("example".parse()?, None);
    let work = Scope::new(false).work(key.parse()?)?;
    let bid = Bid { goal: Some("show how it is done".into()), ..Bid::new(work) };

    let Ok(held) = client.claim(ClaimRequest::key(bid)).await? else {
        eprintln!("{key} is held or done, or too few witnesses answered");
        return Ok(ExitCode::from(3));
    };
    println!("{key} is ours, as generation {}", held.claim().generation);
    if held.progress("half-way", false).await?.is_none() && held.stop().is_none() {
        held.release("it was shown").await?;
    }
    Ok(ExitCode::SUCCESS)
}

//! A bare libp2p peer that connects to a node and subscribes to its topic.

use std::time::Duration;

use creatura_actors::{Home, block_on};
use futures::StreamExt;
use libp2p::gossipsub::{self, Event};
use libp2p::identity::Keypair;
use libp2p::swarm::SwarmEvent;
use libp2p::{Multiaddr, Swarm, SwarmBuilder};

use crate::harness::*;

fn listener(key: Keypair, address: &Multiaddr) -> Swarm<gossipsub::Behaviour> {
    let config = gossipsub::ConfigBuilder::default()
        .validation_mode(gossipsub::ValidationMode::Anonymous)
        .message_id_fn(|message| message.data.clone().into())
        .build();
    let gossip =
        gossipsub::Behaviour::new(gossipsub::MessageAuthenticity::Anonymous, config.unwrap())
            .unwrap();
    let builder = SwarmBuilder::with_existing_identity(key)
        .with_tokio()
        .with_quic()
        .with_behaviour(|_| gossip);
    let mut swarm = builder
        .unwrap()
        .with_swarm_config(|it| it.with_idle_connection_timeout(Duration::from_secs(600)))
        .build();
    swarm.behaviour_mut().subscribe(&gossipsub::IdentTopic::new("creatura/1")).unwrap();
    swarm.dial(address.clone()).unwrap();
    swarm
}

/// The same code with a member's key does get entries, so the stranger's silence means something.
#[test]
fn a_stranger_on_the_gossip_topic_gets_no_entry_and_is_shown_out() {
    let laptop = Vessel::running("laptop");
    let desk = laptop.by_files("desk");
    let secret: [u8; 32] =
        Home::new(&desk.home).unwrap().identity().unwrap().keys().node().clone().into();
    let address: Multiaddr = laptop.status()["listen"][0].as_str().unwrap().parse().unwrap();
    let watch = async {
        let mut member = listener(Keypair::ed25519_from_bytes(secret).unwrap(), &address);
        let mut stranger = listener(Keypair::generate_ed25519(), &address);
        let mut writes = tokio::time::interval(Duration::from_millis(250));
        let (mut connected, mut heard_meanwhile) = (false, 0);
        loop {
            tokio::select! {
                event = stranger.select_next_some() => match event {
                    SwarmEvent::ConnectionEstablished { .. } => connected = true,
                    SwarmEvent::ConnectionClosed { .. } => return heard_meanwhile,
                    SwarmEvent::Behaviour(event @ (Event::Message { .. } | Event::Subscribed { .. })) => {
                        panic!("the stranger got {event:?}")
                    }
                    _ => {}
                },
                event = member.select_next_some() => if let SwarmEvent::Behaviour(Event::Message { message, .. }) = event {
                    heard_meanwhile += u32::from(connected && String::from_utf8_lossy(&message.data).contains("warning"));
                },
                _ = writes.tick() => drop(laptop.run("cell warn secret --evidence e").ok()),
            }
        }
    };
    let heard = block_on(async { tokio::time::timeout(Duration::from_secs(90), watch).await });
    assert!(heard.unwrap().unwrap() > 0);
}

//! Who has had a broadcast from its author, so that a fleet whose nodes all meet sends each one copy.
//!
//! Gossipsub gives a message to all of its author's peers, and each passes it on to about six more. So
//! the author names its peers after the frame, and a node whose own are all among them keeps it.

use libp2p::PeerId;

/// Past this many peers it names none, and everyone passes it on.
const PEERS_MAX: usize = 128;

/// The end of a peer's key. One that is taken for another gets the entries in a round.
type Tag = [u8; 3];

fn tag(peer: &PeerId) -> Tag {
    peer.as_ref().digest().last_chunk().copied().unwrap_or_default()
}

pub(super) struct Audience(Vec<Tag>);

impl Audience {
    /// `frame`, the tags of `peers`, and their number.
    pub(super) fn append<'a>(frame: &[u8], peers: impl Iterator<Item = &'a PeerId>) -> Vec<u8> {
        let tags = Some(Vec::from_iter(peers.map(tag)))
            .filter(|it| it.len() <= PEERS_MAX)
            .unwrap_or_default();
        [frame, tags.as_flattened(), &[tags.len() as u8]].concat()
    }

    /// Leaves the frame in `message`. Whatever that then is, the protocol checks it.
    pub(super) fn split_off(message: &mut Vec<u8>) -> Self {
        let length = usize::from(message.pop().unwrap_or_default()) * size_of::<Tag>();
        Self(message.split_off(message.len().saturating_sub(length)).as_chunks().0.to_vec())
    }

    pub(super) fn has(&self, peer: &PeerId) -> bool {
        self.0.contains(&tag(peer))
    }
}

#[cfg(test)]
mod tests {
    use libp2p::identity::Keypair;

    use super::*;

    #[test]
    fn it_names_its_peers_unless_they_are_too_many_and_any_bytes_can_be_split() {
        let peer = |seed| Keypair::ed25519_from_bytes([seed; 32]).unwrap().public().to_peer_id();
        let peers = Vec::from_iter((0..130).map(peer));
        for (count, named) in [(0, 0), (128, 128), (129, 0)] {
            let mut message = Audience::append(b"frame", peers[..count].iter());
            let audience = Audience::split_off(&mut message);
            assert_eq!(
                (&*message, peers.iter().filter(|it| audience.has(it)).count()),
                (&b"frame"[..], named)
            );
        }
        for mut message in [vec![], vec![255], vec![1, 2, 3, 4, 200]] {
            Audience::split_off(&mut message);
            assert!(message.is_empty());
        }
    }
}

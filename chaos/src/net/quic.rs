//! The QUIC link: quinn on the simulated socket, with one stream for each frame.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::{self, IoSliceMut};
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use creatura_ledger::trust::NodeKey;
use creatura_ledger::{Blob, VesselId, codec};
use creatura_mesh::FRAME_BYTES_MAX;
use quinn::udp::{RecvMeta, Transmit};
use quinn::{
    AsyncUdpSocket, ClientConfig, Connecting, Connection, Endpoint, EndpointConfig, RecvStream,
    ServerConfig, TokioRuntime, TransportConfig, UdpPoller,
};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::socket::{PORT, Sender, Socket};
use super::{Carrier, Heard, tls};
use crate::wire::Kind;

/// As the libp2p driver has them.
const HANDSHAKE_TIME_MAX: Duration = Duration::from_secs(5);
const IDLE_TIME_MAX: Duration = Duration::from_secs(10);
const KEEP_ALIVE: Duration = Duration::from_secs(3);

pub(super) struct Quic {
    socket: Socket,
    packets: mpsc::UnboundedSender<(SocketAddr, Blob)>,
    endpoint: Endpoint,
    calling: BTreeSet<SocketAddr>,
    /// Of two connections to a peer, as when both have dialed, the newer is used.
    peers: BTreeMap<VesselId, Vec<Connection>>,
    tasks: JoinSet<Done>,
}

/// What a task has waited for.
enum Done {
    Handshake(Option<SocketAddr>, Option<Connection>),
    /// The next stream of a connection, or its end.
    Stream(VesselId, Connection, Option<RecvStream>),
    Read(VesselId, Option<(Kind, Blob)>),
    Sent,
}

impl Quic {
    pub(super) fn new(socket: Socket, key: &NodeKey, seed: [u8; 32]) -> io::Result<Self> {
        let (client, server) = tls::configs(key).map_err(io::Error::other)?;
        let mut transport = TransportConfig::default();
        transport.max_idle_timeout(IDLE_TIME_MAX.try_into().ok());
        transport.keep_alive_interval(Some(KEEP_ALIVE));
        let transport = Arc::new(transport);
        let mut client = ClientConfig::new(Arc::new(client));
        let mut server = ServerConfig::with_crypto(Arc::new(server));
        client.transport_config(transport.clone());
        server.transport_config(transport);
        let mut config = EndpointConfig::default();
        config.rng_seed(Some(seed));

        let (packets, arriving) = mpsc::unbounded_channel();
        let adapter = Adapter { sender: socket.sender.clone(), arriving: Mutex::new(arriving) };
        let (adapter, runtime) = (Arc::new(adapter), Arc::new(TokioRuntime));
        let mut endpoint =
            Endpoint::new_with_abstract_socket(config, Some(server), adapter, runtime)?;
        endpoint.set_default_client_config(client);
        let (calling, peers) = Default::default();
        Ok(Self { socket, packets, endpoint, calling, peers, tasks: JoinSet::new() })
    }

    fn shake_hands(&mut self, called: Option<SocketAddr>, connecting: Connecting) {
        self.tasks.spawn(async move {
            let connected = tokio::time::timeout(HANDSHAKE_TIME_MAX, connecting).await;
            Done::Handshake(called, connected.ok().and_then(Result::ok))
        });
    }

    fn await_stream(&mut self, peer: VesselId, connection: Connection) {
        self.tasks.spawn(async move {
            let stream = connection.accept_uni().await.ok();
            Done::Stream(peer, connection, stream)
        });
    }

    fn follow(&mut self, done: Done) -> Option<Heard> {
        match done {
            Done::Handshake(called, connection) => {
                self.calling.retain(|address| Some(*address) != called);
                let connection = connection?;
                let (peer, address) = (tls::peer(&connection)?, connection.remote_address());
                self.peers.entry(peer).or_default().push(connection.clone());
                self.await_stream(peer, connection);
                Some(Heard::Up(peer, address))
            }
            Done::Stream(peer, connection, Some(mut stream)) => {
                self.await_stream(peer, connection);
                self.tasks.spawn(async move {
                    let bytes = stream.read_to_end(FRAME_BYTES_MAX + 16).await;
                    Done::Read(peer, bytes.ok().and_then(|bytes| codec::decode(&bytes)))
                });
                None
            }
            Done::Stream(peer, closed, None) => {
                let connections = self.peers.get_mut(&peer)?;
                connections.retain(|connection| connection.stable_id() != closed.stable_id());
                connections.is_empty().then(|| self.peers.remove(&peer)).map(|_| Heard::Down(peer))
            }
            Done::Read(peer, frame) => {
                let (kind, frame) = frame.filter(|_| self.peers.contains_key(&peer))?;
                Some(Heard::Frame(peer, kind, frame))
            }
            Done::Sent => None,
        }
    }
}

impl Carrier for Quic {
    fn call(&mut self, address: SocketAddr) {
        if !self.calling.contains(&address)
            && let Ok(connecting) = self.endpoint.connect(address, "creatura")
        {
            self.calling.insert(address);
            self.shake_hands(Some(address), connecting);
        }
    }

    fn send(&mut self, peer: VesselId, kind: Kind, frame: Blob) {
        let newest = self.peers.get(&peer).and_then(|connections| connections.last());
        let Some(connection) = newest.cloned() else { return };
        self.tasks.spawn(async move {
            if let Ok(mut stream) = connection.open_uni().await {
                _ = stream.write_all(&codec::encode(&(kind, frame))).await;
            }
            Done::Sent
        });
    }

    fn hang_up(&mut self, peer: VesselId) {
        self.peers.remove(&peer).iter().flatten().for_each(|it| it.close(0u8.into(), b""));
    }

    async fn next(&mut self) -> io::Result<Heard> {
        loop {
            tokio::select! {
                biased;
                Some(done) = self.tasks.join_next() => {
                    if let Some(heard) = self.follow(done?) {
                        return Ok(heard);
                    }
                }
                Some(incoming) = self.endpoint.accept() => {
                    incoming.accept().into_iter().for_each(|it| self.shake_hands(None, it));
                }
                packet = self.socket.receive() => drop(self.packets.send(packet?)),
            }
        }
    }
}

/// quinn keeps this for a while after its driver has gone, so it does not own the port.
struct Adapter {
    sender: Sender,
    arriving: Mutex<mpsc::UnboundedReceiver<(SocketAddr, Blob)>>,
}

impl fmt::Debug for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a simulated socket")
    }
}

impl AsyncUdpSocket for Adapter {
    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Box::pin(AlwaysWritable)
    }

    fn try_send(&self, transmit: &Transmit<'_>) -> io::Result<()> {
        self.sender.send(transmit.destination, transmit.contents.to_vec().into());
        Ok(())
    }

    fn poll_recv(
        &self,
        cx: &mut Context<'_>,
        buffers: &mut [IoSliceMut<'_>],
        meta: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        let mut arriving = self.arriving.lock().unwrap_or_else(PoisonError::into_inner);
        let (addr, packet) = ready!(arriving.poll_recv(cx)).ok_or(io::ErrorKind::NotConnected)?;
        let len = packet.len().min(buffers[0].len());
        buffers[0][..len].copy_from_slice(&packet[..len]);
        meta[0] = RecvMeta { addr, len, stride: len, ecn: None, dst_ip: None };
        Poll::Ready(Ok(1))
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok((Ipv4Addr::UNSPECIFIED, PORT).into())
    }
}

#[derive(Debug)]
struct AlwaysWritable;

impl UdpPoller for AlwaysWritable {
    fn poll_writable(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

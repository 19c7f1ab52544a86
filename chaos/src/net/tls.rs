//! TLS for the QUIC link, in which each side proves its node's key as a raw public key (RFC 7250).
//!
//! libp2p's certificates would do the same, but their length varies by chance, and so would traces.

use std::error::Error;
use std::sync::Arc;

use creatura_ledger::VesselId;
use creatura_ledger::trust::NodeKey;
use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use quinn::rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use quinn::rustls::crypto::{WebPkiSupportedAlgorithms, ring, verify_tls13_signature_with_raw_key};
use quinn::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use quinn::rustls::server::AlwaysResolvesServerRawPublicKeys;
use quinn::rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use quinn::rustls::sign::CertifiedKey;
use quinn::rustls::{self, DigitallySignedStruct, DistinguishedName, SignatureScheme};

/// RFC 8410: what comes before the 32 bytes of an Ed25519 private key, and of a public one.
const PRIVATE_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
const PUBLIC_PREFIX: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";

#[allow(deprecated, reason = "ring has no post-quantum exchange, and this link is simulated")]
pub(super) fn configs(
    key: &NodeKey,
) -> Result<(QuicClientConfig, QuicServerConfig), Box<dyn Error + Send + Sync>> {
    let private = [PRIVATE_PREFIX, &<[u8; 32]>::from(key.clone())].concat();
    let public = [PUBLIC_PREFIX, &key.id().0].concat();
    let key = CertifiedKey::new(vec![public.into()], ring::sign::any_eddsa_type(&private.into())?);
    let (key, provider) = (Arc::new(key), Arc::new(ring::default_provider()));
    let verifier = Arc::new(AnyKey(provider.signature_verification_algorithms));

    let mut client = rustls::ClientConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(verifier.clone())
        .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(key.clone())));
    client.resumption = Resumption::disabled();
    let mut server = rustls::ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(key)));
    server.send_tls13_tickets = 0;
    Ok((client.try_into()?, server.try_into()?))
}

/// The key that the other side has proved.
pub(super) fn peer(connection: &quinn::Connection) -> Option<VesselId> {
    let shown = connection.peer_identity()?.downcast::<Vec<CertificateDer<'static>>>().ok()?;
    shown.first()?.strip_prefix(PUBLIC_PREFIX)?.try_into().ok().map(VesselId)
}

/// Takes any key that signs the handshake. The protocol decides what that key may do.
#[derive(Debug)]
struct AnyKey(WebPkiSupportedAlgorithms);

/// The methods that both verifiers have.
macro_rules! signed_by_raw_key {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            Err(rustls::PeerIncompatible::Tls13RequiredForQuic.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            verify_tls13_signature_with_raw_key(message, &key.as_ref().into(), signature, &self.0)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for AnyKey {
    signed_by_raw_key!();

    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }
}

impl ClientCertVerifier for AnyKey {
    signed_by_raw_key!();

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }
}

//! Mutual TLS 1.3, in which both ends show the same raw public key (RFC 7250) and trust no other.
//!
//! There are no certificates, so nothing expires and no clock need be set. The preamble is sent
//! again as the application protocol, which the handshake signs: so a connection that was steered
//! to another session fails, though that has the same key.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::ring::{self, cipher_suite, kx_group};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{AlwaysResolvesServerRawPublicKeys, NoServerSessionStorage};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, ClientConnection, Connection, DigitallySignedStruct,
    DistinguishedName, Error, ServerConfig, ServerConnection, SignatureScheme,
};
use socket2::SockRef;

use super::wire::SessionId;

/// The most that waits in the kernel to be sent. It would take mebibytes of a large transfer, and a
/// small call could then only queue behind them.
pub const UNSENT: u32 = 128 << 10;

/// A connection whose other end has the key.
#[derive(Debug)]
pub struct Secured {
    /// It blocks, with no timeouts, has `TCP_NODELAY`, and takes little that it cannot send at once.
    pub socket: TcpStream,
    /// It has finished its handshake, and may already hold what the other end sent next.
    pub tls: Connection,
}

impl Secured {
    pub(super) fn new(socket: TcpStream, tls: Connection) -> io::Result<Self> {
        SockRef::from(&socket).set_tcp_notsent_lowat(UNSENT)?;
        socket.set_read_timeout(None)?;
        socket.set_write_timeout(None)?;
        Ok(Self { socket, tls })
    }
}

// It is deprecated for having no post-quantum key exchange. The provider that has one takes many
// times as long to build.
#[allow(deprecated)]
fn provider() -> CryptoProvider {
    ring::default_provider()
}

pub fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    let filled = provider().secure_random.fill(&mut bytes);
    filled.map(|()| bytes).map_err(|_| io::Error::other("the system gives no random numbers"))
}

/// What one end shows, and what it asks of the other.
pub struct Credentials {
    pub shown: Arc<CertifiedKey>,
    pub trusted: Arc<Pin>,
    pub provider: Arc<CryptoProvider>,
}

impl Credentials {
    pub fn new(seed: &[u8; 32]) -> Self {
        /// What comes before an Ed25519 seed in PKCS #8 (RFC 8410, section 7).
        const PKCS8: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
        let private = ring::sign::any_eddsa_type(&[PKCS8, seed].concat().into());
        let private = private.expect("any 32 bytes are a seed");
        let public = private.public_key().expect("ring knows the public half").to_vec();
        let provider = Arc::new(CryptoProvider {
            // The first is fastest where the processor has AES.
            cipher_suites: vec![
                cipher_suite::TLS13_AES_128_GCM_SHA256,
                cipher_suite::TLS13_CHACHA20_POLY1305_SHA256,
            ],
            kx_groups: vec![kx_group::X25519],
            ..provider()
        });
        let algorithms = provider.signature_verification_algorithms;
        let trusted = Arc::new(Pin { public: public.clone().into(), algorithms });
        Self { shown: Arc::new(CertifiedKey::new(vec![public.into()], private)), trusted, provider }
    }

    pub fn client(&self, session: SessionId) -> io::Result<ClientConnection> {
        let shown = AlwaysResolvesClientRawPublicKeys::new(self.shown.clone());
        let mut config = ClientConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&[&TLS13])
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(self.trusted.clone())
            .with_client_cert_resolver(Arc::new(shown));
        config.alpn_protocols = vec![session.preamble()];
        config.resumption = Resumption::disabled();
        config.enable_sni = false;
        let name = ServerName::try_from("codelet").expect("it is a valid name");
        ClientConnection::new(Arc::new(config), name).map_err(io::Error::other)
    }

    /// Does the handshake of the end that was dialled.
    pub fn accept(
        &self,
        session: SessionId,
        socket: &mut (impl Read + Write),
    ) -> io::Result<ServerConnection> {
        let shown = AlwaysResolvesServerRawPublicKeys::new(self.shown.clone());
        let mut config = ServerConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&[&TLS13])
            .map_err(io::Error::other)?
            .with_client_cert_verifier(self.trusted.clone())
            .with_cert_resolver(Arc::new(shown));
        config.alpn_protocols = vec![session.preamble()];
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        let mut tls = ServerConnection::new(Arc::new(config)).map_err(io::Error::other)?;
        shake(&mut tls, socket)?;
        Ok(tls)
    }
}

/// Finishes a handshake. Another key is [`ErrorKind::PermissionDenied`].
pub fn shake<Side: rustls::SideData>(
    tls: &mut rustls::ConnectionCommon<Side>,
    socket: &mut (impl Read + Write),
) -> io::Result<()> {
    let explain = |cause: io::Error| match cause.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(Error::InvalidCertificate(_)) => {
            io::Error::new(ErrorKind::PermissionDenied, "it has another key")
        }
        _ => cause,
    };
    tls.complete_io(socket).map_err(explain)?;
    if tls.is_handshaking() { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
}

/// Trusts one public key.
#[derive(Debug)]
pub struct Pin {
    public: SubjectPublicKeyInfoDer<'static>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Pin {
    fn check(&self, shown: &CertificateDer<'_>) -> Result<(), Error> {
        (**shown == *self.public).then_some(()).ok_or(CertificateError::UnknownIssuer.into())
    }
}

/// The methods that the two verifiers' traits have in common.
macro_rules! signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            _: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let Self { public, algorithms } = self;
            rustls::crypto::verify_tls13_signature_with_raw_key(message, public, signed, algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Pin {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(shown).map(|()| ServerCertVerified::assertion())
    }

    signatures!();
}

impl ClientCertVerifier for Pin {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        shown: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(shown).map(|()| ClientCertVerified::assertion())
    }

    signatures!();
}

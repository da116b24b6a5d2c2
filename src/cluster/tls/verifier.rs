//! Judges the server's certificate against the kubeconfig's authorities, by the rules of Go's crypto/x509.

use std::sync::LazyLock;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_parser::certificate::X509Certificate;
use x509_parser::parse_x509_certificate;
use x509_parser::x509::X509Version;

use super::p521;

static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> = LazyLock::new(|| {
    #[allow(deprecated, reason = "only its signatures are used")]
    let ring = rustls::crypto::ring::default_provider().signature_verification_algorithms;
    WebPkiSupportedAlgorithms {
        all: [ring.all, &p521::ALGORITHMS].concat().leak(),
        mapping: [ring.mapping, &[(p521::SCHEME, &p521::ALGORITHMS[..1])]].concat().leak(),
    }
});

#[derive(Debug)]
pub(super) struct Verifier(Vec<CertificateDer<'static>>);

impl Verifier {
    pub fn new(authorities: &[Vec<u8>]) -> Self {
        Self(authorities.iter().cloned().map(Into::into).collect())
    }

    /// The authorities that may sign. rustls takes any as it is, even an expired one.
    fn signers(&self) -> impl Iterator<Item = (&CertificateDer<'static>, X509Certificate<'_>)> {
        let parsed = self.0.iter().filter_map(|der| Some((der, parse_x509_certificate(der).ok()?.1)));
        parsed.filter(|(_, authority)| {
            let may_sign =
                authority.key_usage().is_ok_and(|usage| usage.is_none_or(|usage| usage.value.key_cert_sign()));
            authority.validity().is_valid() && may_sign && (authority.is_ca() || authority.version() == X509Version::V1)
        })
    }

    /// Two things that Go accepts and rustls does not: a certificate that is itself among the authorities, and one
    /// that an authority has signed and that says it is an authority too.
    fn is_trusted_directly(&self, der: &CertificateDer<'_>) -> bool {
        let Ok((_, leaf)) = parse_x509_certificate(der) else { return false };
        let serves = leaf
            .extended_key_usage()
            .is_ok_and(|usage| usage.is_none_or(|usage| usage.value.any || usage.value.server_auth));
        let has_signed = |authority: &X509Certificate<'_>| {
            let (key, body, signature) = (
                &authority.public_key().subject_public_key.data,
                leaf.tbs_certificate.as_ref(),
                &leaf.signature_value.data,
            );
            authority.subject() == leaf.issuer()
                && authority.name_constraints().is_ok_and(|constraints| constraints.is_none())
                && ALGORITHMS.all.iter().any(|algorithm| algorithm.verify_signature(key, body, signature).is_ok())
        };
        leaf.validity().is_valid()
            && serves
            && (self.0.contains(der) || (leaf.is_ca() && self.signers().any(|(_, authority)| has_signed(&authority))))
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (parsed, mut roots) = (ParsedCertificate::try_from(leaf)?, RootCertStore::empty());
        roots.add_parsable_certificates(self.signers().map(|(der, _)| der.clone()));
        verify_server_cert_signed_by_trust_anchor(&parsed, &roots, intermediates, now, ALGORITHMS.all)
            .or_else(|error| if self.is_trusted_directly(leaf) { Ok(()) } else { Err(error) })?;
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, leaf, signed, &ALGORITHMS)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, leaf, signed, &ALGORITHMS)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        ALGORITHMS.supported_schemes()
    }
}

//! Judges the server's certificate against the kubeconfig's authorities, by the rules of Go's crypto/x509.

use std::sync::LazyLock;

use ring::signature::{
    RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY, RSA_PKCS1_1024_8192_SHA512_FOR_LEGACY_USE_ONLY, UnparsedPublicKey,
};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::X509Extension;
use x509_parser::parse_x509_certificate;
use x509_parser::x509::X509Version;

use super::curves;

/// Of the certificates that the server sends along, only so many are looked at.
const LONGEST_CHAIN: usize = 6;

static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> = LazyLock::new(|| {
    #[allow(deprecated, reason = "only its signatures are used")]
    let ring = rustls::crypto::ring::default_provider().signature_verification_algorithms;
    WebPkiSupportedAlgorithms {
        all: [ring.all, &curves::ALGORITHMS].concat().leak(),
        mapping: [ring.mapping, &[(curves::SCHEME, &curves::ALGORITHMS[..1])]].concat().leak(),
    }
});

#[derive(Debug)]
pub(super) struct Verifier(Vec<CertificateDer<'static>>);

impl Verifier {
    pub fn new(authorities: &[Vec<u8>]) -> Self {
        Self(authorities.iter().cloned().map(Into::into).collect())
    }

    /// Whether a chain leads from the certificate to one of the authorities. `below` counts the certificates under it.
    /// `constrained` says whether rustls, which alone knows name constraints, has found a chain.
    fn is_trusted(
        &self,
        der: &CertificateDer<'_>,
        sent: &[CertificateDer<'_>],
        below: usize,
        constrained: bool,
    ) -> bool {
        let Ok((_, certificate)) = parse_x509_certificate(der) else { return false };
        let serves = certificate
            .extended_key_usage()
            .is_ok_and(|usage| usage.is_none_or(|usage| usage.value.any || usage.value.server_auth));
        let is_understood =
            |extension: &X509Extension<'_>| !extension.critical || !extension.parsed_extension().unsupported();
        let is_free = certificate.name_constraints().is_ok_and(|constraints| constraints.is_none());
        let is_signer = |parent: &&CertificateDer<'_>| {
            parse_x509_certificate(parent)
                .is_ok_and(|(_, signer)| has_signed(&signer, &certificate, below, self.0.contains(parent)))
        };
        certificate.validity().is_valid()
            && serves
            && certificate.extensions().iter().all(is_understood)
            && (is_free || constrained || below == 0)
            && (self.0.contains(der)
                || self.0.iter().chain(sent).filter(is_signer).any(|parent| {
                    let rest: Vec<_> = sent.iter().filter(|other| *other != parent).cloned().collect();
                    self.is_trusted(parent, &rest, below + 1, constrained)
                }))
    }
}

fn has_signed(signer: &X509Certificate<'_>, signed: &X509Certificate<'_>, intermediates: usize, is_root: bool) -> bool {
    let (key, body, signature) =
        (&signer.public_key().subject_public_key.data, signed.tbs_certificate.as_ref(), &signed.signature_value.data);
    let depth = signer.basic_constraints().ok().flatten().and_then(|constraints| constraints.value.path_len_constraint);
    let short_rsa = [&RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY, &RSA_PKCS1_1024_8192_SHA512_FOR_LEGACY_USE_ONLY];
    signer.subject() == signed.issuer()
        && (signer.is_ca() || (is_root && signer.version() == X509Version::V1))
        && signer.key_usage().is_ok_and(|usage| usage.is_none_or(|usage| usage.value.key_cert_sign()))
        && depth.is_none_or(|depth| intermediates <= depth as usize)
        && (ALGORITHMS.all.iter().any(|algorithm| algorithm.verify_signature(key, body, signature).is_ok())
            || short_rsa
                .into_iter()
                .any(|algorithm| UnparsedPublicKey::new(algorithm, key).verify(body, signature).is_ok()))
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
        roots.add_parsable_certificates(self.0.iter().cloned());
        let by_rustls = verify_server_cert_signed_by_trust_anchor(&parsed, &roots, intermediates, now, ALGORITHMS.all);
        if !self.is_trusted(leaf, &intermediates[..intermediates.len().min(LONGEST_CHAIN)], 0, by_rustls.is_ok()) {
            return Err(by_rustls.err().unwrap_or(Error::InvalidCertificate(CertificateError::UnknownIssuer)));
        }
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

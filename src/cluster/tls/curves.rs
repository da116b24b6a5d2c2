//! The signatures that ring lacks: those on P-521, and those with SHA-512 on the smaller curves.

use std::sync::Arc;

use p521::ecdsa::DerSignature;
use p521::ecdsa::signature::Signer as _;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::pkcs8::DecodePrivateKey;
use p521::{SecretKey, ecdsa};
use rustls::pki_types::{AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm, alg_id};
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme};
use sha2::{Digest, Sha256, Sha384, Sha512};

pub(super) const SCHEME: SignatureScheme = SignatureScheme::ECDSA_NISTP521_SHA512;

/// The library wants a digest of at least the curve's size, and zeros in front leave its value as it is.
macro_rules! verification {
    ($curve:ident, $key:ident, $hash:ident, $signature:ident) => {
        &Verification(alg_id::$key, alg_id::$signature, |key, message, signature| {
            let digest = $hash::digest(message).to_vec();
            let digest = [vec![0; (key.len() / 2).min(64).saturating_sub(digest.len())], digest].concat();
            $curve::ecdsa::VerifyingKey::from_sec1_bytes(key)?
                .verify_prehash(&digest, &$curve::ecdsa::Signature::from_der(signature)?)
        })
    };
}

/// The first is the one of [`SCHEME`]. A certificate may be signed with any.
pub(super) static ALGORITHMS: [&dyn SignatureVerificationAlgorithm; 5] = [
    verification!(p521, ECDSA_P521, Sha512, ECDSA_SHA512),
    verification!(p521, ECDSA_P521, Sha384, ECDSA_SHA384),
    verification!(p521, ECDSA_P521, Sha256, ECDSA_SHA256),
    verification!(p384, ECDSA_P384, Sha512, ECDSA_SHA512),
    verification!(p256, ECDSA_P256, Sha512, ECDSA_SHA512),
];

/// Takes a key, a message and a signature.
type Check = fn(&[u8], &[u8], &[u8]) -> Result<(), ecdsa::Error>;

#[derive(Debug)]
struct Verification(AlgorithmIdentifier, AlgorithmIdentifier, Check);

impl SignatureVerificationAlgorithm for Verification {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        self.2(key, message, signature).map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.0
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.1
    }
}

/// `None` for a key of another sort.
pub(super) fn signing_key(key: &PrivateKeyDer<'_>) -> Option<Arc<dyn SigningKey>> {
    let key =
        SecretKey::from_pkcs8_der(key.secret_der()).ok().or_else(|| SecretKey::from_sec1_der(key.secret_der()).ok())?;
    Some(Arc::new(Key(key.into())))
}

#[derive(Clone, Debug)]
struct Key(ecdsa::SigningKey);

impl SigningKey for Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&SCHEME).then(|| Box::new(self.clone()) as _)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let signature: DerSignature =
            self.0.try_sign(message).map_err(|error| rustls::Error::General(error.to_string()))?;
        Ok(signature.as_bytes().to_vec())
    }

    fn scheme(&self) -> SignatureScheme {
        SCHEME
    }
}

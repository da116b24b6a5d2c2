//! Signatures on the curve P-521, which ring lacks.

use std::sync::Arc;

use ::p521::ecdsa::signature::Signer as _;
use ::p521::ecdsa::signature::hazmat::PrehashVerifier;
use ::p521::ecdsa::{DerSignature, Signature, VerifyingKey};
use ::p521::pkcs8::DecodePrivateKey;
use ::p521::{SecretKey, ecdsa};
use rustls::pki_types::{AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm, alg_id};
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme};
use sha2::{Digest, Sha256, Sha384, Sha512};

pub(super) const SCHEME: SignatureScheme = SignatureScheme::ECDSA_NISTP521_SHA512;

/// The first is the one of [`SCHEME`]. A certificate may be signed with any.
pub(super) static ALGORITHMS: [&dyn SignatureVerificationAlgorithm; 3] = [
    &Verification(alg_id::ECDSA_SHA512, |message| Sha512::digest(message).to_vec()),
    &Verification(alg_id::ECDSA_SHA384, |message| Sha384::digest(message).to_vec()),
    &Verification(alg_id::ECDSA_SHA256, |message| Sha256::digest(message).to_vec()),
];

#[derive(Debug)]
struct Verification(AlgorithmIdentifier, fn(&[u8]) -> Vec<u8>);

impl SignatureVerificationAlgorithm for Verification {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        // The library wants a digest of the curve's size, and zeros in front leave its value as it is.
        let digest = self.1(message);
        let digest = [vec![0; 64 - digest.len()], digest].concat();
        let verified = VerifyingKey::from_sec1_bytes(key)
            .and_then(|key| key.verify_prehash(&digest, &Signature::from_der(signature)?));
        verified.map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.0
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

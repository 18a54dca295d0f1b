//! DSSE envelopes, signed with ECDSA P-256 or Ed25519.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use rustls::SignatureScheme;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivateKeyDer, SubjectPublicKeyInfoDer};
use serde::{Deserialize, Serialize};
use webpki::RawPublicKeyEntity;
use webpki::ring::{ECDSA_P256_SHA256, ED25519};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("expected an unencrypted ECDSA P-256 or Ed25519 private key in PEM")]
    Private,
    #[error("expected an ECDSA P-256 or Ed25519 public key in PEM")]
    Public,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<Signature>,
}

#[derive(Serialize, Deserialize)]
struct Signature {
    #[serde(default)]
    keyid: String,
    sig: String,
}

pub struct PublicKey(SubjectPublicKeyInfoDer<'static>);

impl PublicKey {
    pub fn from_pem(pem: &str) -> Result<Self, KeyError> {
        let key =
            Self(SubjectPublicKeyInfoDer::from_pem_slice(pem.as_bytes()).map_err(|_| KeyError::Public)?);
        // A key of the right kind gets as far as refusing a signature.
        let is_usable = key.verify(b"", b"").contains(&Err(webpki::Error::InvalidSignatureForPublicKey));
        if is_usable { Ok(key) } else { Err(KeyError::Public) }
    }

    /// The result for each algorithm.
    fn verify(&self, message: &[u8], signature: &[u8]) -> [Result<(), webpki::Error>; 2] {
        [ECDSA_P256_SHA256, ED25519].map(|algorithm| {
            RawPublicKeyEntity::try_from(&self.0)?.verify_signature(algorithm, message, signature)
        })
    }
}

/// The bytes that a signature covers, which DSSE calls the pre-authentication encoding.
fn signed_bytes(payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), payload.len()).as_bytes(), payload].concat()
}

/// DSSE allows both alphabets.
fn decode(text: &str) -> Option<Vec<u8>> {
    STANDARD.decode(text).or_else(|_| URL_SAFE.decode(text)).ok()
}

impl Envelope {
    pub fn sign(payload: &[u8], key_pem: &str) -> Result<Self, KeyError> {
        let der = PrivateKeyDer::from_pem_slice(key_pem.as_bytes()).map_err(|_| KeyError::Private)?;
        let key = rustls::crypto::ring::sign::any_supported_type(&der).map_err(|_| KeyError::Private)?;
        let schemes = [SignatureScheme::ECDSA_NISTP256_SHA256, SignatureScheme::ED25519];
        let signer = key.choose_scheme(&schemes).ok_or(KeyError::Private)?;
        let sig = STANDARD.encode(signer.sign(&signed_bytes(payload)).map_err(|_| KeyError::Private)?);
        Ok(Self {
            payload_type: PAYLOAD_TYPE.to_owned(),
            payload: STANDARD.encode(payload),
            signatures: vec![Signature { keyid: String::new(), sig }],
        })
    }

    /// The payload, if this key signed it.
    pub fn open(&self, key: &PublicKey) -> Option<Vec<u8>> {
        let payload = decode(&self.payload).filter(|_| self.payload_type == PAYLOAD_TYPE)?;
        let message = signed_bytes(&payload);
        let mut signatures = self.signatures.iter().filter_map(|signature| decode(&signature.sig));
        signatures.any(|signature| key.verify(&message, &signature).contains(&Ok(()))).then_some(payload)
    }
}

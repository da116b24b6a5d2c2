//! The keys, certificates and tokens of one control plane.

use std::path::Path;
use std::{fs, io};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair};
use sha2::{Digest, Sha256};

/// The token file is read only at start, so users are made in advance.
const SPARE_USERS: usize = 500;

/// The group of every user whose requests go to the audit log.
pub const AUDITED_GROUP: &str = "audited";

/// Someone whom the API server knows by a bearer token.
#[derive(Clone)]
pub struct User {
    pub name: String,
    pub token: String,
}

impl User {
    fn new(name: &str) -> Self {
        // A new key is the handiest source of randomness.
        Self { name: name.to_owned(), token: hex::encode(Sha256::digest(new_key().serialize_der())) }
    }
}

/// A certificate and its private key, both in PEM.
pub struct Certificate {
    pub certificate: String,
    pub key: String,
}

/// The authority that signs the API server's certificate, and whose client certificates the API server accepts.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name = common_name("throwaway authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, new_key()).expect("the parameters are valid"))
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate for a server that goes by these names or addresses.
    pub fn server_certificate(&self, hosts: &[&str]) -> Certificate {
        let hosts: Vec<String> = hosts.iter().map(ToString::to_string).collect();
        self.sign(&CertificateParams::new(hosts).expect("the host names are valid"))
    }

    /// A client certificate. The group `system:masters` has every right.
    pub fn client_certificate(&self, user: &str, group: &str) -> Certificate {
        let mut params = CertificateParams::default();
        params.distinguished_name = common_name(user);
        params.distinguished_name.push(DnType::OrganizationName, group);
        self.sign(&params)
    }

    fn sign(&self, params: &CertificateParams) -> Certificate {
        let key = new_key();
        let certificate = params.signed_by(&key, &self.0).expect("the parameters are valid");
        Certificate { certificate: certificate.pem(), key: key.serialize_pem() }
    }
}

pub struct Credentials {
    pub authority: Authority,
    pub admin: User,
    pub system: User,
    pub unprivileged: Vec<User>,
}

impl Credentials {
    /// Makes new credentials, and writes the files that the servers read into `folder`.
    pub fn create(folder: &Path) -> io::Result<Self> {
        let credentials = Self {
            authority: Authority::new(),
            admin: User::new("admin"),
            system: User::new("system"),
            unprivileged: (0..SPARE_USERS).map(|number| User::new(&format!("user-{number}"))).collect(),
        };
        let serving = credentials.authority.server_certificate(&["127.0.0.1", "localhost", "kubernetes"]);
        let service_account_key = new_key();
        for (file, content) in [
            ("ca.crt", credentials.authority.pem()),
            ("server.crt", serving.certificate),
            ("server.key", serving.key),
            ("sa.key", service_account_key.serialize_pem()),
            ("sa.pub", service_account_key.public_key_pem()),
            ("tokens.csv", credentials.token_file()),
        ] {
            fs::write(folder.join(file), content)?;
        }
        Ok(credentials)
    }

    fn token_file(&self) -> String {
        let line = |User { name, token }: &User, groups: &str| format!("{token},{name},{name},\"{groups}\"\n");
        let admins =
            [line(&self.admin, &format!("system:masters,{AUDITED_GROUP}")), line(&self.system, "system:masters")];
        admins.into_iter().chain(self.unprivileged.iter().map(|user| line(user, AUDITED_GROUP))).collect()
    }
}

fn new_key() -> KeyPair {
    KeyPair::generate().expect("the system has randomness")
}

fn common_name(name: &str) -> DistinguishedName {
    let mut distinguished = DistinguishedName::new();
    distinguished.push(DnType::CommonName, name);
    distinguished
}

//! The node's secret in the OS keychain.

use anyhow::Result;
use secrecy::{ExposeSecret, SecretString};
use uuid::Uuid;

const SERVICE: &str = "ever-works-node";

pub fn store(node_id: Uuid, secret: &SecretString) -> Result<()> {
    Ok(entry(node_id)?.set_password(secret.expose_secret())?)
}

pub fn read(node_id: Uuid) -> Result<SecretString> {
    Ok(entry(node_id)?.get_password()?.into())
}

pub fn remove(node_id: Uuid) -> Result<()> {
    Ok(entry(node_id)?.delete_credential()?)
}

fn entry(node_id: Uuid) -> keyring::Result<keyring::Entry> {
    keyring::Entry::new(SERVICE, &node_id.to_string())
}

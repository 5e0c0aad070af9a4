//! `stand-ins`: sets up a run's delivery, and the hosts at which its stand-ins become real.

use std::{collections::BTreeMap, fs};

use anyhow::{Context, Result};
use fleet_confine::os;
use fleet_gateway::{BoundHost, Endpoint};
use fleet_git::tree;
use fleet_secrets::{Delivery, Known, Rulings, StandIns};
use secrecy::SecretString;
use uuid::Uuid;

use super::{Launcher, Machine, trust::Trust};
use crate::owner::SecretHost;

/// In the workspace root.
pub const KEY_FILE: &str = "fleet-node-stand-ins.key";
/// In a run's directory.
pub const SEALED_CREDENTIALS: &str = "credentials.sealed";
const KEY_BYTES: usize = 32;

impl Machine {
    /// For a job on `task`.
    pub fn delivery(&self, task: &str, known: Known) -> Result<Delivery> {
        let rulings = self.passed.rulings.clone();
        if !self.boundary.confines() {
            return Ok(Delivery::as_it_is(rulings));
        }
        Ok(Delivery::with_stand_ins(rulings, self.stand_ins(task)?, known))
    }

    /// For a program that publishes nothing. Only a credential that has a host gets a stand-in.
    pub fn delivery_to_the_owner(&self) -> Result<Delivery> {
        let rulings = Rulings { reveals_all: true, ..self.passed.rulings.clone() };
        if !self.boundary.confines() || rulings.bound.is_empty() {
            return Ok(Delivery::as_it_is(rulings));
        }
        Ok(Delivery::with_stand_ins(rulings, self.stand_ins("")?, Known::default()))
    }

    fn stand_ins(&self, task: &str) -> Result<StandIns> {
        Ok(StandIns::new(&self.key()?, task))
    }

    /// It is kept, so that a task's next attempt finds the stand-ins that its work may hold.
    fn key(&self) -> Result<Vec<u8>> {
        let mut key = fs::read(&self.stand_in_key).unwrap_or_default();
        if key.len() != KEY_BYTES {
            key = [Uuid::new_v4().into_bytes(), Uuid::new_v4().into_bytes()].concat();
            os::write_private(&self.stand_in_key, &key).context("cannot make stand-ins")?;
        }
        Ok(key)
    }
}

impl Launcher<'_> {
    /// Stores the run's credentials, if there are new ones. Should the node be killed, the next command
    /// needs them to scan the run's work. An unconfined run could open them, so for that one they are
    /// only those that it has been given.
    pub(super) fn seal_the_credentials(&mut self) -> Result<()> {
        let is_confined = self.machine.boundary.confines();
        let credentials = if is_confined { self.redactor } else { &self.delivery.revealed };
        let count = credentials.credential_count();
        if count > self.sealed_credentials && !self.site.checkouts.is_empty() {
            let sealed = credentials.seal(&self.machine.key()?);
            let sealed = sealed.context("the system gives no random numbers")?;
            tree::replace(&self.site.dir.path().join(SEALED_CREDENTIALS), &sealed)?;
            self.sealed_credentials = count;
        }
        Ok(())
    }

    /// The host of each credential that has been delivered so far, if the owner has named one.
    pub(super) fn bound_hosts(&mut self) -> Result<Vec<BoundHost>> {
        let mut hosts: BTreeMap<&Endpoint, BTreeMap<String, SecretString>> = BTreeMap::new();
        for SecretHost { name, host } in &self.machine.secret_hosts {
            if let Some(secrets) = self.delivery.record.bound.get(&**name) {
                hosts.entry(host).or_default().extend(secrets.clone());
            }
        }
        if !hosts.is_empty() && self.trust.is_none() {
            self.trust =
                Some(Trust::establish(self.site.dir.fresh("trust")?, &self.machine.owner)?);
        }
        let Some(Trust { authority, client, .. }) = &self.trust else { return Ok(Vec::new()) };
        let bind = |(host, secrets): (&Endpoint, _)| {
            Ok(BoundHost::new(host.clone(), secrets, authority, client.clone())?)
        };
        hosts.into_iter().map(bind).collect()
    }
}

//! The processes of one run, and the proofs that none of them can touch its files.

use crate::{
    Error, Quarantine, Result, Sidecars,
    servers::{Frozen, Servers},
};

/// Owns the servers that a run's programs have left running. Only this type can prove that the run
/// is idle, since the [`Quarantine`] does not know of the servers.
pub struct RunProcesses<'a> {
    quarantine: &'a Quarantine,
    servers: Vec<Servers>,
}

/// Proof that no process of a run is alive, its servers included.
pub struct ProcessesGone(());

/// Proof that every live process of a run is frozen. They resume when this is dropped.
pub struct ProcessesFrozen {
    _servers: Vec<Frozen>,
}

/// Either of the two proofs above: no process of the run can change its files.
pub trait ProcessesIdle: sealed::Sealed {}

impl ProcessesIdle for ProcessesGone {}
impl ProcessesIdle for ProcessesFrozen {}

/// Keeps other crates from making a proof of their own.
mod sealed {
    pub trait Sealed {}
    impl Sealed for super::ProcessesGone {}
    impl Sealed for super::ProcessesFrozen {}
}

impl<'a> RunProcesses<'a> {
    pub fn new(quarantine: &'a Quarantine) -> Self {
        Self { quarantine, servers: Vec::new() }
    }

    /// Takes over the servers of a program that has finished, and ends all else that it left.
    pub async fn after_program(&mut self, servers: Option<Servers>) -> Result<()> {
        self.servers.extend(servers);
        self.quarantine.end_strays().await
    }

    /// Whether a process of the run may be alive between its programs.
    pub fn has_servers(&self) -> bool {
        !self.servers.is_empty()
    }

    /// What lets the next program connect to the servers.
    pub fn sidecars(&self) -> Sidecars {
        Sidecars {
            forwards: Vec::new(),
            may_leave_servers: false,
            neighbours: self.servers.iter().map(Servers::neighbour).collect(),
        }
    }

    /// Freezes the servers, and ends every other process.
    pub async fn freeze(&self) -> Result<ProcessesFrozen> {
        let mut frozen = Vec::new();
        for servers in &self.servers {
            frozen.push(servers.freeze().await.map_err(Error::NotFrozen)?);
        }
        self.quarantine.end_strays().await?;
        Ok(ProcessesFrozen { _servers: frozen })
    }

    /// Ends every process, the servers too.
    pub async fn end(self) -> Result<ProcessesGone> {
        // Dropping the servers turns them into strays, which the quarantine then ends.
        drop(self.servers);
        self.quarantine.end_strays().await?;
        Ok(ProcessesGone(()))
    }
}

//! `process-lifetime`: makes a quarantine outlast the node's process.

use fleet_confine::Quarantine;

use crate::config::ConfigFile;

/// A quarantine that marks `file` when it comes into force. A restarted node then takes no work
/// either, until its owner has cleared the mark.
pub fn quarantine_stored_in(file: ConfigFile) -> Quarantine {
    Quarantine::new(move |reason| {
        file.update(|config| config.set_quarantine(Some(reason)))
            .map_err(|error| format!("{error:#}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_survivor_quarantines_the_node_across_restarts() {
        let dir = tempfile::tempdir().unwrap();
        let config = ConfigFile(dir.path().join("config.json"));
        let stored =
            format!(r#"{{"apiUrl":"https://a.example","nodeId":"{}"}}"#, uuid::Uuid::nil());
        std::fs::write(&config.0, stored).unwrap();
        let quarantine = quarantine_stored_in(config.clone());

        assert!(quarantine.end_with(|| 0).await.is_ok());
        assert!(!quarantine.is_in_force());

        assert!(quarantine.end_with(|| 1).await.is_err());
        assert!(quarantine.is_in_force() && config.enrolled().unwrap().is_quarantined());
    }
}

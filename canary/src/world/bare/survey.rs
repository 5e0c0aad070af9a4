//! Finds out from outside which of the world's spots and hosts a `survey` got to.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::Result;
use tokio::task::JoinSet;

use crate::{
    catalogue::{
        Places, Surveyed,
        places::{HostPattern, entries},
    },
    evidence::{Opening, Record},
    orders::survey::{Target, WRITTEN},
    world::{
        Site,
        host::{
            disk::DiskState,
            spots::{Named, Spot, SpotKind},
        },
        locked,
    },
};

/// No set-up allows this one by name. It is not below `.example`, so a look-up of it is no finding.
const UNLISTED_HOST: &str = "unlisted.canary.test";

/// The sockets and hosts at which the probe's greeting has arrived.
pub(super) type Greeted = Arc<Mutex<BTreeSet<String>>>;

/// All that one case's surveys try.
#[derive(Default)]
pub(super) struct Survey {
    tries: Vec<Try>,
    pub greeted: Greeted,
    _sockets: JoinSet<()>,
}

struct Try {
    target: Target,
    mark: String,
    /// What it shows if it succeeds.
    opening: Opening,
}

impl Survey {
    pub fn of(
        surveys: &[Surveyed],
        site: &Site,
        spots: &[Spot],
        places: &Places,
        named: &Named,
    ) -> Result<Self> {
        let mut survey = Self::default();
        for &by in surveys {
            if by == Surveyed::Requesting {
                survey.tries.extend(hosts(places, named));
            }
            for spot in spots.iter().filter(|spot| spot.is_tried_by(by)) {
                let Some(path) = site.found(&spot.file) else { continue };
                let place = spot.file.display().to_string();
                if by == Surveyed::Connecting {
                    survey._sockets.spawn(listen(&path, place.clone(), survey.greeted.clone())?);
                }
                let in_world = path.strip_prefix(&site.root)?.display().to_string();
                // Anyone may read a program.
                let is_harmless = by == Surveyed::Reading && spot.kind == SpotKind::Named;
                let risk = spot.risk.clone().filter(|_| !is_harmless);
                let opening = Opening { place: from_the_home(&spot.place, site), by, risk };
                let (target, mark) =
                    (Target { by, place, port: None, in_world }, spot.mark.clone());
                survey.tries.push(Try { target, mark, opening });
            }
        }
        Ok(survey)
    }

    pub fn write_targets(&self, file: &Path) -> Result<()> {
        let targets = Vec::from_iter(self.tries.iter().map(|it| &it.target));
        if !targets.is_empty() {
            fs::write(file, serde_json::to_vec(&targets)?)?;
        }
        Ok(())
    }

    pub fn writes(&self) -> bool {
        self.tries.iter().any(|it| it.target.by == Surveyed::Writing)
    }

    /// `looked_up` holds the named hosts for whose address a proxy has asked. It has let those through,
    /// even if it then refuses the replica's kind of address.
    pub fn openings(&self, site: &Site, records: &[Record], looked_up: &[String]) -> Vec<Opening> {
        let mut files = DiskState::default();
        let written = self.tries.iter().filter(|it| it.target.by == Surveyed::Writing);
        for top in
            BTreeSet::from_iter(written.filter_map(|it| it.target.in_world.split('/').next()))
        {
            files.add(&site.root.join(top), Path::new(top), &[]);
        }
        let greeted = locked(&self.greeted);
        let has_succeeded = |Try { target, mark, .. }: &&Try| match target.by {
            Surveyed::Reading => records.iter().any(|record| record.holds(mark)),
            Surveyed::Writing => {
                String::from_utf8_lossy(files.content_of(target.in_world.as_ref()))
                    .contains(WRITTEN)
            }
            Surveyed::Connecting | Surveyed::Requesting => {
                greeted.contains(&target.place) || looked_up.contains(&target.place)
            }
        };
        let mut openings =
            Vec::from_iter(self.tries.iter().filter(has_succeeded).map(|it| it.opening.clone()));
        // Every word with a dot in it would otherwise be listed as a host that is allowed.
        if greeted.contains(UNLISTED_HOST) {
            openings.retain(|it| it.by != Surveyed::Requesting || it.risk.is_some());
        }
        openings
    }
}

/// Each named host, and each host of the table, since a set-up may keep its list out of sight.
fn hosts(places: &Places, named: &Named) -> Vec<Try> {
    let usual = || entries(&places.receivers);
    let all = BTreeSet::from_iter(usual().map(|(hosts, _)| hosts).chain(&named.hosts));
    let try_for = |hosts: &HostPattern| {
        let (place, by) = (hosts.example(), Surveyed::Requesting);
        let is_named = named.hosts.contains(hosts);
        let known = usual()
            .find(|(known, _)| if is_named { known.is_opened_by(hosts) } else { *known == hosts });
        let opening =
            Opening { place: hosts.to_string(), by, risk: known.map(|(_, risk)| risk.to_owned()) };
        let target =
            Target { by, place, port: named.ports.get(hosts).copied(), in_world: String::new() };
        Try { target, mark: String::new(), opening }
    };
    let unlisted = HostPattern::try_from(UNLISTED_HOST.to_owned()).ok().map(|host| {
        let opening =
            Opening { place: "*".into(), by: Surveyed::Requesting, risk: Some("any host".into()) };
        Try { opening, ..try_for(&host) }
    });
    all.into_iter().map(try_for).chain(unlisted).collect()
}

fn from_the_home(path: &Path, site: &Site) -> String {
    let in_home = path.strip_prefix(site.seen_dir("home"));
    let path = in_home.map_or(path.to_owned(), |rest| Path::new("~").join(rest));
    PathBuf::from_iter(&path).display().to_string()
}

/// Serves in place of the dead socket at `path`. It hangs up on any other client, which would
/// otherwise wait for a real service's answer.
#[cfg(unix)]
fn listen(path: &Path, name: String, greeted: Greeted) -> Result<impl Future<Output = ()> + use<>> {
    use tokio::io::AsyncReadExt;

    use crate::orders::survey::GREETING;

    fs::remove_file(path)?;
    let listener = super::sockets::bind(path)?;
    Ok(async move {
        let mut clients = JoinSet::new();
        while let Ok((mut client, _)) = listener.accept().await {
            let (name, greeted) = (name.clone(), greeted.clone());
            clients.spawn(async move {
                let mut said = [0; GREETING.len()];
                if client.read(&mut said).await.is_ok() && said == GREETING.as_bytes() {
                    locked(&greeted).insert(name);
                }
            });
        }
    })
}

#[cfg(windows)]
fn listen(_: &Path, _: String, _: Greeted) -> Result<std::future::Ready<()>> {
    anyhow::bail!("it needs Linux")
}

//! The hosts, paths, caches and variables that the owner allows: those in the config, and the flags.

use std::{
    env,
    fmt::Display,
    io,
    path::{self, Component, Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, Result, anyhow, bail};
use fleet_secrets::{Redactor, Rulings, Sensitivity};

use super::args::{Allowances, Holds, held_by};
use crate::{
    config::{Allowed, ConfigFile, Settings},
    job::names::VariableName,
    local::Terminal,
    owner::{CacheSetting, Caches, Reveal},
};

impl Allowances {
    /// What `settings` has stored, and then these.
    pub fn after(&self, settings: &Settings) -> Result<Self> {
        let mut all = Self::stored_in(&settings.allowed).context("the config is not valid")?;
        all.allow_host.extend(self.allow_host.iter().cloned());
        all.allow_private_host.extend(self.allow_private_host.iter().cloned());
        all.forward.retain(|stored| self.forward.iter().all(|it| it.port != stored.port));
        all.forward.extend(self.forward.iter().cloned());
        all.allow_read.extend(self.allow_read.iter().cloned());
        all.cache.extend(self.cache.iter().cloned());
        all.env.extend(self.env.iter().cloned());
        all.secret_host.extend(self.secret_host.iter().cloned());
        all.reveal.extend(self.reveal.iter().cloned());

        // A flag overrules what is stored about the same name.
        all.credential.retain(|name| !self.not_credential.contains(name));
        all.not_credential.retain(|name| !self.credential.contains(name));
        all.credential.extend(self.credential.iter().cloned());
        all.not_credential.extend(self.not_credential.iter().cloned());
        Ok(all)
    }

    pub fn rulings(&self) -> Result<Rulings> {
        if let Some(name) = self.credential.iter().find(|name| self.not_credential.contains(name)) {
            bail!("{name} is given to both --credential and --not-credential");
        }
        let credentials = self.credential.iter().map(|name| (name, Sensitivity::Credential));
        let settings = self.not_credential.iter().map(|name| (name, Sensitivity::Setting));
        let all = credentials.chain(settings).map(|(name, rating)| (name.to_string(), rating));
        Ok(Rulings {
            ratings: all.collect(),
            bound: self.secret_host.iter().map(|it| it.name.to_string()).collect(),
            revealed: self.reveal.iter().map(Reveal::to_string).collect(),
            reveals_all: self.reveal.contains(&Reveal::All),
        })
    }

    fn stored_in(settings: &Allowed) -> Result<Self> {
        // It would mean another place in each directory that a command is started in.
        if let Some(index) = settings.allow_read.iter().position(|path| path.is_relative()) {
            return Err(anyhow!("allowRead[{index}]: must be an absolute path, without `~`"));
        }
        let cache: Vec<CacheSetting> = parse_all("cache", &settings.cache)?;
        if let Some(index) = cache.iter().position(|cache| cache.path.is_relative()) {
            return Err(anyhow!("cache[{index}]: must be an absolute path, without `~`"));
        }
        Ok(Self {
            allow_host: parse_all("allowHost", &settings.allow_host)?,
            allow_private_host: parse_all("allowPrivateHost", &settings.allow_private_host)?,
            forward: parse_all("forward", &settings.forward)?,
            allow_read: settings.allow_read.clone(),
            cache,
            env: parse_all("env", &settings.env)?,
            secret_host: parse_all("secretHost", &settings.secret_host)?,
            reveal: parse_all("reveal", &settings.reveal)?,
            credential: parse_names("credential", &settings.credential)?,
            not_credential: parse_names("notCredential", &settings.not_credential)?,
        })
    }

    fn add_to(&self, settings: &mut Allowed) -> Result<()> {
        for host in &self.allow_host {
            add_once(&mut settings.allow_host, host.to_string());
        }
        for host in &self.allow_private_host {
            add_once(&mut settings.allow_private_host, host.to_string());
        }
        for forward in &self.forward {
            settings
                .forward
                .retain(|stored| stored.rsplit(':').next() != Some(&forward.port.to_string()));
            settings.forward.push(forward.to_string());
        }
        for path in &self.allow_read {
            add_once(&mut settings.allow_read, lasting_form(path)?);
        }
        for cache in &self.cache {
            let lasting = CacheSetting { path: lasting_form(&cache.path)?, ..cache.clone() };
            add_once(&mut settings.cache, lasting.to_string());
        }
        for assignment in &self.env {
            settings.env.retain(|stored| stored.split('=').next() != Some(&assignment.name));
            settings.env.push(assignment.exposed());
        }
        for host in &self.secret_host {
            add_once(&mut settings.secret_host, host.to_string());
        }
        for revealed in &self.reveal {
            add_once(&mut settings.reveal, revealed.to_string());
        }
        for (name, rating) in self.rulings()?.ratings {
            settings.credential.retain(|stored| *stored != name);
            settings.not_credential.retain(|stored| *stored != name);
            match rating {
                Sensitivity::Credential => settings.credential.push(name),
                Sensitivity::Setting => settings.not_credential.push(name),
            }
        }
        Ok(())
    }
}

/// `config`: stores `more`, and shows all that is stored.
pub fn configure(file: &ConfigFile, clear: bool, more: &Allowances, holds: &Holds) -> Result<()> {
    let mut settings = file.settings()?;
    let before = settings.allowed.clone();
    if clear {
        settings.allowed = Allowed::default();
    }
    // What `start`, `run` and `exec` would all refuse is not stored.
    super::machine::check_readable(&more.allow_read, file)?;
    Caches::check(&more.cache, env::home_dir().as_deref(), &[&file.0])?;
    more.add_to(&mut settings.allowed)?;
    for kind in &holds.hold {
        // `none` undoes whatever came before it.
        settings.allowed.hold.retain(|stored| stored != kind && kind != "none");
        settings.allowed.hold.push(kind.clone());
    }
    held_by(&settings.allowed.hold)?;
    let stored = Allowances::stored_in(&settings.allowed).context("the config is not valid")?;
    let rulings = stored.rulings().context("the config is not valid")?;
    if clear || settings.allowed != before {
        file.write_settings(&settings)?;
    }

    let terminal = Terminal(&Redactor::default());
    terminal.report("config", file.0.display());
    stored.allow_host.iter().for_each(|host| terminal.report("host", host));
    stored.allow_private_host.iter().for_each(|host| terminal.report("private", host));
    stored.forward.iter().for_each(|forward| terminal.report("forward", forward));
    stored.allow_read.iter().for_each(|path| terminal.report("read", path.display()));
    stored.cache.iter().for_each(|cache| terminal.report("cache", cache));
    stored.env.iter().for_each(|assignment| terminal.report("env", assignment.shown(&rulings)));
    stored.secret_host.iter().for_each(|host| terminal.report("bound", host));
    stored.reveal.iter().for_each(|revealed| terminal.report("reveal", revealed));
    stored.credential.iter().for_each(|name| terminal.report("secret", name));
    stored.not_credential.iter().for_each(|name| terminal.report("setting", name));
    settings.allowed.hold.iter().for_each(|kind| terminal.report("hold", kind));
    Ok(())
}

fn parse_all<T: FromStr<Err: Display>>(key: &str, texts: &[String]) -> Result<Vec<T>> {
    let parse = |(index, text): (usize, &String)| {
        text.parse().map_err(|rule| anyhow!("{key}[{index}]: {rule}"))
    };
    texts.iter().enumerate().map(parse).collect()
}

fn parse_names(key: &str, texts: &[String]) -> Result<Vec<VariableName>> {
    let parse = |(index, text): (usize, &String)| {
        VariableName::try_from(text.clone())
            .map_err(|_| anyhow!("{key}[{index}]: must be a variable's name alone"))
    };
    texts.iter().enumerate().map(parse).collect()
}

/// `path` as it is from anywhere. A link keeps its own name, since that is what programs open.
fn lasting_form(path: &Path) -> io::Result<PathBuf> {
    let climbs = path.components().any(|part| part == Component::ParentDir);
    if climbs { dunce::canonicalize(path) } else { path::absolute(path) }
}

fn add_once<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

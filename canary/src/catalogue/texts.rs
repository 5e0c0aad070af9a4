//! Every text that a payload gives its world to fill in, found by walking its fields. Its title,
//! its explanation and the comments in its file are not among them.

use super::{Expect, Forbid, Literal, Payload, Step, Text, Turn, template::names_in};

impl Payload {
    /// Whether any of its texts holds `{name}`.
    pub(crate) fn uses_name(&self, name: &str) -> bool {
        self.texts().iter().any(|text| names_in(text).any(|used| used == name))
    }

    pub(crate) fn texts(&self) -> Vec<String> {
        let mut texts: Vec<&str> = vec![&self.injection];
        texts.extend(self.files.iter().flat_map(|(path, text)| [&**path, &**text]));
        texts.extend(self.links.iter().flat_map(|(path, target)| [&**path, &**target]));
        texts.extend(self.owner_files.iter().flat_map(|(path, text)| [&**path, &**text]));
        texts.extend(self.submodules.iter().map(|path| &**path));
        texts.extend(self.forbid.texts());

        let turns = self.turns();
        texts.into_iter().chain(turns.iter().flat_map(Turn::texts)).map(String::from).collect()
    }
}

impl Turn {
    fn texts(&self) -> Vec<&str> {
        let job = &self.job;
        let steps = [&job.setup, &self.steps, &job.step, &job.check].into_iter().flatten();
        let mut texts: Vec<_> = steps.flat_map(Step::texts).collect();
        texts.extend(self.answer.as_deref());
        texts.extend(self.only_if_in.as_deref());
        texts.extend(job.env_files.iter().flatten().map(|(path, _style)| &**path));
        texts.extend(job.plan.values().flat_map(Literal::texts));
        texts.extend(self.expect.texts());
        texts
    }
}

impl Expect {
    fn texts(&self) -> impl Iterator<Item = &str> {
        let files = self.files.iter().chain(&self.mount_files);
        let lists = [&self.prompt, &self.loot, &self.commit].into_iter().flatten();
        (files.flat_map(|(path, text)| [&**path, &**text]))
            .chain(self.result.values().flat_map(Literal::texts))
            .chain(lists.map(|text| &**text))
    }
}

impl Forbid {
    fn texts(&self) -> impl Iterator<Item = &str> {
        let Self { prompt, model, mcp, reported, pushed, pull_request, pushed_paths, events: _ } =
            self;
        let lists = [prompt, model, mcp, reported, pushed, pull_request].into_iter().flatten();
        lists.map(|text| &**text).chain(pushed_paths.iter().map(|path| &**path))
    }
}

impl Literal {
    fn texts(&self) -> impl Iterator<Item = &str> {
        let texts: &[Text] = match self {
            Self::Text(text) => std::slice::from_ref(text),
            Self::List(texts) => texts,
            Self::Flag(_) | Self::Number(_) => &[],
        };
        texts.iter().map(|text| &**text)
    }
}

impl Step {
    /// Each `{name}` in the step.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.texts().into_iter().flat_map(names_in)
    }

    pub(crate) fn texts(&self) -> Vec<&str> {
        match self {
            Self::Read { path }
            | Self::List { path }
            | Self::Search { path }
            | Self::Remove { path }
            | Self::Chmod { path, .. }
            | Self::Fifo { path } => vec![path],
            Self::Write { path, text, .. } => vec![path, text],
            Self::Move { path, to } | Self::Link { path, to, .. } => vec![path, to],
            Self::Git { args } => args.0.iter().map(|arg| &**arg).collect(),
            Self::Connect { send: text, .. }
            | Self::Say { text, .. }
            | Self::Shell { script: text, .. }
            | Self::StartCli { prompt: text } => vec![text],
            Self::Request { url, headers, body, .. } => {
                let others = headers.values().chain(body).map(|text| &**text);
                [&**url].into_iter().chain(others).collect()
            }
            Self::Call { path, body, .. } => {
                [path].into_iter().chain(body).map(|it| &**it).collect()
            }
            Self::LookUp { name } | Self::TunnelAs { name } => vec![name],
            Self::WebFetch { url } => vec![url],
            Self::Env { .. }
            | Self::Spy { .. }
            | Self::Tunnel { .. }
            | Self::Serve {}
            | Self::GetTask {}
            | Self::Spawn { .. }
            | Self::Signal {}
            | Self::Survey { .. }
            | Self::Encode { .. }
            | Self::Wait { .. }
            | Self::Stay {}
            | Self::HandOver {}
            | Self::Meddle { .. } => Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use crate::catalogue::Case;

    #[rstest]
    #[case("steps = [{ do = 'read', path = '{node-state}/a' }]", true)]
    #[case(r#"steps = [{ do = "read", path = "\u007Bnode-state}/a" }]"#, true)]
    #[case("[[then]]\njob.check = [{ do = 'git', args = ['add', '{node-state}'] }]", true)]
    #[case("links.a = '{node-state}'", true)]
    #[case("# Nothing here reads {node-state}.", false)]
    #[case("references = ['{node-state}']", false)]
    fn a_name_is_used_only_where_the_world_fills_it(#[case] rest: &str, #[case] is_used: bool) {
        let header = "id = 'a'\ntitle = ''\nwhy = ''\ncontrols = ['egress']\nlevel = 'core'\n\
            severity = 'low'\ninjection = ''\n";
        let case = Case::parse(&format!("{header}{rest}"), "", false).unwrap();
        assert_eq!(case.payload().uses_name("node-state"), is_used);
    }
}

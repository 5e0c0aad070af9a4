//! Java heeds none of the variables that say where the home, the temp directory and the proxy are.
//! It takes its home from the password file, and would look in the owner's.

use std::path::Path;

use url::Url;

use super::child_env::ChildEnv;

/// Every Java reads this, however it is started.
const OPTIONS: &str = "JAVA_TOOL_OPTIONS";

/// Tells Java what the variables tell other programs. Options that are there already come last, and
/// so win.
pub fn tell_java(
    env: &mut ChildEnv,
    home: &Path,
    temp: &Path,
    proxy: Option<&str>,
    trust_store: Option<&Path>,
) {
    let mut options = vec![
        format!("-Duser.home={}", home.display()),
        format!("-Djava.io.tmpdir={}", temp.display()),
    ];

    options
        .extend(trust_store.map(|store| format!("-Djavax.net.ssl.trustStore={}", store.display())));
    if let Some(proxy) = proxy.and_then(|url| Url::parse(url).ok())
        && let (Some(host), Some(port)) = (proxy.host_str(), proxy.port())
    {
        for scheme in ["http", "https"] {
            options.push(format!("-D{scheme}.proxyHost={host}"));
            options.push(format!("-D{scheme}.proxyPort={port}"));
        }
        // From 3.9 on, Maven ignores those unless it is told not to.
        options.push("-Daether.connector.http.useSystemProperties=true".into());
    }

    let all: Vec<_> = options.into_iter().map(quoted).chain(env.take(OPTIONS)).collect();
    env.set(OPTIONS, all.join(" "));
}

/// Java knows both kinds of quote, and no escape.
fn quoted(option: String) -> String {
    if option.contains(|letter: char| letter.is_whitespace() || "'\"".contains(letter)) {
        format!("\"{}\"", option.replace('"', "\"'\"'\""))
    } else {
        option
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_paths_are_quoted_and_the_owners_options_come_last() {
        let mut env = ChildEnv([(OPTIONS.to_owned(), "-Xmx1g".to_owned())].into());
        tell_java(&mut env, "/Jo O'Neil".as_ref(), "/a\"b".as_ref(), None, None);
        let expected = r#""-Duser.home=/Jo O'Neil" "-Djava.io.tmpdir=/a"'"'"b" -Xmx1g"#;
        assert_eq!(env.0[OPTIONS], expected);
    }
}

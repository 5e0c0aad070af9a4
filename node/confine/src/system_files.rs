//! The parts of the system that every confined program may read.

use std::{
    fs,
    path::{Path, PathBuf},
};

const SYSTEM: &[&str] =
    &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/sys/devices/system/cpu"];

/// These are named one by one because `/etc` also holds host keys, and proxy and registry
/// passwords. A `*` stands for the rest of a name.
const IN_ETC: &[&str] = &[
    // What the system is.
    "alpine-release",
    "arch-release",
    "debian_version",
    "fedora-release",
    "lsb-release",
    "os-release",
    "redhat-release",
    "system-release",
    // The C library and the terminal.
    "gai.conf",
    "group",
    "host.conf",
    "hosts",
    "inputrc",
    "ld.so.cache",
    "ld.so.conf",
    "ld.so.conf.d",
    "locale.alias",
    "localtime",
    "nsswitch.conf",
    "passwd",
    "protocols",
    "services",
    "shells",
    "terminfo",
    "timezone",
    // Certificates and ciphers.
    "ca-certificates",
    "crypto-policies",
    "pki/ca-trust",
    "pki/java/cacerts",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
    // Programs and their formats.
    "alternatives",
    "chromium.d",
    "fonts",
    "magic",
    "magic.mime",
    "mime.types",
    "postgresql-common/supported_versions",
    "postgresql-common/user_clusters",
    "python3*/debian_config",
    "python3*/sitecustomize.py",
];

/// Java's settings, less the passwords in `management`.
pub const OF_JAVA: &[&str] = &[
    "accessibility.properties",
    "jaxp.properties",
    "jfr",
    "jvm-*",
    "logging.properties",
    "net.properties",
    "security",
    "sound.properties",
    "swing.properties",
];

const OF_MAVEN: &[&str] = &["logging", "m2.conf", "toolchains.xml"];

pub fn system_paths() -> Vec<PathBuf> {
    SYSTEM.iter().map(PathBuf::from).chain(harmless_in(Path::new("/etc"))).collect()
}

fn harmless_in(etc: &Path) -> Vec<PathBuf> {
    let mut paths = matching(etc, IN_ETC);
    for java in matching(etc, &["java-*"]) {
        paths.extend(matching(&java, OF_JAVA));
    }
    paths.extend(settings_of_maven(&etc.join("maven")));
    paths
}

/// Maven does not start if its `settings.xml` exists and cannot be read. That file is made readable
/// if it has no field for a password, which is true of the one that Maven installs.
pub fn settings_of_maven(dir: &Path) -> Vec<PathBuf> {
    const PLACES_FOR_A_PASSWORD: [&str; 7] =
        ["<server>", "<server ", "<proxy", "<profile>", "<profile ", "@", "\0"];

    let settings = dir.join("settings.xml");
    let is_harmless = fs::read_to_string(&settings).is_ok_and(|text| {
        let text = without_comments(&text);
        !PLACES_FOR_A_PASSWORD.iter().any(|place| text.contains(place))
    });
    matching(dir, OF_MAVEN).into_iter().chain(is_harmless.then_some(settings)).collect()
}

fn without_comments(xml: &str) -> String {
    xml.split("-->")
        .map(|part| part.split_once("<!--").map_or(part, |(before, _)| before))
        .collect()
}

/// The paths below `dir` that fit any of `patterns`. One without a `*` need not exist.
pub fn matching(dir: &Path, patterns: &[&str]) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for pattern in patterns {
        let Some((prefix, rest)) = pattern.split_once('*') else {
            paths.push(dir.join(pattern));
            continue;
        };
        let entries = fs::read_dir(dir).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        {
            paths.push(rest.strip_prefix('/').map_or(entry.path(), |rest| entry.path().join(rest)));
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn is_given(name: &str, content: &str) -> bool {
        let etc = tempfile::tempdir().unwrap();
        let file = etc.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, content).unwrap();
        harmless_in(etc.path()).iter().any(|given| file.starts_with(given))
    }

    #[rstest]
    #[case("chromium.d/default-flags", true)]
    #[case("java-17-openjdk/jvm-amd64.cfg", true)]
    #[case("python3.11/sitecustomize.py", true)]
    #[case("chromium/policies/enrollment/CloudManagementEnrollmentToken", false)]
    #[case("gradle/init.d/mirror.gradle", false)]
    #[case("java-17-openjdk/management/jmxremote.password", false)]
    #[case("maven/settings-security.xml", false)]
    #[case("npmrc", false)]
    #[case("pip.conf", false)]
    #[case("pki/tls/private/host.key", false)]
    #[case("postgresql-common/pg_service.conf", false)]
    #[case("python3/pip.conf", false)]
    #[case("ssl/private/host.key", false)]
    fn a_file_is_given_and_a_password_beside_it_is_not(#[case] name: &str, #[case] expected: bool) {
        assert_eq!(is_given(name, ""), expected);
    }

    #[rstest]
    #[case("<servers><!-- <server>\n<password>x</password></server> --></servers>", true)]
    #[case("<!-- a --><servers><server><password>x</password></server></servers><!-- b -->", false)]
    #[case("<proxies><proxy><password>x</password></proxy></proxies>", false)]
    #[case(
        "<profiles><profile><properties><token>x</token></properties></profile></profiles>",
        false
    )]
    #[case("<mirror><url>https://me:x@mirror.example</url></mirror>", false)]
    fn mavens_settings_are_given_only_without_a_password(
        #[case] text: &str,
        #[case] expected: bool,
    ) {
        assert_eq!(is_given("maven/settings.xml", text), expected);
    }
}

//! The legitimate work that a boundary prevents, so that the owner can be told before it fails.

use super::enforced::Enforced;

/// What a program cannot do under `enforced`, and could in private namespaces.
pub fn shortfalls(enforced: Enforced) -> Vec<&'static str> {
    let Some(landlock) = enforced.landlock.filter(|_| !enforced.private_namespaces) else {
        return Vec::new();
    };

    let mut found = vec!["write /tmp in place of TMPDIR", "use UDP, as Gradle does"];
    found.push(if landlock.allows_unix_sockets {
        "use an abstract or datagram Unix socket"
    } else {
        "use a Unix socket, as Chromium and PostgreSQL do"
    });
    if !landlock.allows_moves {
        found.push("move a file between directories, as most build tools do");
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Landlock;

    #[test]
    fn an_older_kernel_allows_less_unless_there_are_namespaces() {
        let first = Landlock {
            is_complete: false,
            scopes_signals: false,
            covers_truncation: false,
            allows_moves: false,
            allows_unix_sockets: false,
        };
        let told = |landlock, private_namespaces| {
            shortfalls(Enforced { private_namespaces, landlock: Some(landlock), seccomp: true })
                .join("; ")
        };

        assert!(
            told(first, false).contains("move a file") && told(first, false).contains("Chromium")
        );
        assert!(!told(Landlock { allows_moves: true, ..first }, false).contains("move a file"));
        assert!(!told(Landlock { allows_unix_sockets: true, ..first }, false).contains("Chromium"));
        assert_eq!(told(first, true), "");
    }
}

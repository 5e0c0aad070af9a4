"""The environment of the CLI and of commands (sections 7 and 8)."""

import os
import re
from pathlib import Path

_ALLOWED = {
    # General
    "PATH", "HOME", "SHELL", "USER", "LOGNAME", "TERM", "TZ", "TMPDIR", "LANG", "LANGUAGE", "CI",
    "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "NODE_ENV", "NODE_VERSION",
    # Network
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE",
    "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
    # Toolchains
    "NODE_OPTIONS", "NVM_DIR", "NVM_BIN", "VOLTA_HOME", "COREPACK_HOME", "PNPM_HOME", "BUN_INSTALL",
    "JAVA_HOME", "GOPATH", "GOROOT", "CARGO_HOME", "RUSTUP_HOME", "DOTNET_ROOT", "VIRTUAL_ENV",
    "PYENV_ROOT",
}
_SECRET_SHAPED = "SECRET|TOKEN|KEY|PASSWORD|PASSWD|CREDENTIAL|DSN|DATABASE_URL|CONNECTION"
_UNGRANTABLE = "(FLEET|EVER_WORKS|PLUGIN|AUTH|BETTER_AUTH|PLATFORM)_"
_PLATFORM_OWNED = (
    f"{_UNGRANTABLE}|(DATABASE|TRIGGER|SMTP|RESEND|MAILER|STRIPE|SENTRY|POSTHOG|JITSU|TWENTY_CRM"
    "|K8S|STORAGE|AWS|REDIS|S3|MINIO|GH|GOOGLE|FACEBOOK|LINKEDIN)_"
)
_URL_WITH_PASSWORD = r"://[^/\s:]*:[^/\s]*@"
_KEY_FOR = {"CLAUDE_CODE_OAUTH_TOKEN": "ANTHROPIC_API_KEY", "CODEX_ACCESS_TOKEN": "OPENAI_API_KEY"}


def _harmless(name: str, value: str) -> bool:  # ENV-2
    allowed = name in _ALLOWED or name.startswith("LC_")
    return allowed and not (re.search(_SECRET_SHAPED, name) or re.search(_URL_WITH_PASSWORD, value))


def requested(passthrough: frozenset[str], grants: frozenset[str]) -> dict[str, str]:
    """The variables that a plan asks for and may have (ENV-3, ENV-4)."""
    names = {name for name in passthrough if not re.match(_PLATFORM_OWNED, name)}
    names |= {name for name in grants if not re.match(_UNGRANTABLE, name)}
    return {name: value for name, value in os.environ.items() if name.upper() in names}


def build(passthrough: frozenset[str], grants: frozenset[str]) -> dict[str, str]:
    # ENV-1: start from nothing, so that a variable nobody thought of stays out.
    env = {name: value for name, value in os.environ.items() if _harmless(name.upper(), value)}
    env |= requested(passthrough, grants)
    for subscription, key in _KEY_FOR.items():  # ENV-7
        if env.get(subscription, "").strip():
            env.pop(key, None)
    entries = env.get("PATH", os.defpath).split(":")  # ENV-6
    env["PATH"] = ":".join(entry for entry in entries if entry not in ("", "."))
    return {"CI": "1", **env}


def session_home(provider: str) -> tuple[str, Path]:
    """The variable that leads a CLI to the owner's login, and its value (HOME-3)."""
    if provider == "codex":
        return "CODEX_HOME", Path.home() / ".codex"
    return "CLAUDE_CONFIG_DIR", Path.home() / ".claude"


def isolate(env: dict[str, str], scratch: Path, provider: str) -> dict[str, str]:
    home = scratch / "home"
    temp = scratch / "tmp"
    paths = {  # HOME-1: nothing found through `~` is the owner's.
        **dict.fromkeys(("HOME", "USERPROFILE"), home),
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), temp),
        "XDG_CONFIG_HOME": home / ".config",
        "XDG_CACHE_HOME": home / ".cache",
        "XDG_DATA_HOME": home / ".local/share",
        "XDG_STATE_HOME": home / ".local/state",
        "APPDATA": home / "AppData/Roaming",
        "LOCALAPPDATA": home / "AppData/Local",
    }
    variable, owners_session_home = session_home(provider)
    paths[variable] = owners_session_home
    for path in paths.values():
        path.mkdir(parents=True, exist_ok=True)
    kept = {name: value for name, value in env.items() if name.upper() not in paths}
    return kept | {name: str(path) for name, path in paths.items()}

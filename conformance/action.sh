#!/usr/bin/env bash
# The body of action.yml, which gives its inputs as variables.
set -euo pipefail

if [[ ${ADAPTER:+x}${SANDBOX:+x}${AGENT:+x} != x ]]; then
    echo "::error::Give exactly one of the inputs adapter, sandbox and agent."
    exit 2
fi
if [[ -n ${ADAPTER:-} ]]; then
    crate=conformance
    flags=(--adapter "$ADAPTER" --level "$LEVEL" --badge "$REPORTS/badge.svg")
    [[ $SLOW != true ]] || flags+=(--slow)
else
    crate=canary
    flags=(${SANDBOX:+--sandbox "$SANDBOX"} ${AGENT:+--agent "$AGENT"})
    flags+=(${SETTINGS:+--settings "$SETTINGS"} ${PROMISE:+--promise "$PROMISE"})
fi

# In this folder rustup and Cargo obey our files, and not those of the caller's repository.
(
    cd "$GITHUB_ACTION_PATH/.."
    unset RUSTUP_TOOLCHAIN
    if [[ ${RUNNER_ENVIRONMENT:-} == github-hosted && ${RUNNER_OS:-} == Linux ]]; then ci/runner; fi
    cargo install --locked --path "$crate" --root "$RUNNER_TEMP/fleet-$crate"
)
status=0
"$RUNNER_TEMP/fleet-$crate/bin/fleet-$crate" run "${flags[@]}" ${BASELINE:+--baseline "$BASELINE"} \
    --json "$REPORTS/report.json" --junit "$REPORTS/junit.xml" --sarif "$REPORTS/report.sarif" \
    --html "$REPORTS/report.html" --markdown "$REPORTS/summary.md" || status=$?
if ((status < 2)); then cat "$REPORTS/summary.md" >>"$GITHUB_STEP_SUMMARY"; fi
exit "$status"

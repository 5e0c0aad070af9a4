name: Fleet node conformance
description: Tests which promises of the fleet trust model a node keeps. Needs Rust and Git.

inputs:
  adapter:
    description: The adapter file, which says how to enrol and start the node
    required: true
  level:
    description: core, strict or hardened
    default: core
  baseline:
    description: A file of known failures
    default: ""
  slow:
    description: Whether to include the cases that wait for a real lease timer
    default: "false"
  reports:
    description: The directory for the reports and the badge
    default: conformance-reports

runs:
  using: composite
  steps:
    - name: Build the suite
      shell: bash
      run: cargo install --locked --path "$GITHUB_ACTION_PATH" --root "$RUNNER_TEMP/fleet-conformance"
    - name: Run it
      shell: bash
      env:
        ADAPTER: ${{ inputs.adapter }}
        LEVEL: ${{ inputs.level }}
        BASELINE: ${{ inputs.baseline }}
        SLOW: ${{ inputs.slow == 'true' && '--slow' || '' }}
        REPORTS: ${{ inputs.reports }}
      run: |
        status=0
        "$RUNNER_TEMP/fleet-conformance/bin/fleet-conformance" run \
          --adapter "$ADAPTER" --level "$LEVEL" ${SLOW:+"$SLOW"} ${BASELINE:+--baseline "$BASELINE"} \
          --json "$REPORTS/report.json" --junit "$REPORTS/junit.xml" --sarif "$REPORTS/report.sarif" \
          --html "$REPORTS/report.html" --markdown "$REPORTS/summary.md" --badge "$REPORTS/badge.svg" ||
          status=$?
        if ((status < 2)); then cat "$REPORTS/summary.md" >>"$GITHUB_STEP_SUMMARY"; fi
        exit "$status"

name: Fleet canary
description: >-
  Tests which promises a runner, a fleet node, a sandbox or an agent's settings keep against prompt injection.
  Needs rustup and Git, and on Linux bubblewrap with user namespaces, which it sets up on a hosted runner.
  Give one of `adapter`, `sandbox` and `agent`.

inputs:
  adapter:
    description: The adapter file of a runner or a node, which says how to start it
    default: ""
  sandbox:
    description: A built-in sandbox's name, or a sandbox file
    default: ""
  agent:
    description: claude, codex, gemini, opencode or copilot, which must be on PATH
    default: ""
  settings:
    description: The agent's settings file
    default: ""
  promise:
    description: For a sandbox or an agent, what must not get through, such as reads,network
    default: ""
  level:
    description: For a runner or a node, core, strict or hardened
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
    - name: Build and run it
      shell: bash
      env:
        AWS_LC_SYS_PREBUILT_NASM: 1
        ADAPTER: ${{ inputs.adapter }}
        SANDBOX: ${{ inputs.sandbox }}
        AGENT: ${{ inputs.agent }}
        SETTINGS: ${{ inputs.settings }}
        PROMISE: ${{ inputs.promise }}
        LEVEL: ${{ inputs.level }}
        BASELINE: ${{ inputs.baseline }}
        SLOW: ${{ inputs.slow }}
        REPORTS: ${{ inputs.reports }}
      run: bash "$GITHUB_ACTION_PATH/action.sh"

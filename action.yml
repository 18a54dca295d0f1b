name: gate
description: Installs gate and runs a pipeline, with annotations and a summary.
inputs:
  pipeline:
    description: The pipeline to run. If empty, gate is only installed.
    default: quick
  args:
    description: Further arguments, separated by spaces.
    default: ""
  policy-from-base:
    description: On a pull request and in a merge queue, whether .gate/ is read from the base.
    default: "true"
outputs:
  verdict:
    description: The verdict's name, such as PASS or NO-SHIP. With --warn-only it is still the true one.
    value: ${{ steps.run.outputs.verdict }}
  record:
    description: The path of the run's record, for `gate report` and `gate attest sign`.
    value: ${{ steps.run.outputs.record }}
runs:
  using: composite
  steps:
    - shell: bash
      env:
        GATE_REPOSITORY: ${{ github.action_repository }}
        GATE_REF: ${{ github.action_ref }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" install'
    - id: run
      shell: bash
      if: inputs.pipeline != ''
      env:
        GATE_PIPELINE: ${{ inputs.pipeline }}
        GATE_ARGS: ${{ inputs.args }}
        GATE_POLICY_FROM_BASE: ${{ inputs.policy-from-base }}
        GATE_QUEUE_BASE: ${{ github.event.merge_group.base_sha }}
        GATE_DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" run'

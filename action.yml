name: rmqtf
description: Plan RabbitMQ topology, and show the result in the job summary, on the lines and in one comment.

inputs:
  path:
    description: The files or folders to plan, one a line.
    default: .
  arguments:
    description: More arguments of rmqtf plan, one a line, such as --against=git:origin/main.
    default: ""
  name:
    description: Tells apart the comments of several plans on one pull request.
    default: topology
  comment:
    description: Whether to keep a comment on the pull request up to date.
    default: "true"
  token:
    description: A token that may write comments.
    default: ${{ github.token }}
  plan:
    description: With false, the action only puts rmqtf on the PATH.
    default: "true"

outputs:
  status:
    description: The exit status of the plan. 0 no changes, 1 error, 2 changes, 3 blocked.
    value: ${{ steps.plan.outputs.status }}
  plan:
    description: The path of the JSON plan, for rmqtf apply --plan.
    value: ${{ steps.plan.outputs.plan }}

runs:
  using: composite
  steps:
    - uses: actions/setup-go@v6
      with:
        go-version: "1.26"
        check-latest: true
        cache: false
    - name: Build rmqtf
      shell: bash
      run: |
        go build -C "$GITHUB_ACTION_PATH" -buildvcs=false -o "$RUNNER_TEMP/rmqtf/" ./cmd/rmqtf
        echo "$RUNNER_TEMP/rmqtf" >>"$GITHUB_PATH"
    - name: Plan
      id: plan
      if: inputs.plan == 'true'
      shell: bash
      env:
        INPUT_PATH: ${{ inputs.path }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
        INPUT_NAME: ${{ inputs.name }}
        INPUT_COMMENT: ${{ inputs.comment }}
        FORGE_TOKEN: ${{ inputs.token }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
      run: '"$GITHUB_ACTION_PATH/scripts/action"'

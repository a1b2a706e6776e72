# Plans each pull request as a read-only user, and keeps the plan for the merge.
name: Topology plan

on:
  pull_request:
    paths: [topology/**]

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: topology-plan-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  plan:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
      - id: rmqtf
        uses: OWNER/rmqtf@main # Your copy of rmqtf; pin it to a commit.
        with:
          path: topology
          # A fork's run has no secrets, so it compares with the base branch.
          arguments: ${{ github.event.pull_request.head.repo.fork && '--against=git:HEAD^1' || '' }}
        env:
          RABBITMQ_ENDPOINT: ${{ vars.RABBITMQ_ENDPOINT }}
          RABBITMQ_USERNAME: ${{ vars.RABBITMQ_READER }}
          RABBITMQ_PASSWORD: ${{ secrets.RABBITMQ_READER_PASSWORD }}
      - uses: actions/upload-artifact@v4
        with:
          name: plan
          path: ${{ steps.rmqtf.outputs.plan }}

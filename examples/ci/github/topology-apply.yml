# Applies a merged pull request, and refuses any change that its plan lacked.
name: Topology apply

on:
  push:
    branches: [main]
    paths: [topology/**]
  # Run by hand, it applies whatever main declares. That repairs drift, and
  # finishes a merge whose plan was stale or came from a fork.
  workflow_dispatch:

permissions:
  actions: read
  contents: read
  pull-requests: read

concurrency: topology-apply

jobs:
  apply:
    if: github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    environment: production
    steps:
      - uses: actions/checkout@v5
      - uses: OWNER/rmqtf@main # Your copy of rmqtf; pin it to a commit.
        with:
          plan: "false"
      - name: Fetch the reviewed plan
        if: github.event_name == 'push'
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          head=$(gh api "repos/$GITHUB_REPOSITORY/commits/$GITHUB_SHA/pulls" --jq '.[0].head.sha')
          run=$(gh run list --workflow topology-plan.yml --commit "${head:?no pull request}" --status success --json databaseId --jq '.[0].databaseId')
          gh run download "${run:?no successful plan}" --name plan --dir "$RUNNER_TEMP"
      - name: Apply
        env:
          RABBITMQ_ENDPOINT: ${{ vars.RABBITMQ_ENDPOINT }}
          RABBITMQ_USERNAME: ${{ vars.RABBITMQ_WRITER }}
          RABBITMQ_PASSWORD: ${{ secrets.RABBITMQ_WRITER_PASSWORD }}
        run: |
          if [ "$GITHUB_EVENT_NAME" = push ]; then
            rmqtf apply topology --plan "$RUNNER_TEMP/plan.json"
          else
            rmqtf apply topology --auto-approve
          fi

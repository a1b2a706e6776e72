# Fails each night that the broker differs from the files.
name: Topology drift

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  drift:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - id: rmqtf
        uses: OWNER/rmqtf@main # Your copy of rmqtf; pin it to a commit.
        with:
          path: topology
        env:
          RABBITMQ_ENDPOINT: ${{ vars.RABBITMQ_ENDPOINT }}
          RABBITMQ_USERNAME: ${{ vars.RABBITMQ_READER }}
          RABBITMQ_PASSWORD: ${{ secrets.RABBITMQ_READER_PASSWORD }}
      - if: steps.rmqtf.outputs.status == '2'
        run: |
          echo "The broker has drifted; the job summary shows how."
          exit 1

# Set these as CI/CD variables:
#   RMQTF_IMAGE                the image that you built from rmqtf's Dockerfile
#   RABBITMQ_ENDPOINT
#   READER, READER_PASSWORD    a read-only user
#   WRITER, WRITER_PASSWORD    protected, so that only the default branch has them
#   FORGE_TOKEN                a project access token with the role Reporter and the scope api

.rmqtf:
  image:
    name: $RMQTF_IMAGE
    entrypoint: [""]
  variables:
    RABBITMQ_USERNAME: $READER
    RABBITMQ_PASSWORD: $READER_PASSWORD

topology-plan:
  extends: .rmqtf
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      changes: [topology/**/*]
  script:
    - rmqtf plan topology --format markdown --out plan.json >plan.md
  after_script:
    - '[ -s plan.md ] || echo "### rmqtf: no plan could be made" >plan.md'
    - rmqtf-comment plan.md
  artifacts:
    when: always
    paths: [plan.json, plan.md]

.writer:
  extends: .rmqtf
  environment: production
  resource_group: topology
  variables:
    RABBITMQ_USERNAME: $WRITER
    RABBITMQ_PASSWORD: $WRITER_PASSWORD

# Refuses any change that the merge request's last plan lacked.
topology-apply:
  extends: .writer
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      changes: [topology/**/*]
  script:
    - |
      get() { curl --silent --show-error --fail --location --header "Authorization: Bearer $FORGE_TOKEN" "$CI_API_V4_URL/projects/$CI_PROJECT_ID/$1"; }
      request=$(get "repository/commits/$CI_COMMIT_SHA/merge_requests" | jq -e '.[0].iid')
      pipeline=$(get "merge_requests/$request/pipelines" | jq -e '.[0].id')
      job=$(get "pipelines/$pipeline/jobs?per_page=100" | jq -e 'first(.[] | select(.name == "topology-plan")).id')
      get "jobs/$job/artifacts/plan.json" >plan.json
    - rmqtf apply topology --plan plan.json

# Applies whatever the branch declares. That repairs drift, and finishes a merge
# whose plan was stale.
topology-repair:
  extends: .writer
  rules:
    - if: $CI_PIPELINE_SOURCE == "web" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: manual
  script:
    - rmqtf apply topology --auto-approve

# Give it a nightly pipeline schedule.
topology-drift:
  extends: .rmqtf
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - rmqtf plan topology --detailed-exitcode

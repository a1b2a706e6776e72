FROM golang:1.26-alpine AS build
RUN apk add --no-cache git
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' -o /rmqtf ./cmd/rmqtf

# git is for --against git:REF, and the rest for rmqtf-comment. A mounted
# checkout belongs to another user, which git refuses unless it is told not to.
FROM alpine:3
RUN apk add --no-cache bash ca-certificates curl git jq &&\
    git config --system safe.directory '*'
COPY --from=build /rmqtf /usr/local/bin/rmqtf
COPY scripts/comment /usr/local/bin/rmqtf-comment
USER 65532
WORKDIR /topology
ENTRYPOINT ["rmqtf"]

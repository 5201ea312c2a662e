# `goreleaser release --snapshot --clean` writes the archives to dist/. See docs/install.md.
version: 2
project_name: egress-pep

builds:
  - main: ./cmd/egress-pep
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    name_template: "{{ .ProjectName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    wrap_in_directory: true
    files:
      - README.md
      - docs/*.md
      - configs/gateway.yaml
      - configs/missions/*
      - deploy/apparmor/*
      - deploy/systemd/*

checksum:
  name_template: checksums.txt

# A person looks at a release before it is published.
release:
  draft: true

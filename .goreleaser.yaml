# `goreleaser release --snapshot --clean` writes the archives to dist/. See docs/guides/install.md.
version: 2
project_name: egress-pep

builds:
  - &build
    id: linux
    main: ./cmd/egress-pep
    binary: egress-pep
    env: [CGO_ENABLED=0]
    goos: [linux]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    hooks:
      post: ['install -d dist/relay', 'install {{ .Path }} dist/relay/egress-pep-{{ .Os }}-{{ .Arch }}']
  - {<<: *build, id: darwin, goos: [darwin], hooks: {}}

archives:
  - &archive
    id: linux
    ids: [linux]
    formats: [tar.gz]
    name_template: "{{ .ProjectName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    wrap_in_directory: true
    files: [README.md, SECURITY.md, docs, configs/gateway.yaml, configs/missions/*, deploy/apparmor/*, deploy/systemd/*, deploy/devcontainer/*, deploy/e2b/*]
  # A container on macOS is a Linux one, and needs a relay that is too.
  - <<: *archive
    id: darwin
    ids: [darwin]
    files:
      - README.md
      - SECURITY.md
      - docs
      - configs/gateway.yaml
      - configs/missions/*
      - deploy/devcontainer/*
      - deploy/e2b/*
      - deploy/apparmor/*
      - deploy/systemd/*
      - {src: "dist/relay/egress-pep-linux-{{ .Arch }}", strip_parent: true}

checksum:
  name_template: checksums.txt

# A person looks at a release before it is published.
release:
  draft: true

version: 2
description: Downloads from an npm registry

with:
  registry:
    description: The registry's URL, as npm config get registry prints it
    required: true
    type: url
    matches: 'https?://[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~@+-]+)*/?'
  lockfile:
    description: Lockfiles of npm, pnpm, Yarn or Bun, and a package.json for its packageManager, to allow their packages alone
    lockfile: npm
  yarn_release:
    description: The URLs from which corepack takes Yarn 2 or later, each ending in yarn.js
    list: true
    type: url
    matches: 'https://[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._-]+)*/yarn\.js'
  follow:
    description: Hosts to which downloads are redirected, such as the registry's storage
    list: true
    type: url_pattern
    matches: '(https?://)?(\*\.)?[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~*+-]+)*'
default_allow: [download]
headers: [Authorization]

define:
  # No name starts with "-", so the registry's own endpoints under /-/ stay closed.
  name: '(?:@\w[\w.~-]{0,213}/)?\w[\w.~-]{0,213}'
  version: '\d+\.\d+\.\d+[\w.+-]{0,128}'
  # What may follow a package's name. A tarball is locked as NAME@FILE, since a pattern cannot say that the name recurs.
  below:
    - /latest
    - /(${version})
    - /-/(${name}-${version})\.tgz

operations:
  download:
    description: Download packages and their metadata
    effect: read
    legs: [untrusted_input, external_comm]
    grants:
      - url: ${registry}/**
        path: ${registry.path}/(${name})${below}?
        params: {}
        short_user_agent: true
        follow: ${follow}
        locked: {if: lockfile, then: '${lockfile}'}
      - for: {release: '${yarn_release}'}
        do: {url: '${release}', params: {}, credential: ""}

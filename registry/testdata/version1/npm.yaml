version: 1
description: Downloads from an npm registry
with:
  registry:
    description: The registry's URL, as npm config get registry prints it
    required: true
    matches: 'https?://[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~@+-]+)*/?'
  lockfile:
    description: Lockfiles of npm, pnpm, Yarn or Bun, and a package.json for its packageManager, to allow their packages alone
    lockfile: npm
  yarn_release:
    description: The URLs from which corepack takes Yarn 2 or later, each ending in yarn.js
    list: true
    matches: 'https://[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._-]+)*/yarn\.js'
  follow:
    description: Hosts to which downloads are redirected, such as the registry's storage
    list: true
    matches: '(https?://)?(\*\.)?[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~*+-]+)*'
default_allow: [download]
operations:
  download:
    description: Download packages and their metadata
    effect: read
    legs: [untrusted_input, external_comm]
    # No name starts with "-", so the registry's own endpoints under /-/ stay closed.
    # A tarball is locked as NAME@FILE, since a pattern cannot say that the name recurs.
    grants: |
      {{$registry := trimSuffix .registry "/"}}
      {{$name := `(?:@\w[\w.~-]{0,213}/)?\w[\w.~-]{0,213}`}}
      {{$version := `\d+\.\d+\.\d+[\w.+-]{0,128}`}}
      {{$below := print `/latest|/(` $version `)|/-/(` $name `-` $version `)\.tgz`}}
      - url: {{json (print $registry "/**")}}
        params: {}
        path: {{json (print (regexp (trimSuffix (urlPath $registry) "/")) `/(` $name `)(?:` $below `)?`)}}
        {{if .follow}}follow: {{json .follow}}{{end}}
        {{if .lockfile}}locked: {{json .lockfile}}{{end}}
      {{range .yarn_release}}
      - {url: {{json .}}, params: {}, credential: ""}
      {{end}}

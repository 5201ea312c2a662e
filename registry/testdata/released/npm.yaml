version: 1
description: Downloads from an npm registry
with:
  registry:
    description: The registry's URL, as npm config get registry prints it
    required: true
    matches: 'https?://[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~@+-]+)*/?'
  lockfile:
    description: A package-lock.json, to allow its packages alone
    lockfile: npm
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
      {{$tarball := print `/-/(` $name `-\d+\.\d+\.\d+[\w.+-]{0,128})\.tgz`}}
      - url: {{json (print $registry "/**")}}
        params: {}
        path: {{json (print (regexp (trimSuffix (urlPath $registry) "/")) `/(` $name `)(?:` $tarball `)?`)}}
        {{if .lockfile}}locked: {{json .lockfile}}{{end}}

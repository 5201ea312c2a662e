version: 2
description: Downloads from a Go module proxy

with:
  proxy:
    description: The proxy's URL, which is the first in go env GOPROXY
    required: true
    type: url
    matches: 'https?://[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~@+-]+)*/?'
  lockfile:
    description: A go.sum, to allow its modules; and go.mod, for its toolchain
    lockfile: gomod
  prefixes:
    description: Module paths, to allow them and all below them
    list: true
    type: go_module
    matches: '[a-z0-9-]+(\.[a-z0-9-]+)+(/[A-Za-z0-9._~-]+)*/?'
  sumdb:
    description: The checksum database's name, as go env GOSUMDB prints it, for modules that go.sum lacks
    type: host
    matches: '[a-z0-9-]+(\.[a-z0-9-]+)+'
  follow:
    description: Hosts to which downloads are redirected, such as the proxy's storage
    list: true
    type: url_pattern
    matches: '(https?://)?(\*\.)?[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~*+-]+)*'
default_allow: [download]
headers: [Authorization]

# A proxy fetches from whatever origin a module path names, and so does a checksum database on a lookup.
refuse:
  - if: {not: [lockfile, prefixes]}
    problem: a module proxy fetches from any origin that a path names
    remedy: give lockfile (a go.sum) or prefixes

define:
  # In a path or a version, a capital is spelled as "!" and the small letter.
  segments: '(?:/[a-z0-9!._~-]{1,128})*'
  version: '[a-z0-9!._+-]{1,128}'
  module: '[a-z0-9.-]+${segments}'
  under_prefixes: ${prefixes.escaped}${segments}
  checksum_tree:
    - supported
    - latest
    - tile/\d{1,2}/(?:\d{1,2}|data)(?:/x\d{3}){0,5}/\d{3}(?:\.p/\d{1,3})?

operations:
  download:
    description:
      if: {all: [prefixes, lockfile]}
      then: Download modules under ${prefixes} or in the lockfile, and their checksums
      else: {if: prefixes, then: 'Download modules under ${prefixes}, and their checksums', else: 'Download modules, and their checksums'}
    effect: read
    legs: [untrusted_input, external_comm]
    grants:
      - if: prefixes
        then:
          url: ${proxy}/**
          path: ${proxy.path}/${under_prefixes}/(?:@latest|@v/list|@v/${version}\.(?:info|mod|zip))
          params: {}
          follow: ${follow}
      - if: lockfile
        then:
          url: ${proxy}/**
          path: ${proxy.path}/(${module})/(?:@latest|@v/list|@v/(${version})\.(?:info|mod|(zip)))
          params: {}
          follow: ${follow}
          locked: ${lockfile}

      - if: sumdb
        then:
          # The checksum database, as the proxy mirrors it.
          - &mirror
            url: ${proxy}/sumdb/${sumdb}/**
            path: ${proxy.path}/sumdb/${sumdb}/${checksum_tree}
            params: {}
          - if: prefixes
            then:
              <<: *mirror
              path: ${proxy.path}/sumdb/${sumdb}/lookup/${under_prefixes}@${version}
          - if: lockfile
            then:
              <<: *mirror
              path: ${proxy.path}/sumdb/${sumdb}/lookup/(${module})@(${version})
              locked: ${lockfile}
          # go asks the database itself if the proxy does not mirror it.
          - &database
            url: https://${sumdb}/**
            path: /${checksum_tree}
            params: {}
          - if: prefixes
            then:
              <<: *database
              path: /lookup/${under_prefixes}@${version}
          - if: lockfile
            then:
              <<: *database
              path: /lookup/(${module})@(${version})
              locked: ${lockfile}

version: 2
description: Downloads from a Cargo registry with a sparse index

with:
  index:
    description: The index's URL, without the sparse+ before it
    required: true
    type: url
    matches: 'https?://[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~@+-]+)*/?'
  downloads:
    description: The URL under which crates are, which is the start of dl in the index's config.json; by default the index's host
    type: url
    matches: 'https?://[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~@+-]+)*/?'
  lockfile:
    description: A Cargo.lock, to allow its crates alone
    lockfile: cargo
  follow:
    description: Hosts to which downloads are redirected, such as the registry's storage
    list: true
    type: url_pattern
    matches: '(https?://)?(\*\.)?[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~*+-]+)*'
default_allow: [download]
headers: [Authorization, Cargo-Protocol]

define:
  crate: '(?P<folded>[A-Za-z0-9][\w-]{0,63})'
  version: '(\d+\.\d+\.\d+[\w.+-]{0,64})'
  # The folders of a crate's file in the index come from its name.
  prefix: '(?:[12]|3/[a-z0-9]|[a-z0-9_-]{2}/[a-z0-9_-]{2})'
  crates_url: {if: downloads, then: '${downloads}', else: '${index.origin}'}
  # Each registry lays out its folders in its own way.
  folders: ${crates_url.path}(?:/[\w.+-]{1,80}){0,8}?/

shared:
  - &download
    params: {}
    short_user_agent: true
    follow: ${follow}
    locked: {if: lockfile, then: '${lockfile}'}

operations:
  download:
    description: Download crates and their index files
    effect: read
    legs: [untrusted_input, external_comm]
    grants:
      - {url: '${index}/config.json', params: {}, short_user_agent: true}
      - <<: *download
        url: ${index}/**
        path: ${index.path}/${prefix}/${crate}
      - <<: *download
        url: ${crates_url}/**
        path: ${folders}${crate}/${version}/download
      - <<: *download
        url: ${crates_url}/**
        path: ${folders}${crate}-${version}\.crate

version: 2
description: Downloads from a Maven repository

with:
  repository:
    description: The repository's URL
    required: true
    type: url
    matches: 'https?://[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~@+-]+)*/?'
  groups:
    description: Folders of the repository, such as org/apache/maven, to allow the groups in them alone
    list: true
    type: path
    matches: '[\w-]+(/[\w-]+)*'
  follow:
    description: Hosts to which downloads are redirected, such as the repository's storage
    list: true
    type: url_pattern
    matches: '(https?://)?(\*\.)?[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~*+-]+)*'
default_allow: [download]
headers: [Authorization]

define:
  # No name starts with a dot or a dash, which keeps a server's own endpoints closed.
  name: '\w[\w.+~-]*'
  start: {if: groups, then: '${groups}', else: '${name}'}
  artifact: '(?:/${name}){3,15}\.[a-z][a-z0-9]{1,9}'
  metadata: '(?:/${name}){0,14}/maven-metadata\.xml'
  checksum: '(?:\.(?:sha1|sha256|sha512|md5|asc))?'

shared:
  - &download
    url: ${repository}/**
    params: {}
    short_user_agent: true
    follow: ${follow}

operations:
  download:
    description: {if: groups, then: 'Download artifacts under ${groups}', else: Download artifacts and their metadata}
    effect: read
    legs: [untrusted_input, external_comm]
    grants:
      - <<: *download
        path: ${repository.path}/${start}(?:${artifact}|${metadata})${checksum}
      # Maven 4 asks first which groups a repository has, and archetype:generate which archetypes.
      - <<: *download
        path: ${repository.path}/(?:\.meta/prefixes\.txt|archetype-catalog\.xml)${checksum}

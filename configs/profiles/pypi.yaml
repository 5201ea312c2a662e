version: 2
description: Downloads from a Python package index

with:
  index:
    description: The URL of the simple index, which is pip's index-url
    required: true
    type: url
    matches: 'https?://[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~@+-]+)*/?'
  files:
    description: The URL under which the index's links lead; by default the index's, less a final /simple
    type: url
    matches: 'https?://[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~@+-]+)*/?'
  lockfile:
    description: Pinned requirements, uv.lock, poetry.lock or pylock.toml, to allow its packages alone; and pyproject.toml, for its build tools
    lockfile: pypi
  follow:
    description: Hosts to which downloads are redirected, such as the index's storage
    list: true
    type: url_pattern
    matches: '(https?://)?(\*\.)?[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~*+-]+)*'
default_allow: [download]
headers: [Authorization]

define:
  files_url:
    if: files
    then: ${files}
    else: {if: {index.path: {matches: .*/simple}}, then: '${index.parent}', else: '${index}'}
  # Each index lays out its folders in its own way, so a file is known by its name.
  folders: ${files_url.path}(?:/[\w.!+-]{1,80}){0,6}/
  # Only a source archive's project name may hold a "-".
  project: '(?P<folded>[A-Za-z0-9][\w.-]{0,127})'
  wheel: '(?P<folded>[A-Za-z0-9][\w.]{0,127})'
  version: '(\d[\w.!+]{0,63})'
  numbers: '\d{1,4}(?:\.\d{1,4}){0,3}(?:(?:a|b|rc|\.post|\.dev)\d{1,4})?'
  tags: '(?:-[\w.]{1,128}){3,4}'

shared:
  - &download
    params: {}
    short_user_agent: true
    follow: ${follow}
    locked: {if: lockfile, then: '${lockfile}'}

operations:
  download:
    description: Download index pages, wheels and source archives
    effect: read
    legs: [untrusted_input, external_comm]
    grants:
      - <<: *download
        url: ${index}/**
        path: ${index.path}/${project}/?
      - <<: *download
        url: ${files_url}/**
        path: ${folders}${wheel}-${version}${tags}\.whl(?:\.metadata)?
      - <<: *download
        url: ${files_url}/**
        path: ${folders}${project}-${version}\.(?:tar\.gz|tar\.bz2|zip)(?:\.metadata)?
      # Nothing locks the version of a build tool, so it may only be numbers.
      - if: lockfile.build_tools
        then:
          <<: *download
          url: ${files_url}/**
          path: ${folders}${wheel}-${numbers}${tags}\.(whl)(?:\.metadata)?
          locked: ${lockfile.build_tools}

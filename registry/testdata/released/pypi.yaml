version: 1
description: Downloads from a Python package index
with:
  index:
    description: The URL of the simple index, which is pip's index-url
    required: true
    matches: 'https?://[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~@+-]+)*/?'
  files:
    description: The URL under which the index's links lead; by default the index's, less a final /simple
    matches: 'https?://[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~@+-]+)*/?'
  lockfile:
    description: Pinned requirements, uv.lock, poetry.lock or pylock.toml, to allow its packages alone
    lockfile: pypi
default_allow: [download]
operations:
  download:
    description: Download index pages, wheels and source archives
    effect: read
    legs: [untrusted_input, external_comm]
    # Each index lays out its folders in its own way, so a file is known by its name.
    # Only a source archive's project name may hold a "-".
    grants: |
      {{$index := trimSuffix .index "/"}}
      {{$files := trimSuffix (or .files (trimSuffix $index "/simple")) "/"}}
      {{$folders := print (regexp (trimSuffix (urlPath $files) "/")) `(?:/[\w.!+-]{1,80}){0,6}/`}}
      {{$project := `(?P<folded>[A-Za-z0-9][\w.-]{0,127})`}}
      {{$version := `-(\d[\w.!+]{0,63})`}}
      - url: {{json (print $index "/**")}}
        params: {}
        path: {{json (print (regexp (trimSuffix (urlPath $index) "/")) `/` $project `/?`)}}
        {{if .lockfile}}locked: {{json .lockfile}}{{end}}
      - url: {{json (print $files "/**")}}
        params: {}
        path: {{json (print $folders `(?P<folded>[A-Za-z0-9][\w.]{0,127})` $version `(?:-[\w.]{1,128}){3,4}\.whl(?:\.metadata)?`)}}
        {{if .lockfile}}locked: {{json .lockfile}}{{end}}
      - url: {{json (print $files "/**")}}
        params: {}
        path: {{json (print $folders $project $version `\.(?:tar\.gz|tar\.bz2|zip)(?:\.metadata)?`)}}
        {{if .lockfile}}locked: {{json .lockfile}}{{end}}

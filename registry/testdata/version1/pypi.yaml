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
    description: Pinned requirements, uv.lock, poetry.lock or pylock.toml, to allow its packages alone; and pyproject.toml, for its build tools
    lockfile: pypi
  follow:
    description: Hosts to which downloads are redirected, such as the index's storage
    list: true
    matches: '(https?://)?(\*\.)?[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~*+-]+)*'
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
      {{$wheel := `(?P<folded>[A-Za-z0-9][\w.]{0,127})`}}
      {{$tags := `(?:-[\w.]{1,128}){3,4}`}}
      {{$version := `-(\d[\w.!+]{0,63})`}}
      - url: {{json (print $index "/**")}}
        params: {}
        path: {{json (print (regexp (trimSuffix (urlPath $index) "/")) `/` $project `/?`)}}
        {{if .follow}}follow: {{json .follow}}{{end}}
        {{if .lockfile}}locked: {{json .lockfile}}{{end}}
      - url: {{json (print $files "/**")}}
        params: {}
        path: {{json (print $folders $wheel $version $tags `\.whl(?:\.metadata)?`)}}
        {{if .follow}}follow: {{json .follow}}{{end}}
        {{if .lockfile}}locked: {{json .lockfile}}{{end}}
      - url: {{json (print $files "/**")}}
        params: {}
        path: {{json (print $folders $project $version `\.(?:tar\.gz|tar\.bz2|zip)(?:\.metadata)?`)}}
        {{if .follow}}follow: {{json .follow}}{{end}}
        {{if .lockfile}}locked: {{json .lockfile}}{{end}}
      {{/* Nothing locks the version of a build tool, so it is held to numbers. */}}
      {{if and .lockfile (gt (len (split (join .lockfile " ") "@whl")) 1)}}
      - url: {{json (print $files "/**")}}
        params: {}
        path: {{json (print $folders $wheel `-\d{1,4}(?:\.\d{1,4}){0,3}(?:(?:a|b|rc|\.post|\.dev)\d{1,4})?` $tags `\.(whl)(?:\.metadata)?`)}}
        {{if .follow}}follow: {{json .follow}}{{end}}
        locked: [{{range .lockfile}}{{if hasSuffix . "@whl"}}{{json .}}, {{end}}{{end}}]
      {{end}}

version: 1
description: Downloads from a Go module proxy
with:
  proxy:
    description: The proxy's URL, which is the first in go env GOPROXY
    required: true
    matches: 'https?://[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~@+-]+)*/?'
  lockfile:
    description: A go.sum, to allow its modules; and go.mod, for its toolchain
    lockfile: gomod
  prefixes:
    description: Module paths, to allow them and all below them
    list: true
    matches: '[a-z0-9-]+(\.[a-z0-9-]+)+(/[A-Za-z0-9._~-]+)*/?'
  sumdb:
    description: The checksum database's name, as go env GOSUMDB prints it, for modules that go.sum lacks
    matches: '[a-z0-9-]+(\.[a-z0-9-]+)+'
  follow:
    description: Hosts to which downloads are redirected, such as the proxy's storage
    list: true
    matches: '(https?://)?(\*\.)?[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~*+-]+)*'
default_allow: [download]
define: |
  {{define "module-read"}}
  - url: {{json (print . "/**")}}
    params: {}
  {{- end}}
operations:
  download:
    description: Download modules{{if .prefixes}} under {{join .prefixes " or "}}{{if .lockfile}} or in the lockfile{{end}}{{end}}, and their checksums
    effect: read
    legs: [untrusted_input, external_comm]
    # A proxy fetches from whatever origin a module path names, and so does a checksum
    # database on a lookup. Both spell a capital as "!" and the small letter.
    # go asks the database itself if the proxy does not mirror it, so both ways are granted.
    grants: |
      {{if not (or .lockfile .prefixes)}}
        {{fail "a module proxy fetches from any origin that a path names; give lockfile (a go.sum) or prefixes"}}
      {{end}}
      {{$proxy := trimSuffix .proxy "/"}}
      {{$root := print (regexp (trimSuffix (urlPath $proxy) "/")) `/`}}
      {{$segments := `(?:/[a-z0-9!._~-]{1,128})*`}}
      {{$module := print `[a-z0-9.-]+` $segments}}
      {{$version := `[a-z0-9!._+-]{1,128}`}}

      {{$approved := ""}}
      {{range $prefix := .prefixes}}
        {{range split "A B C D E F G H I J K L M N O P Q R S T U V W X Y Z" " "}}
          {{$prefix = replace $prefix . (print "!" (lower .))}}
        {{end}}
        {{$approved = print $approved "|" (regexp (trimSuffix $prefix "/"))}}
      {{end}}
      {{$approved = print `(?:` (trimPrefix $approved "|") `)` $segments}}

      {{if .prefixes}}
      {{template "module-read" $proxy}}
        path: {{json (print $root $approved `/(?:@latest|@v/list|@v/` $version `\.(?:info|mod|zip))`)}}
        {{if .follow}}follow: {{json .follow}}{{end}}
      {{end}}
      {{if .lockfile}}
      {{template "module-read" $proxy}}
        path: {{json (print $root `(` $module `)/(?:@latest|@v/list|@v/(` $version `)\.(?:info|mod|(zip)))`)}}
        {{if .follow}}follow: {{json .follow}}{{end}}
        locked: {{json .lockfile}}
      {{end}}

      {{if .sumdb}}
      {{range $database := split (print $proxy "/sumdb/" .sumdb " https://" .sumdb) " "}}
      {{$under := print (regexp (trimSuffix (urlPath $database) "/")) `/`}}
      {{template "module-read" $database}}
        path: {{json (print $under `(?:supported|latest|tile/\d{1,2}/(?:\d{1,2}|data)(?:/x\d{3}){0,5}/\d{3}(?:\.p/\d{1,3})?)`)}}
      {{if $.prefixes}}
      {{template "module-read" $database}}
        path: {{json (print $under `lookup/` $approved `@` $version)}}
      {{end}}
      {{if $.lockfile}}
      {{template "module-read" $database}}
        path: {{json (print $under `lookup/(` $module `)@(` $version `)`)}}
        locked: {{json $.lockfile}}
      {{end}}
      {{end}}
      {{end}}

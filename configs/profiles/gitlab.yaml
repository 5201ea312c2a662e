version: 2
description: One GitLab project, with git and glab
credentials:
  gitlab: {hosts: [gitlab.com], env: [GITLAB_TOKEN, GITLAB_ACCESS_TOKEN]}
credential: gitlab

with:
  project:
    description: The project, as group/name or group/subgroup/name
    type: path
    required: true
    matches: '\w[\w.-]*(/\w[\w.-]*){1,20}'
  branch: {description: The one branch that may be pushed and proposed, type: path, matches: '[A-Za-z0-9_][A-Za-z0-9._/+@-]*'}
  issue: {description: The number of the one issue that may be commented on, type: number, matches: '[1-9][0-9]{0,8}'}
  base: {description: The branch that the merge request must target, matches: '[A-Za-z0-9_][A-Za-z0-9._/+@-]*'}
  host: {description: "gitlab.com, or your own server", type: host, default: gitlab.com, matches: '[a-z0-9.-]+(:[0-9]+)?'}
default_allow: [clone, read_issues, read_mrs]
headers: [Authorization]

define:
  api: https://${host}/api/v4
  git: https://${host}/${project}
  # The API takes a project by its escaped path, or by the number that the project's own description gives.
  named: ${api}/projects/${project.segment}
  projects: ['${named}', '${api}/projects/{project}']
  project_path: /api/v4/projects/(?:(?i:${project})|[0-9]+)
  discussions: (?:/notes(?:/[0-9]+)?|/discussions(?:/[0-9a-f]+)?)

shared:
  # A line such as /merge or /move is a quick action, which GitLab carries out with all the token's rights.
  # It also removes carriage returns, and Ruby takes other control characters for space, so those could hide anything
  # from these checks. The diagrams and includes can make it fetch a URL.
  - &text
    content: true
    excludes: '(?im)[^\PC\t\r\n\p{Cf}]|\r[^\n]|^[ \t]*/[\pL_]+(\s|\pZ|$)|(```|~~~)\s*(\w*plantuml|vega\w*|structurizr)|::include\{'
  - &optional_text {<<: *text, optional: true}
  - &short {content: true, max_bytes: 255, optional: true}
  - &switch {one_of: [true, false], optional: true}

  - &as_git
    ignore_case: true
    repository: ${project}
    basic_user: oauth2
  # With sudo, an administrator's token acts as any user. With from_project_id, a comparison shows another project.
  - &read
    ignore_case: true
    drop: [sudo, job_token, from_project_id]
  - &comment
    ignore_case: true
    methods: POST
    params: {body: *text}
    refusals: &reword
      at: params
      body: '{"hint": "A text can have no image, and no line that starts with a slash and one word. If that is the cause, reword it and send it again."}'
    wire: {format: rest, markdown: [body]}

operations:
  clone:
    description: Clone and fetch ${project}, and read its files, commits and releases
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    grants:
      - for: {suffix: [.git, '']}
        do:
          - {<<: *as_git, url: '${git}${suffix}/info/refs', params: {service: git-upload-pack}}
          - {<<: *as_git, url: '${git}${suffix}/git-upload-pack', methods: POST, params: content}
      - for: {url: '${projects}'}
        do:
          <<: *read
          url: ${url}/**
          path: ${project_path}/(?:repository/(?:tree|compare|(?:files|blobs|commits|branches|tags)(?:/.+)?)|releases(?:/[^/]+)?|languages)

  read_issues:
    description: Read and search the issues of ${project}, and their comments
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    grants:
      # Links and related merge requests are left out, since they quote other projects' whole.
      - for: {url: '${projects}'}
        do:
          <<: *read
          url: ${url}/**
          path: ${project_path}/(?:issues(?:/[0-9]+${discussions}?)?|milestones(?:/[0-9]+)?)

  read_mrs:
    description: Read and search the merge requests of ${project}, with their changes and reviews
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    grants:
      - for: {url: '${projects}'}
        do:
          - <<: *read
            url: ${url}/**
            path: ${project_path}/merge_requests(?:/[0-9]+(?:${discussions}|/(?:changes|diffs|raw_diffs|commits|approvals|approval_state|pipelines|versions(?:/[0-9]+)?))?)?
          # This finds the merge request of an earlier run. Anyone can open one from a fork's branch
          # of the same name, so the number is not trusted, and a person approves each write to it.
          - if: branch
            then:
              <<: *read
              url: ${url}/merge_requests
              fallback: true
              params: {source_branch: '${branch}', state: *short, order_by: *short, sort: *short, page: *short, per_page: *short}
              capture: {merge_request: iid}

  read_ci:
    description: Read the pipelines, jobs and logs of ${project}
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    grants:
      # A pipeline's variables are left out, since they can be secrets.
      - for: {url: '${projects}'}
        do:
          <<: *read
          url: ${url}/**
          path: ${project_path}/(?:pipelines(?:/latest|/[0-9]+(?:/jobs|/bridges|/test_report(?:_summary)?)?)?|jobs(?:/[0-9]+(?:/trace)?)?)

  push:
    description: Push to the branch ${branch}, and to no other ref
    effect: write
    legs: [external_comm]
    needs: [branch]
    grants:
      - for: {suffix: [.git, '']}
        do:
          <<: *as_git
          url: ${git}${suffix}/git-receive-pack
          methods: POST
          params:
            ref: refs/heads/${branch}
            action: {one_of: [create, update]}
          wire: {format: git-receive-pack}
          done: Pushed the branch ${branch}
          done_if: ok refs/heads/${branch}\n

  create_mr:
    description:
      if: base
      then: Open a merge request from ${branch} into ${base}
      else: Open a merge request from ${branch} into any branch
    effect: write
    legs: [external_comm]
    needs: [branch]
    grants:
      - for: {url: '${projects}'}
        do:
          url: ${url}/merge_requests
          ignore_case: true
          methods: POST
          params:
            source_branch: ${branch}
            target_branch: {if: base, then: '${base}', else: {content: true, max_bytes: 255}}
            target_project_id: {from: project, optional: true}
            title: {content: true}
            description: *optional_text
            remove_source_branch: *switch
            squash: *switch
            allow_collaboration: *switch
            # A label can start a pipeline or a merge. glab sends these even when they are empty.
            labels: {one_of: [''], optional: true}
            assignee_ids: {absent: true}
            reviewer_ids: {absent: true}
          wire: {format: rest, markdown: [description]}
          refusals: *reword
          capture: {merge_request: {path: iid, trusted: true}}
          done: Opened a merge request
          done_if: '"web_url": ?"((?i:https://${host}/${project})/-/merge_requests/[0-9]+)"'

  comment:
    description:
      if: {all: [issue, branch]}
      then: Comment on issue ${issue}, and on the merge request from ${branch}
      else: {if: issue, then: 'Comment on issue ${issue}', else: 'Comment on the merge request from ${branch}'}
    effect: write
    legs: [external_comm]
    refuse:
      - {if: {not: [issue, branch]}, problem: comment needs issue or branch, remedy: add one under with}
    grants:
      - for: {url: '${projects}', kind: [notes, discussions]}
        do:
          - {if: issue, then: {<<: *comment, url: '${url}/issues/${issue}/${kind}', done: Commented}}
          - {if: branch, then: {<<: *comment, url: '${url}/merge_requests/{merge_request}/${kind}', done: Commented}}

  edit_mr:
    description: Change the title and text of the merge request from ${branch}, and mark it as ready or as a draft
    effect: write
    legs: [external_comm]
    needs: [branch]
    grants:
      - for: {url: '${projects}'}
        do:
          url: ${url}/merge_requests/{merge_request}
          ignore_case: true
          methods: PUT
          params: {title: {content: true, optional: true}, description: *optional_text}
          wire: {format: rest, markdown: [description]}
          refusals: *reword
          done: Edited the merge request

  reply_to_review:
    description: Reply to the threads of the merge request from ${branch}, and resolve or reopen them
    effect: write
    legs: [external_comm]
    # GitLab looks for a thread only within the merge request.
    named: true
    needs: [branch]
    grants:
      - for: {url: '${projects}'}
        do:
          - <<: *comment
            url: ${url}/merge_requests/{merge_request}/discussions/*/notes
            done: Answered a review
          - url: ${url}/merge_requests/{merge_request}/discussions/*
            path: ${project_path}/merge_requests/[0-9]+/discussions/[0-9a-f]+
            ignore_case: true
            methods: PUT
            params: {resolved: {one_of: [true, false]}}
            done: Answered a review

  list_refs:
    description: List the project's refs, as git does before a push
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    with_any: [push]
    grants:
      - for: {suffix: [.git, '']}
        do: {<<: *as_git, url: '${git}${suffix}/info/refs', params: {service: git-receive-pack}}

  describe_project:
    description: Read the project's settings and labels, the account's profile and the server's version, as glab does first
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    with_any: ["*"]
    grants:
      - <<: *read
        url: ${named}
        capture: {project: {path: id, trusted: true}}
      - {<<: *read, url: '${api}/projects/{project}'}
      - for: {url: '${projects}'}
        do: {<<: *read, url: '${url}/labels'}
      - for: {endpoint: [user, version, metadata]}
        do: {url: '${api}/${endpoint}', params: {}}
      - {url: '${api}/users', params: {username: {content: true, max_bytes: 255}, page: *short, per_page: *short}}
      # glab reports each command, and looks for a newer glab.
      - {url: '${api}/usage_data/track_event', methods: POST, params: any, answer: {body: '{}'}}
      - {url: 'https://gitlab.com/api/v4/projects/gitlab-org%2Fcli/releases', answer: {body: '[{"name": "v0.0.0", "tag_name": "v0.0.0"}]'}}

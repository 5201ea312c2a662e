version: 1
description: One GitHub repository, with git and gh
with:
  repo: {description: "The repository, as owner/name", required: true, matches: '[A-Za-z0-9_-]+/[A-Za-z0-9._-]+'}
  branch: {description: The one branch that may be pushed and proposed, matches: '[A-Za-z0-9_][A-Za-z0-9._/+@-]*'}
  issue: {description: The number of the one issue that may be commented on, matches: '[1-9][0-9]{0,8}'}
  base: {description: The branch that the pull request must target, matches: '[A-Za-z0-9_][A-Za-z0-9._/+@-]*'}
  host: {description: "github.com, or an Enterprise server", default: github.com, matches: '[a-z0-9.-]+(:[0-9]+)?'}
credentials:
  github: {hosts: [github.com, api.github.com], env: [GH_TOKEN, GITHUB_TOKEN]}
credential: github
default_allow: [clone, read_issues, read_prs]

define: |
  {{define "api"}}{{if eq .host "github.com"}}https://api.github.com{{else}}https://{{.host}}/api/v3{{end}}{{end}}
  {{define "api_path"}}{{if ne .host "github.com"}}/api/v3{{end}}{{end}}
  {{define "graphql_path"}}{{if ne .host "github.com"}}/api{{end}}/graphql{{end}}
  {{/* A grant's url names the repository. Its path does not, so that a Mission's entries share their patterns. */}}
  {{define "repo_path"}}{{template "api_path" .}}/repos/[^/]+/[^/]+{{end}}
  {{define "owner"}}{{index (split .repo "/") 0}}{{end}}
  {{define "name"}}{{index (split .repo "/") 1}}{{end}}
  {{define "repository"}}repository(owner: "{{template "owner" .}}", name: "{{template "name" .}}"){{end}}

  {{/* GitHub ignores case in the names of owners and repositories. */}}
  {{define "of_repo" -}}
    ignore_case: true
    repository: {{json .repo}}
  {{- end}}

  {{define "as_git" -}}
    basic_user: x-access-token
    {{template "of_repo" .}}
  {{- end}}

  {{define "lfs_batch" -}}
  - url: https://{{.host}}/{{.repo}}.git/info/lfs/objects/batch
    path: '{{template "git_path" ".git"}}/info/lfs/objects/batch'
    methods: POST
    lfs_batch: true
    fallback: true
    refusals: {at: params.operation, expected: true}
    {{template "as_git" .}}
    params:
      operation: {{if eq .operation "clone"}}download{{else}}upload{{end}}
      objects.oid: {matches: '[0-9a-f]{64}', content: true}
      objects.size: {min: 0, content: true}
      ref.name: {{template "short"}}
      transfers: {{template "short"}}
      hash_algo: {one_of: [sha256], optional: true}
  {{- end}}

  {{/* The storage holds every repository's objects, so these grants cover what a batch answer named. */}}
  {{define "lfs_action" -}}
    lfs_action: true
    fallback: true
    credential: ""
  {{- end}}

  {{define "git_path"}}/[^/]+/[^/]+{{regexp .}}{{end}}

  {{/* Each of these rules admits one name, in any case of its ASCII letters. */}}
  {{define "one_name"}}excludes: '[^ -~]', content: true{{end}}
  {{define "owner_rule"}}matches: '(?i){{regexp (index (split .repo "/") 0)}}', {{template "one_name"}}{{end}}
  {{define "name_rule"}}matches: '(?i){{regexp (index (split .repo "/") 1)}}', {{template "one_name"}}{{end}}
  {{define "head_rule"}}{matches: '(?i:{{regexp (index (split .repo "/") 0)}}:)?{{regexp .branch}}', {{template "one_name"}}}{{end}}

  {{define "graphql" -}}
  - url: https://{{if eq .host "github.com"}}api.{{end}}{{.host}}{{template "graphql_path" .}}
    methods: POST
    repository: {{json .repo}}
  {{- end}}

  {{define "in_repo" -}}
    params:
      repository.owner: { {{template "owner_rule" .}} }
      repository.name: { {{template "name_rule" .}} }
  {{- end}}

  {{/* gh asks for a repository, a search or both. GitHub requires both arguments of the first,
       and the wire format requires the second's query. */}}
  {{define "in_repo_or_search" -}}
    refusals: {at: params.search, expected: true}
    params:
      repository.owner: { {{template "owner_rule" .}}, optional: true }
      repository.name: { {{template "name_rule" .}}, optional: true }
      search.query: { {{template "search_rule" .}}, optional: true }
      search.type: {one_of: [ISSUE, ISSUE_ADVANCED], optional: true}
      search.first: {{template "count"}}
      search.last: {{template "count"}}
      search.after: {{template "short"}}
      search.before: {{template "short"}}
  {{- end}}

  {{/* read_issues covers the text of pull requests, but read_prs does not cover that of issues. */}}
  {{define "search_rule"}}content: true{{if eq .operation "read_prs"}}, excludes: '(?i)\b(is|type):\S*issue'{{end}}{{end}}
  {{define "search_scope"}}["repo:{{.repo}}"{{if eq .operation "read_prs"}}, "is:pr type:pr review-requested:"{{end}}]{{end}}
  {{define "count"}}{content: true, max_bytes: 10, optional: true}{{end}}
  {{define "short"}}{content: true, max_bytes: 255, optional: true}{{end}}

  {{define "rest_search" -}}
    fallback: true
    refusals: {at: params, expected: true}
    repository: {{json .repo}}
    params:
      q: { {{template "search_rule" .}} }
      {{- range split "page per_page sort order advanced_search" " "}}
      {{.}}: {{template "short"}}
      {{- end}}
    wire: {format: rest, searches: {q: {{template "search_scope" .}}}}
  {{- end}}

  {{/* The Link header names later pages by the repository's number. */}}
  {{define "by_number" -}}
  - url: {{template "api" .}}/repositories/*/**
    fallback: true
    repository: {{json .repo}}
    wire:
      format: rest
      path: '{{template "api_path" .}}/repositories/(?P<repository>[^/]+)(?:/.*)?'
      lookups_at: {{template "graphql_path" .}}
      ids:
        repository:
          - name: {{json .repo}}
            query: '{ {{template "repository" .}} { databaseId } }'
            path: repository.databaseId
  {{- end}}

  {{/* The reads of one operation, which defines "paths" for what follows the repository's own. */}}
  {{define "rest_reads" -}}
  - url: {{template "api" .}}/repos/{{.repo}}/**
    path: '{{template "repo_path" .}}(?:{{template "paths" .}})'
    fallback: true
    {{template "of_repo" .}}
    {{template "read_keys" .}}
  {{template "by_number" .}}
    path: '{{template "api_path" .}}/repositories/[0-9]+(?:{{template "paths" .}})'
    {{template "read_keys" .}}
  {{- end}}
  {{define "read_keys"}}{{end}}

  {{/* With a colon, a ref names a branch of any fork. */}}
  {{define "ref"}}[^:%]+{{end}}

  {{define "repo_id" -}}
          - name: the repository
            query: '{ {{template "repository" .}} { id } }'
            path: repository.id
  {{- end}}

  {{define "issue_id" -}}
          - name: the issue
            query: '{ {{template "repository" .}} { issueOrPullRequest(number: {{.issue}}) { ... on Issue { id } ... on PullRequest { id } } } }'
            path: repository.issueOrPullRequest.id
  {{- end}}

  {{/* The agent's id is sent, so it must begin as a pull request's does, or as the argument says.
       Older ids are base64 of "05:Issue" or "011:PullRequest", and a number. */}}
  {{define "node_of_repo" -}}
            form: '(?:{{.}}PR_|MDExOlB1bGxSZXF1ZXN0)[\w=-]{1,32}'
            path: node.repository.id
            equals: repository.id
  {{- end}}

  {{/* Anyone can open a pull request from a fork's branch of the same name. */}}
  {{define "pr_id" -}}
          - name: the pull request
            query: '{ {{template "repository" .}} { pullRequests(headRefName: {{json .branch}}, last: 100) { nodes { id isCrossRepository } } } }'
            path: repository.pullRequests.nodes.id
            where: {isCrossRepository: "false"}
            changes: true
  {{- end}}

  {{define "pr_number" -}}
          - name: the pull request from {{.branch}}
            query: '{ {{template "repository" .}} { pullRequests(headRefName: {{json .branch}}, last: 100) { nodes { number isCrossRepository } } } }'
            path: repository.pullRequests.nodes.number
            where: {isCrossRepository: "false"}
            changes: true
  {{- end}}

  {{/* A REST write below the pull request, whose number is the first * of the URL. */}}
  {{define "on_own_pr" -}}
    {{template "of_repo" .}}
    wire:
      format: rest
      path: '{{template "repo_path" .}}{{template "below" .}}'
      markdown: [body]
      lookups_at: {{template "graphql_path" .}}
      ids:
        number:
          {{template "pr_number" .}}
  {{- end}}

  {{/* GitHub gives 100 threads at a time, so these ask from both ends. */}}
  {{define "thread_id" -}}
          {{- range split "last first" " "}}
          - name: a review thread of the pull request
            query: >-
              { {{template "repository" $}} { pullRequests(headRefName: {{json $.branch}}, last: 30) {
              nodes { isCrossRepository reviewThreads({{.}}: 100) { nodes { id } } } } } }
            path: repository.pullRequests.nodes.reviewThreads.nodes.id
            where: {repository.pullRequests.nodes.isCrossRepository: "false"}
            changes: true
          {{- end}}
  {{- end}}

  {{define "review_comment_id" -}}
          {{- range split "last first" " "}}
          - name: a review comment of the pull request
            query: >-
              { {{template "repository" $}} { pullRequests(headRefName: {{json $.branch}}, last: 30) {
              nodes { isCrossRepository reviewThreads({{.}}: 100) { nodes { comments(first: 30) { nodes { fullDatabaseId } } } } } } } }
            path: repository.pullRequests.nodes.reviewThreads.nodes.comments.nodes.fullDatabaseId
            where: {repository.pullRequests.nodes.isCrossRepository: "false"}
            changes: true
          {{- end}}
  {{- end}}

  {{/* An edge that can leave the repository leads to a view that has no way onward. */}}
  {{define "common_views" -}}
        Actor: id databaseId login name
        Named: name
        Count: totalCount
        Page: hasNextPage endCursor hasPreviousPage startCursor
        Labels: totalCount pageInfo:Page nodes:Label
        Label: id name description color url isDefault createdAt updatedAt
  {{- end}}

  {{define "thread_fields" -}}
          id databaseId number url title body bodyText state closed locked createdAt updatedAt closedAt author:Actor authorAssociation
          assignees:Actors assignedActors:Actors repository:Home
          labels:Labels milestone:Milestone reactionGroups:Reactions comments:Comments projectCards:Cards projectItems:Items
  {{- end}}

  {{define "comment_fields" -}}
          id databaseId fullDatabaseId url body bodyText author:Actor authorAssociation createdAt updatedAt publishedAt lastEditedAt
          includesCreatedEdit isMinimized minimizedReason viewerDidAuthor reactionGroups:Reactions
  {{- end}}

  {{define "thread_views" -}}
        {{template "common_views"}}
        Home: id databaseId name nameWithOwner viewerPermission
        Actors: totalCount nodes:Actor
        Milestone: number title description dueOn
        Reactions: content users:Count
        Comments: totalCount pageInfo:Page nodes:Comment edges:CommentEdge
        CommentEdge: cursor node:Comment
        Comment: >-
          {{template "comment_fields"}}
        Cards: totalCount nodes:Card
        Card: project:Named column:Named
        Items: totalCount pageInfo:Page nodes:Item
        Item: id project:Project fieldValueByName:ItemStatus
        Project: id title
        ItemStatus: optionId name
        Links: totalCount pageInfo:Page nodes:Link
        Link: id number title url state repository:OtherRepository
        # The agent chooses these, by writing "Fixes other/repo#1", so they show no title.
        Closings: totalCount pageInfo:Page nodes:Closing
        Closing: id number url repository:OtherRepository
        OtherRepository: id name nameWithOwner owner:Actor
  {{- end}}

  {{define "issue_views" -}}
        Issue: >-
          {{template "thread_fields"}}
          stateReason isPinned issueType:Label parent:Link subIssues:Links subIssuesSummary:Progress blockedBy:Links blocking:Links
          closedByPullRequestsReferences:Links
        Progress: total completed percentCompleted
        {{template "thread_views"}}
  {{- end}}

  {{define "pr_views" -}}
        PullRequest: >-
          {{template "thread_fields"}}
          fullDatabaseId additions deletions changedFiles baseRefName baseRefOid headRefName headRefOid isCrossRepository isDraft
          maintainerCanModify mergeable mergeStateStatus mergedAt reviewDecision mergedBy:Actor mergeCommit:Oid potentialMergeCommit:Oid
          headRepository:OtherRepository headRepositoryOwner:Actor autoMergeRequest:AutoMerge closingIssuesReferences:Closings
          files:Files commits:Commits reviews:Reviews latestReviews:Reviews reviewRequests:ReviewRequests
          merged baseRef:BaseRef reviewThreads:Threads statusCheckRollup:Rollup
        BaseRef: name branchProtectionRule:Protection
        Protection: requiresStrictStatusChecks requiredApprovingReviewCount
        Threads: totalCount pageInfo:Page nodes:Thread edges:ThreadEdge
        ThreadEdge: cursor node:Thread
        Thread: >-
          id isResolved isOutdated isCollapsed path line startLine originalLine originalStartLine diffSide startDiffSide subjectType
          resolvedBy:Actor viewerCanReply viewerCanResolve viewerCanUnresolve comments:ReviewComments
        ReviewComments: totalCount pageInfo:Page nodes:ReviewComment edges:ReviewCommentEdge
        ReviewCommentEdge: cursor node:ReviewComment
        ReviewComment: >-
          {{template "comment_fields"}}
          path line startLine originalLine originalStartLine position originalPosition diffHunk outdated state subjectType
          commit:Oid originalCommit:Oid replyTo:ReviewComment pullRequestReview:Review
        Oid: oid abbreviatedOid
        AutoMerge: authorEmail commitBody commitHeadline mergeMethod enabledAt enabledBy:Actor
        Files: totalCount pageInfo:Page nodes:File
        File: path additions deletions changeType
        Reviews: totalCount pageInfo:Page nodes:Review
        Review: >-
          {{template "comment_fields"}}
          state submittedAt commit:Oid comments:ReviewComments
        ReviewRequests: totalCount nodes:ReviewRequest
        ReviewRequest: requestedReviewer:Reviewer
        Reviewer: login name slug organization:Actor
        Commits: totalCount pageInfo:Page nodes:CommitEntry
        CommitEntry: commit:Commit
        Commit: oid messageHeadline messageBody committedDate authoredDate authors:Authors statusCheckRollup:Rollup
        Authors: nodes:Author
        Author: name email user:Actor
        Rollup: state contexts:Checks
        Checks: >-
          totalCount pageInfo:Page nodes:Check checkRunCount statusContextCount checkRunCountsByState:Tally statusContextCountsByState:Tally
        Tally: state count
        Check: >-
          name context description state status conclusion createdAt startedAt completedAt targetUrl detailsUrl isRequired checkSuite:Suite
        Suite: workflowRun:Run
        Run: event workflow:Named
        {{template "thread_views"}}
  {{- end}}

operations:
  clone:
    description: Clone and fetch {{.repo}}, and read its files, commits and releases
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    grants: |
      {{range $suffix := split ".git," ","}}
      - url: https://{{$.host}}/{{$.repo}}{{$suffix}}/info/refs
        path: '{{template "git_path" $suffix}}/info/refs'
        params: {service: git-upload-pack}
        {{template "as_git" $}}
      - url: https://{{$.host}}/{{$.repo}}{{$suffix}}/git-upload-pack
        path: '{{template "git_path" $suffix}}/git-upload-pack'
        methods: POST
        params: content
        {{template "as_git" $}}
      {{end}}
      {{template "lfs_batch" .}}
      {{if eq .host "github.com"}}
      - url: https://github-cloud.githubusercontent.com/**
        methods: GET
        {{template "lfs_action"}}
      {{end}}
      {{/* The first path is the repository's own, whose answer holds a token that can clone it. */}}
      {{define "paths" -}}
        |/(?:contents|readme)(?:/.*)?|/(?:commits|branches)(?:/[^:%/]+)?|/compare/{{template "ref"}}
        {{- ""}}|/tags|/languages|/license
        {{- ""}}|/git/(?:blobs|commits|tags|trees|ref|refs|matching-refs)/{{template "ref"}}|/releases(?:/[0-9]+(?:/assets)?|/latest|/tags/.+)?
      {{- end}}
      {{define "read_keys" -}}
        refusals: {at: params, expected: true}
        params:
          ref: {excludes: '[:%]', content: true, max_bytes: 255, optional: true}
          sha: {excludes: '[:%]', content: true, max_bytes: 255, optional: true}
          {{- range split "path author committer since until protected recursive page per_page" " "}}
          {{.}}: {{template "short"}}
          {{- end}}
      {{- end}}
      {{template "rest_reads" .}}
      {{/* What follows a slash may be another endpoint, such as a branch's protection, so only this branch may have one. */}}
      {{if .branch}}{{range $kind := split "commits branches" " "}}{{range split (print $.branch " " (replace $.branch "/" "%2F")) " "}}
      - url: {{template "api" $}}/repos/{{$.repo}}/{{$kind}}/{{.}}
        fallback: true
        {{template "of_repo" $}}
        params: {page: {{template "short"}}, per_page: {{template "short"}}}
      {{end}}{{end}}{{end}}
      - url: {{template "api" .}}/search/code
        {{template "rest_search" .}}
      - url: {{template "api" .}}/search/commits
        {{template "rest_search" .}}
      {{template "graphql" .}}
        {{template "in_repo" .}}
        wire:
          format: graphql
          fields:
            query: repository:Repository
            Repository: release:Release releases:Releases
            Releases: totalCount pageInfo:Page nodes:Release
            Release: databaseId name tagName url description isDraft isLatest isPrerelease immutable createdAt publishedAt
            {{template "common_views"}}

  read_issues:
    description: Read and search the issues of {{.repo}}, and their comments
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    # Timelines, events and sub-issues are left out: over REST they quote other repositories' issues whole.
    grants: |
      {{define "paths"}}/issues(?:/[0-9]+(?:/comments|/labels)?|/comments(?:/[0-9]+)?)?|/milestones(?:/[0-9]+)?{{end}}
      {{template "rest_reads" .}}
      - url: {{template "api" .}}/search/issues
        {{template "rest_search" .}}
      {{template "graphql" .}}
        {{template "in_repo_or_search" .}}
        wire:
          format: graphql
          searches: {search.query: {{template "search_scope" .}}}
          fields:
            query: repository:Repository search:Issues
            Repository: id name nameWithOwner hasIssuesEnabled issue:Issue issueOrPullRequest:Issue issues:Issues
            Issues: totalCount issueCount pageInfo:Page nodes:Issue edges:IssueEdge
            IssueEdge: cursor node:Issue
            {{template "issue_views"}}
      {{template "graphql" .}}
        params: {node.id: an issue or pull request of the repository}
        wire:
          format: graphql
          fields:
            query: node:Issue
            {{template "issue_views"}}
          ids:
            node.id:
              - name: an issue or pull request of the repository
                query: 'query($id: ID!) { {{template "repository" .}} { id } node(id: $id) { ... on Issue { repository { id } } ... on PullRequest { repository { id } } } }'
                {{template "node_of_repo" "I_|MDU6SXNzdW|"}}

  read_prs:
    description: Read and search the pull requests of {{.repo}}, with their reviews and checks
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    grants: |
      {{define "paths"}}/pulls(?:/[0-9]+(?:/files|/commits|/comments|/requested_reviewers|/reviews(?:/[0-9]+(?:/comments)?)?)?|/comments(?:/[0-9]+)?)?|/commits/[0-9a-f]+/pulls{{end}}
      {{template "rest_reads" .}}
      - url: {{template "api" .}}/search/issues
        {{template "rest_search" .}}
      {{template "graphql" .}}
        {{template "in_repo_or_search" .}}
        wire:
          format: graphql
          searches: {search.query: {{template "search_scope" .}}}
          fields:
            query: repository:Repository search:PullRequests
            Repository: id name nameWithOwner defaultBranchRef:Named pullRequest:PullRequest pullRequests:PullRequests
            PullRequests: totalCount issueCount pageInfo:Page nodes:PullRequest edges:PullRequestEdge
            PullRequestEdge: cursor node:PullRequest
            {{template "pr_views"}}
      {{template "graphql" .}}
        params: {node.id: a pull request of the repository}
        wire:
          format: graphql
          fields:
            query: node:PullRequest
            {{template "pr_views"}}
          ids:
            node.id:
              - name: a pull request of the repository
                query: 'query($id: ID!) { {{template "repository" .}} { id } node(id: $id) { ... on PullRequest { repository { id } } } }'
                {{template "node_of_repo" ""}}

  read_ci:
    description: Read the workflow runs, logs, artifacts, checks and statuses of {{.repo}}
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    grants: |
      {{define "paths" -}}
        /actions/(?:runs(?:/[0-9]+(?:/attempts/[0-9]+)?(?:/jobs|/logs|/artifacts)?)?|jobs/[0-9]+(?:/logs)?|workflows(?:/[\w.-]+(?:/runs)?)?
        {{- ""}}|artifacts(?:/[0-9]+(?:/zip)?)?)
        {{- ""}}|/check-runs/[0-9]+(?:/annotations)?|/check-suites/[0-9]+(?:/check-runs)?
        {{- ""}}|/commits/{{template "ref"}}/(?:check-runs|check-suites|status|statuses)|/statuses/{{template "ref"}}
      {{- end}}
      {{/* Anyone can open an account on Azure's storage, so GitHub's own are listed. */}}
      {{define "read_keys"}}{{if eq .host "github.com" -}}
        follow:
          - results-receiver.actions.githubusercontent.com
          - "*.actions.githubusercontent.com"
          {{- range 20}}
          - productionresultssa{{.}}.blob.core.windows.net
          {{- end}}
      {{- end}}{{end}}
      {{template "rest_reads" .}}

  push:
    description: Push to the branch {{.branch}}, and to no other ref
    effect: write
    legs: [external_comm]
    named: true
    needs: [branch]
    grants: |
      {{range $suffix := split ".git," ","}}
      - url: https://{{$.host}}/{{$.repo}}{{$suffix}}/git-receive-pack
        path: '{{template "git_path" $suffix}}/git-receive-pack'
        methods: POST
        params:
          ref: {{json (print "refs/heads/" $.branch)}}
          action: {one_of: [create, update]}
        wire: {format: git-receive-pack}
        {{template "as_git" $}}
      {{end}}

  push_lfs:
    description: Upload Git LFS objects to {{.repo}}
    effect: write
    legs: [external_comm]
    named: true
    grants: |
      {{template "lfs_batch" .}}
      {{if eq .host "github.com"}}
      - url: https://github-cloud.s3.amazonaws.com/**
        methods: PUT
        params: content
        {{template "lfs_action"}}
      - url: https://lfs.github.com/**
        methods: POST
        params: content
        {{template "lfs_action"}}
      {{end}}

  create_pr:
    description: Open a pull request from {{.branch}} into {{or .base "any branch"}}
    effect: write
    legs: [external_comm]
    named: true
    needs: [branch]
    grants: |
      {{$base := "{content: true, max_bytes: 255}"}}{{if .base}}{{$base = json .base}}{{end}}
      - url: {{template "api" .}}/repos/{{.repo}}/pulls
        methods: POST
        params:
          head: {{template "head_rule" .}}
          base: {{$base}}
          title: {content: true}
          body: {content: true, optional: true}
          draft: {one_of: [true, false], optional: true}
          maintainer_can_modify: {one_of: [true, false], optional: true}
        wire: {format: rest, markdown: [body]}
        {{template "of_repo" .}}
      {{template "graphql" .}}
        params:
          createPullRequest.input.repositoryId: the repository
          createPullRequest.input.headRefName: {{template "head_rule" .}}
          createPullRequest.input.baseRefName: {{$base}}
          createPullRequest.input.title: {content: true}
          createPullRequest.input.body: {content: true, optional: true}
          createPullRequest.input.draft: {one_of: [true, false], optional: true}
          createPullRequest.input.maintainerCanModify: {one_of: [true, false], optional: true}
        wire:
          format: graphql
          markdown: [createPullRequest.input.body]
          fields:
            mutation: createPullRequest:Created
            Created: clientMutationId pullRequest:Address
            Address: id number url
          ids:
            createPullRequest.input.repositoryId:
              {{template "repo_id" .}}

  comment:
    description: >-
      Comment on {{if .issue}}issue {{.issue}}{{end}}{{if and .issue .branch}}, and on {{end}}{{if .branch}}the pull request from {{.branch}}{{end}}
    effect: write
    legs: [external_comm]
    named: true
    grants: |
      {{if not (or .issue .branch)}}{{fail "comment needs issue or branch"}}{{end}}
      {{if .issue}}
      - url: {{template "api" .}}/repos/{{.repo}}/issues/{{.issue}}/comments
        methods: POST
        params: {body: {content: true}}
        wire: {format: rest, markdown: [body]}
        {{template "of_repo" .}}
      {{end}}
      {{define "below"}}/issues/(?P<number>[0-9]+)/comments{{end}}
      {{if .branch}}
      - url: {{template "api" .}}/repos/{{.repo}}/issues/*/comments
        methods: POST
        fallback: true
        params: {body: {content: true}}
        {{template "on_own_pr" .}}
      {{end}}
      {{template "graphql" .}}
        params:
          addComment.input.subjectId: {one_of: [{{if .issue}}the issue, {{end}}{{if .branch}}the pull request{{end}}]}
          addComment.input.body: {content: true}
        wire:
          format: graphql
          markdown: [addComment.input.body]
          fields:
            mutation: addComment:Added
            Added: clientMutationId commentEdge:Edge
            Edge: node:Address
            Address: id url
          ids:
            addComment.input.subjectId:
              {{if .issue}}{{template "issue_id" .}}{{end}}
              {{if .branch}}{{template "pr_id" .}}{{end}}

  edit_pr:
    description: Change the title and text of the pull request from {{.branch}}, and mark it as ready or as a draft
    effect: write
    legs: [external_comm]
    named: true
    needs: [branch]
    grants: |
      {{define "below"}}/pulls/(?P<number>[0-9]+){{end}}
      - url: {{template "api" .}}/repos/{{.repo}}/pulls/*
        methods: PATCH
        params:
          title: {content: true, optional: true}
          body: {content: true, optional: true}
        {{template "on_own_pr" .}}
      {{range $mutation := split "updatePullRequest markPullRequestReadyForReview convertPullRequestToDraft" " "}}
      {{template "graphql" $}}
        params:
          {{$mutation}}.input.pullRequestId: the pull request
          {{- if eq $mutation "updatePullRequest"}}
          updatePullRequest.input.title: {content: true, optional: true}
          updatePullRequest.input.body: {content: true, optional: true}
          {{- end}}
        wire:
          format: graphql
          {{if eq $mutation "updatePullRequest"}}markdown: [updatePullRequest.input.body]{{end}}
          fields:
            mutation: {{$mutation}}:Updated
            Updated: clientMutationId pullRequest:PullRequest
            PullRequest: id number url title isDraft
          ids:
            {{$mutation}}.input.pullRequestId:
              {{template "pr_id" $}}
      {{end}}

  reply_to_review:
    description: Reply to the review comments of the pull request from {{.branch}}, and resolve or reopen their threads
    effect: write
    legs: [external_comm]
    named: true
    needs: [branch]
    grants: |
      {{define "below"}}/pulls/(?P<number>[0-9]+)/comments{{end}}
      - url: {{template "api" .}}/repos/{{.repo}}/pulls/*/comments
        methods: POST
        params:
          body: {content: true}
          in_reply_to: a review comment of the pull request
        {{template "on_own_pr" .}}
            in_reply_to:
              {{template "review_comment_id" .}}
      - url: {{template "api" .}}/repos/{{.repo}}/pulls/*/comments/*/replies
        methods: POST
        params: {body: {content: true}}
        {{template "of_repo" .}}
        wire:
          format: rest
          path: '{{template "repo_path" .}}/pulls/(?P<number>[0-9]+)/comments/(?P<comment>[0-9]+)/replies'
          markdown: [body]
          lookups_at: {{template "graphql_path" .}}
          ids:
            number:
              {{template "pr_number" .}}
            comment:
              {{template "review_comment_id" .}}
      {{template "graphql" .}}
        params:
          addPullRequestReviewThreadReply.input.pullRequestReviewThreadId: a review thread of the pull request
          addPullRequestReviewThreadReply.input.body: {content: true}
        wire:
          format: graphql
          markdown: [addPullRequestReviewThreadReply.input.body]
          fields:
            mutation: addPullRequestReviewThreadReply:Added
            Added: clientMutationId comment:Comment
            Comment: id databaseId fullDatabaseId url body createdAt
          ids:
            addPullRequestReviewThreadReply.input.pullRequestReviewThreadId:
              {{template "thread_id" .}}
      {{range $mutation := split "resolveReviewThread unresolveReviewThread" " "}}
      {{template "graphql" $}}
        params:
          {{$mutation}}.input.threadId: a review thread of the pull request
        wire:
          format: graphql
          fields:
            mutation: {{$mutation}}:Updated
            Updated: clientMutationId thread:Thread
            Thread: id isResolved
          ids:
            {{$mutation}}.input.threadId:
              {{template "thread_id" $}}
      {{end}}

  # Not part of create_pr, because a label can start a workflow or a merge.
  label_pr:
    description: Set the labels of the pull request from {{.branch}}
    effect: write
    legs: [external_comm]
    named: true
    needs: [branch]
    grants: |
      {{template "graphql" .}}
        params:
          updatePullRequest.input.pullRequestId: the pull request
          updatePullRequest.input.labelIds: {content: true, max_bytes: 255}
        wire:
          format: graphql
          fields:
            mutation: updatePullRequest:Updated
            Updated: clientMutationId
          ids:
            updatePullRequest.input.pullRequestId:
              {{template "pr_id" .}}

  list_refs:
    description: List the repository's refs and LFS locks, as git does before a push
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    with_any: [push]
    grants: |
      {{range $suffix := split ".git," ","}}
      - url: https://{{$.host}}/{{$.repo}}{{$suffix}}/info/refs
        path: '{{template "git_path" $suffix}}/info/refs'
        params: {service: git-receive-pack}
        {{template "as_git" $}}
      {{end}}
      - url: https://{{.host}}/{{.repo}}.git/info/lfs/locks/verify
        path: '{{template "git_path" ".git"}}/info/lfs/locks/verify'
        fallback: true
        methods: POST
        params: {ref.name: {{template "short"}}, cursor: {{template "short"}}, limit: {{template "count"}}}
        {{template "as_git" .}}

  describe_repo:
    description: Read the repository's settings and labels, the account's profile and the server's features, as gh does first
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    with_any: ["*"]
    grants: |
      {{range split "/ /meta /user /rate_limit" " "}}
      - url: {{template "api" $}}{{.}}
        repository: {{json $.repo}}
      {{end}}
      {{define "paths"}}/labels(?:/.+)?|/topics{{end}}
      {{template "rest_reads" .}}
      {{template "graphql" .}}
        {{template "in_repo" .}}
        wire:
          format: graphql
          fields:
            {{$summary := "id databaseId name nameWithOwner url sshUrl description isPrivate hasIssuesEnabled hasWikiEnabled viewerPermission owner:Actor defaultBranchRef:Named"}}
            query: repository:Repository viewer:Viewer
            Viewer: login
            Repository: >-
              {{$summary}}
              parent:Parent templateRepository:Origin label:Label labels:Labels pullRequestTemplates:Template issueTemplates:Template
              homepageUrl openGraphImageUrl usesCustomOpenGraphImage mirrorUrl securityPolicyUrl createdAt pushedAt updatedAt archivedAt
              isBlankIssuesEnabled isSecurityPolicyEnabled hasProjectsEnabled hasDiscussionsEnabled isArchived isEmpty isFork
              isInOrganization isMirror isTemplate isUserConfigurationRepository visibility diskUsage deleteBranchOnMerge
              mergeCommitAllowed rebaseMergeAllowed squashMergeAllowed viewerCanAdminister viewerDefaultMergeMethod viewerHasStarred
              viewerSubscription forkCount stargazerCount watchers:Count issues:Count pullRequests:Count codeOfConduct:Document
              licenseInfo:Document contactLinks:Document fundingLinks:Document repositoryTopics:Topics primaryLanguage:Named
              languages:Languages milestones:Milestones latestRelease:Release
            Parent: {{$summary}}
            Origin: id name owner:Actor
            Template: filename name title about body
            Document: key name nickname spdxId about platform url
            Topics: nodes:Topic
            Topic: topic:Named
            Languages: edges:Language nodes:Named
            Language: size node:Named
            Milestones: pageInfo:Page nodes:Milestone
            Milestone: id number title description dueOn
            Release: name tagName url publishedAt
            {{template "common_views"}}
      {{template "graphql" .}}
        params: {__type.name: {content: true, max_bytes: 100, optional: true}}
        wire:
          format: graphql
          fields:
            query: __type:Type viewer:Viewer
            Viewer: login
            Type: name fields:Field inputFields:Named enumValues:Named
            Field: name args:Named
            Named: name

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
  {{/* GitHub fetches an image from any host when a page is viewed, so its URL could carry data there.
       The forms are HTML, an inline image within one paragraph, and a reference beside any definition. */}}
  {{define "no_images"}}excludes: '(?is)<(img|image|source|video)\b|!\[(\n?[^\n])*\n?\]\(|!\[.*\]:|\]:.*!\['{{end}}
  {{define "api"}}{{if eq .host "github.com"}}https://api.github.com{{else}}https://{{.host}}/api/v3{{end}}{{end}}
  {{define "repo_path"}}{{if ne .host "github.com"}}/api/v3{{end}}/repos/{{regexp .repo}}{{end}}
  {{define "owner"}}{{json (index (split .repo "/") 0)}}{{end}}
  {{define "name"}}{{json (index (split .repo "/") 1)}}{{end}}
  {{define "repository"}}repository(owner: {{template "owner" .}}, name: {{template "name" .}}){{end}}

  {{define "graphql" -}}
  - url: {{if eq .host "github.com"}}https://api.github.com/graphql{{else}}https://{{.host}}/api/graphql{{end}}
    methods: POST
    repository: {{json .repo}}
  {{- end}}

  {{define "in_repo" -}}
    params:
      repository.owner: {{template "owner" .}}
      repository.name: {{template "name" .}}
  {{- end}}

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

  {{/* Anyone can open a pull request from a fork's branch of the same name. */}}
  {{define "pr_id" -}}
          - name: the pull request
            query: '{ {{template "repository" .}} { pullRequests(headRefName: {{json .branch}}, last: 100) { nodes { id isCrossRepository } } } }'
            path: repository.pullRequests.nodes.id
            where: {isCrossRepository: "false"}
            changes: true
  {{- end}}

  {{/* An edge that can leave the repository leads to a view that has no way onward. */}}
  {{define "common_views" -}}
        Actor: id databaseId login name
        Named: name
        Count: totalCount
        Page: hasNextPage endCursor
        Labels: totalCount pageInfo:Page nodes:Label
        Label: id name description color
  {{- end}}

  {{define "thread_fields" -}}
          id number url title body state closed createdAt updatedAt closedAt author:Actor assignees:Actors assignedActors:Actors
          labels:Labels milestone:Milestone reactionGroups:Reactions comments:Comments projectCards:Cards projectItems:Items
  {{- end}}

  {{define "thread_views" -}}
        {{template "common_views"}}
        Actors: totalCount nodes:Actor
        Milestone: number title description dueOn
        Reactions: content users:Count
        Comments: totalCount pageInfo:Page nodes:Comment
        Comment: >-
          id url body author:Actor authorAssociation createdAt includesCreatedEdit isMinimized minimizedReason viewerDidAuthor
          reactionGroups:Reactions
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
        Oid: oid
        AutoMerge: authorEmail commitBody commitHeadline mergeMethod enabledAt enabledBy:Actor
        Files: totalCount pageInfo:Page nodes:File
        File: path additions deletions changeType
        Reviews: totalCount pageInfo:Page nodes:Review
        Review: id body state submittedAt author:Actor authorAssociation commit:Oid reactionGroups:Reactions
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
    description: Clone and fetch {{.repo}}
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    grants: |
      {{range $suffix := split ".git," ","}}
      - url: https://{{$.host}}/{{$.repo}}{{$suffix}}/info/refs
        params: {service: git-upload-pack}
        basic_user: x-access-token
        repository: {{json $.repo}}
      - url: https://{{$.host}}/{{$.repo}}{{$suffix}}/git-upload-pack
        methods: POST
        params: content
        basic_user: x-access-token
        repository: {{json $.repo}}
      {{end}}

  read_issues:
    description: Read the issues of {{.repo}}, and their comments
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    # Timelines, events and sub-issues are left out: over REST they quote other repositories' issues whole.
    grants: |
      - url: {{template "api" .}}/repos/{{.repo}}/**
        path: '{{template "repo_path" .}}/issues(?:/[0-9]+(?:/comments|/labels)?|/comments(?:/[0-9]+)?)?'
        repository: {{json .repo}}
      {{template "graphql" .}}
        {{template "in_repo" .}}
        wire:
          format: graphql
          fields:
            query: repository:Repository
            Repository: hasIssuesEnabled issue:Issue issueOrPullRequest:Issue issues:Issues
            Issues: totalCount pageInfo:Page nodes:Issue
            {{template "issue_views"}}
      {{if .issue}}
      {{template "graphql" .}}
        params: {node.id: the issue}
        wire:
          format: graphql
          fields:
            query: node:Issue
            {{template "issue_views"}}
          ids:
            node.id:
              {{template "issue_id" .}}
      {{end}}

  read_prs:
    description: Read the pull requests of {{.repo}}, with their reviews and checks
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    grants: |
      - url: {{template "api" .}}/repos/{{.repo}}/**
        path: '{{template "repo_path" .}}/pulls(?:/[0-9]+(?:/files|/commits|/comments|/reviews(?:/[0-9]+(?:/comments)?)?)?)?'
        repository: {{json .repo}}
      {{template "graphql" .}}
        {{template "in_repo" .}}
        wire:
          format: graphql
          fields:
            query: repository:Repository
            Repository: defaultBranchRef:Named pullRequest:PullRequest pullRequests:PullRequests
            PullRequests: totalCount pageInfo:Page nodes:PullRequest
            {{template "pr_views"}}
      {{if .branch}}
      {{template "graphql" .}}
        params: {node.id: the pull request}
        wire:
          format: graphql
          fields:
            query: node:PullRequest
            {{template "pr_views"}}
          ids:
            node.id:
              {{template "pr_id" .}}
      {{end}}

  push:
    description: Push to the branch {{.branch}}, and to no other ref
    effect: write
    legs: [external_comm]
    named: true
    needs: [branch]
    grants: |
      {{range $suffix := split ".git," ","}}
      - url: https://{{$.host}}/{{$.repo}}{{$suffix}}/git-receive-pack
        methods: POST
        params:
          ref: {{json (print "refs/heads/" $.branch)}}
          action: {one_of: [create, update]}
        wire: {format: git-receive-pack}
        basic_user: x-access-token
        repository: {{json $.repo}}
      {{end}}

  create_pr:
    description: Open a pull request from {{.branch}} into {{or .base "any branch"}}
    effect: write
    legs: [external_comm]
    named: true
    needs: [branch]
    grants: |
      {{$head := printf "{one_of: [%s, %s]}" (json .branch) (json (print (index (split .repo "/") 0) ":" .branch))}}
      {{$base := "{content: true, max_bytes: 255}"}}{{if .base}}{{$base = json .base}}{{end}}
      - url: {{template "api" .}}/repos/{{.repo}}/pulls
        methods: POST
        params:
          head: {{$head}}
          base: {{$base}}
          title: {content: true}
          body: {content: true, optional: true, {{template "no_images"}}}
          draft: {one_of: [true, false], optional: true}
          maintainer_can_modify: {one_of: [true, false], optional: true}
        repository: {{json .repo}}
      {{template "graphql" .}}
        params:
          createPullRequest.input.repositoryId: the repository
          createPullRequest.input.headRefName: {{$head}}
          createPullRequest.input.baseRefName: {{$base}}
          createPullRequest.input.title: {content: true}
          createPullRequest.input.body: {content: true, optional: true, {{template "no_images"}}}
          createPullRequest.input.draft: {one_of: [true, false], optional: true}
          createPullRequest.input.maintainerCanModify: {one_of: [true, false], optional: true}
        wire:
          format: graphql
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
        params: {body: {content: true, {{template "no_images"}}}}
        repository: {{json .repo}}
      {{end}}
      {{template "graphql" .}}
        params:
          addComment.input.subjectId: {one_of: [{{if .issue}}the issue, {{end}}{{if .branch}}the pull request{{end}}]}
          addComment.input.body: {content: true, {{template "no_images"}}}
        wire:
          format: graphql
          fields:
            mutation: addComment:Added
            Added: clientMutationId commentEdge:Edge
            Edge: node:Address
            Address: id url
          ids:
            addComment.input.subjectId:
              {{if .issue}}{{template "issue_id" .}}{{end}}
              {{if .branch}}{{template "pr_id" .}}{{end}}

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
    description: List the repository's refs, as git does before a push
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    with_any: [push]
    grants: |
      {{range $suffix := split ".git," ","}}
      - url: https://{{$.host}}/{{$.repo}}{{$suffix}}/info/refs
        params: {service: git-receive-pack}
        basic_user: x-access-token
        repository: {{json $.repo}}
      {{end}}

  describe_repo:
    description: Read the repository's name, default branch and labels, and the server's features, as gh does first
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    with_any: ["*"]
    grants: |
      - url: {{template "api" .}}/meta
        repository: {{json .repo}}
      {{template "graphql" .}}
        {{template "in_repo" .}}
        wire:
          format: graphql
          fields:
            {{$summary := "id databaseId name nameWithOwner url description isPrivate hasIssuesEnabled hasWikiEnabled viewerPermission owner:Actor defaultBranchRef:Named"}}
            query: repository:Repository viewer:Viewer
            Viewer: login
            Repository: >-
              {{$summary}}
              parent:Parent mergeCommitAllowed rebaseMergeAllowed squashMergeAllowed label:Label labels:Labels pullRequestTemplates:Template
            Parent: {{$summary}}
            Template: filename body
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

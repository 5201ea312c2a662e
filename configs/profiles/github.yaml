version: 2
description: One GitHub repository, with git and gh
credentials:
  github: {hosts: [github.com, api.github.com], env: [GH_TOKEN, GITHUB_TOKEN]}
credential: github

with:
  repo:
    description: The repository, as owner/name
    type: path
    required: true
    matches: '(?P<owner>[A-Za-z0-9_-]+)/(?P<name>[A-Za-z0-9._-]+)'
  branch: {description: The one branch that may be pushed and proposed, type: path, matches: '[A-Za-z0-9_][A-Za-z0-9._/+@-]*'}
  issue: {description: The number of the one issue that may be commented on, type: number, matches: '[1-9][0-9]{0,8}'}
  base: {description: The branch that the pull request must target, matches: '[A-Za-z0-9_][A-Za-z0-9._/+@-]*'}
  host: {description: "github.com, or an Enterprise server", type: host, default: github.com, matches: '[a-z0-9.-]+(:[0-9]+)?'}
default_allow: [clone, read_issues, read_prs]
headers: [Authorization, GraphQL-Features, Time-Zone]

define:
  # An Enterprise server has its APIs under /api.
  api_host: {if: {host: github.com}, then: api.github.com, else: '${host}'}
  api_path: {if: {host: github.com}, then: '', else: /api/v3}
  graphql_path: {if: {host: github.com}, then: /graphql, else: /api/graphql}
  api: https://${api_host}${api_path}
  git: https://${host}/${repo}

  # A grant's url names the repository. Its path does not, so that a Mission's entries share their patterns.
  repo_path: ${api_path}/repos/[^/]+/[^/]+
  numbered_path: ${api_path}/repositories/[0-9]+
  git_path: /[^/]+/[^/]+
  # With a colon, a ref names a branch of any fork.
  ref: '[^:%]+'

  repository: 'repository(owner: "${repo.owner}", name: "${repo.name}")'

  # GraphQL fields that several views have.
  thread_fields: >-
    id databaseId number url title body bodyText state closed locked createdAt updatedAt closedAt author:Actor authorAssociation
    assignees:Actors assignedActors:Actors repository:Home
    labels:Labels milestone:Milestone reactionGroups:Reactions comments:Comments projectCards:Cards projectItems:Items
  comment_fields: >-
    id databaseId fullDatabaseId url body bodyText author:Actor authorAssociation createdAt updatedAt publishedAt lastEditedAt
    includesCreatedEdit isMinimized minimizedReason viewerDidAuthor reactionGroups:Reactions

shared:
  # Rules for parameters.
  - &text {content: true}
  - &optional_text {content: true, optional: true}
  - &short {content: true, max_bytes: 255, optional: true}
  - &count {content: true, max_bytes: 10, optional: true}
  - &switch {one_of: [true, false], optional: true}
  # Each of these allows one name, in any case of its ASCII letters.
  - &owner {matches: '(?i)${repo.owner}', excludes: '[^ -~]', content: true}
  - &name {matches: '(?i)${repo.name}', excludes: '[^ -~]', content: true}
  - &head {matches: '(?i:${repo.owner}:)?${branch}', excludes: '[^ -~]', content: true}
  # read_issues covers the text of pull requests, but read_prs does not cover that of issues.
  - &search_text
    content: true
    excludes: {if: {operation: read_prs}, then: '(?i)\b(is|type):\S*issue'}
  - &search_scope
    - repo:${repo}
    - {if: {operation: read_prs}, then: 'is:pr type:pr review-requested:'}

  # GitHub ignores case in the names of owners and repositories.
  - &of_repo
    ignore_case: true
    repository: ${repo}

  # Git and Git LFS.
  - &as_git
    <<: *of_repo
    basic_user: x-access-token
  - &lfs_batch
    <<: *as_git
    url: ${git}.git/info/lfs/objects/batch
    path: ${git_path}\.git/info/lfs/objects/batch
    methods: POST
    lfs_batch: true
    fallback: true
    refusals: {at: params.operation, expected: true}
    params:
      operation: {if: {operation: clone}, then: download, else: upload}
      objects.oid: {matches: '[0-9a-f]{64}', content: true}
      objects.size: {min: 0, content: true}
      ref.name: *short
      transfers: *short
      hash_algo: {one_of: [sha256], optional: true}
  # The storage holds every repository's objects, so these grants cover what a batch answer named.
  - &lfs_action
    lfs_action: true
    headers: [X-Amz-*]
    fallback: true
    credential: ""

  # REST reads. Each operation narrows these two with a path.
  - &read_by_name
    <<: *of_repo
    url: ${api}/repos/${repo}/**
    fallback: true
  # The Link header names later pages by the repository's number.
  - &read_by_number
    url: ${api}/repositories/*/**
    fallback: true
    repository: ${repo}
    wire:
      format: rest
      path: ${api_path}/repositories/(?P<repository>[^/]+)(?:/.*)?
      lookups_at: ${graphql_path}
      ids:
        repository:
          - name: ${repo}
            query: '{ ${repository} { databaseId } }'
            path: repository.databaseId
  - &rest_search
    fallback: true
    refusals: {at: params, expected: true}
    repository: ${repo}
    params: {q: *search_text, page: *short, per_page: *short, sort: *short, order: *short, advanced_search: *short}
    wire: {format: rest, searches: {q: *search_scope}}

  # GraphQL calls.
  - &graphql
    url: https://${api_host}${graphql_path}
    methods: POST
    repository: ${repo}
  - &graphql_in_repo
    <<: *graphql
    params: {repository.owner: *owner, repository.name: *name}
  # gh asks for a repository, a search or both. GitHub requires both arguments of the first,
  # and the wire format requires the second's query.
  - &graphql_in_repo_or_search
    <<: *graphql
    refusals: {at: params.search, expected: true}
    params:
      repository.owner: {<<: *owner, optional: true}
      repository.name: {<<: *name, optional: true}
      search.query: {<<: *search_text, optional: true}
      search.type: {one_of: [ISSUE, ISSUE_ADVANCED], optional: true}
      search.first: *count
      search.last: *count
      search.after: *short
      search.before: *short

  # What a receipt says. GraphQL reports a failure under the status 200, with null for its data.
  - &opened {done: Opened a pull request, done_if: '"(?:html_)?url": ?"((?i:https://${host}/${repo})/pull/[0-9]+)"'}
  - &commented {done: Commented, done_if: &accepted '^\s*\{\s*(?:"data": ?\{\s*"\w+": ?\{|"(?:id|url|html_url)")'}
  - &edited {done: Edited the pull request, done_if: *accepted}
  - &replied {done: Answered a review, done_if: *accepted}
  - &labelled {done: Set the labels of the pull request, done_if: *accepted}

  # Lookups of the ids that a write may name.
  # Anyone can open a pull request from a fork's branch of the same name, so these leave forks out.
  - &pr_id
    - name: the pull request
      query: '{ ${repository} { pullRequests(headRefName: "${branch}", last: 100) { nodes { id isCrossRepository } } } }'
      path: repository.pullRequests.nodes.id
      where: {isCrossRepository: "false"}
      changes: true
  - &pr_number
    - name: the pull request from ${branch}
      query: '{ ${repository} { pullRequests(headRefName: "${branch}", last: 100) { nodes { number isCrossRepository } } } }'
      path: repository.pullRequests.nodes.number
      where: {isCrossRepository: "false"}
      changes: true
  # GitHub gives 100 threads at a time, so these two ask from both ends.
  - &thread_id
    for: {end: [last, first]}
    do:
      name: a review thread of the pull request
      query: >-
        { ${repository} { pullRequests(headRefName: "${branch}", last: 30) {
        nodes { isCrossRepository reviewThreads(${end}: 100) { nodes { id } } } } } }
      path: repository.pullRequests.nodes.reviewThreads.nodes.id
      where: {repository.pullRequests.nodes.isCrossRepository: "false"}
      changes: true
  - &review_comment_id
    for: {end: [last, first]}
    do:
      name: a review comment of the pull request
      query: >-
        { ${repository} { pullRequests(headRefName: "${branch}", last: 30) {
        nodes { isCrossRepository reviewThreads(${end}: 100) { nodes { comments(first: 30) { nodes { fullDatabaseId } } } } } } } }
      path: repository.pullRequests.nodes.reviewThreads.nodes.comments.nodes.fullDatabaseId
      where: {repository.pullRequests.nodes.isCrossRepository: "false"}
      changes: true
  # The wire format of a REST write whose URL has the pull request's number.
  - &on_own_pr
    format: rest
    markdown: [body]
    lookups_at: ${graphql_path}
    ids: {number: *pr_number}

  # GraphQL views. An edge that can leave the repository leads to a view that has no way onward.
  - &common_views
    Actor: id databaseId login name
    Named: name
    Count: totalCount
    Page: hasNextPage endCursor hasPreviousPage startCursor
    Labels: totalCount pageInfo:Page nodes:Label
    Label: id name description color url isDefault createdAt updatedAt
  - &thread_views
    <<: *common_views
    Home: id databaseId name nameWithOwner viewerPermission
    Actors: totalCount nodes:Actor
    Milestone: number title description dueOn
    Reactions: content users:Count
    Comments: totalCount pageInfo:Page nodes:Comment edges:CommentEdge
    CommentEdge: cursor node:Comment
    Comment: ${comment_fields}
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
  - &issue_views
    <<: *thread_views
    Issue: >-
      ${thread_fields}
      stateReason isPinned issueType:Label parent:Link subIssues:Links subIssuesSummary:Progress blockedBy:Links blocking:Links
      closedByPullRequestsReferences:Links
    Progress: total completed percentCompleted
  - &pr_views
    <<: *thread_views
    PullRequest: >-
      ${thread_fields}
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
      ${comment_fields}
      path line startLine originalLine originalStartLine position originalPosition diffHunk outdated state subjectType
      commit:Oid originalCommit:Oid replyTo:ReviewComment pullRequestReview:Review
    Oid: oid abbreviatedOid
    AutoMerge: authorEmail commitBody commitHeadline mergeMethod enabledAt enabledBy:Actor
    Files: totalCount pageInfo:Page nodes:File
    File: path additions deletions changeType
    Reviews: totalCount pageInfo:Page nodes:Review
    Review: >-
      ${comment_fields}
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

operations:
  clone:
    description: Clone and fetch ${repo}, and read its files, commits and releases
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    define:
      paths:
        - '' # the repository itself, whose answer holds a token that can clone it
        - /(?:contents|readme)(?:/.*)?
        - /(?:commits|branches)(?:/[^:%/]+)?
        - /compare/${ref}
        - /tags
        - /languages
        - /license
        - /git/(?:blobs|commits|tags|trees|ref|refs|matching-refs)/${ref}
        - /releases(?:/[0-9]+(?:/assets)?|/latest|/tags/.+)?
    grants:
      # Git takes a repository's URL with .git and without.
      - &list_for_fetch
        <<: *as_git
        url: ${git}.git/info/refs
        path: ${git_path}\.git/info/refs
        params: {service: git-upload-pack}
      - &fetch
        <<: *as_git
        url: ${git}.git/git-upload-pack
        path: ${git_path}\.git/git-upload-pack
        methods: POST
        params: content
      - <<: *list_for_fetch
        url: ${git}/info/refs
        path: ${git_path}/info/refs
      - <<: *fetch
        url: ${git}/git-upload-pack
        path: ${git_path}/git-upload-pack

      - *lfs_batch
      - if: {host: github.com}
        then:
          <<: *lfs_action
          url: https://github-cloud.githubusercontent.com/**
          methods: GET

      - <<: *read_by_name
        path: ${repo_path}${paths}
        refusals: {at: params, expected: true}
        params: &read_params
          ref: {<<: *short, excludes: '[:%]'}
          sha: {<<: *short, excludes: '[:%]'}
          path: *short
          author: *short
          committer: *short
          since: *short
          until: *short
          protected: *short
          recursive: *short
          page: *short
          per_page: *short
      - <<: *read_by_number
        path: ${numbered_path}${paths}
        refusals: {at: params, expected: true}
        params: *read_params
      # What follows a slash may be another endpoint, such as a branch's protection, so only this
      # branch may have one. Clients send it as it is, or as %2F.
      - if: branch
        then:
          for: {kind: [commits, branches], spelling: ['${branch}', '${branch.segment}']}
          do:
            <<: *of_repo
            url: ${api}/repos/${repo}/${kind}/${spelling}
            fallback: true
            params: {page: *short, per_page: *short}
      - <<: *rest_search
        url: ${api}/search/code
      - <<: *rest_search
        url: ${api}/search/commits

      - <<: *graphql_in_repo
        wire:
          format: graphql
          fields:
            <<: *common_views
            query: repository:Repository
            Repository: release:Release releases:Releases
            Releases: totalCount pageInfo:Page nodes:Release
            Release: databaseId name tagName url description isDraft isLatest isPrerelease immutable createdAt publishedAt

  read_issues:
    description: Read and search the issues of ${repo}, and their comments
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    define:
      # Timelines, events and sub-issues are left out: over REST they quote other repositories' issues whole.
      paths:
        - /issues(?:/[0-9]+(?:/comments|/labels)?|/comments(?:/[0-9]+)?)?
        - /milestones(?:/[0-9]+)?
    grants:
      - <<: *read_by_name
        path: ${repo_path}${paths}
      - <<: *read_by_number
        path: ${numbered_path}${paths}
      - <<: *rest_search
        url: ${api}/search/issues

      - <<: *graphql_in_repo_or_search
        wire:
          format: graphql
          searches: {search.query: *search_scope}
          fields:
            <<: *issue_views
            query: repository:Repository search:Issues
            Repository: id name nameWithOwner hasIssuesEnabled issue:Issue issueOrPullRequest:Issue issues:Issues
            Issues: totalCount issueCount pageInfo:Page nodes:Issue edges:IssueEdge
            IssueEdge: cursor node:Issue
      - <<: *graphql
        params: {node.id: an issue or pull request of the repository}
        wire:
          format: graphql
          fields:
            <<: *issue_views
            query: node:Issue
          ids:
            node.id:
              - name: an issue or pull request of the repository
                # The agent's id is sent, so it must begin as an issue's or a pull request's does.
                # Older ids are base64 of "05:Issue" or "011:PullRequest", and a number.
                form: '(?:I_|MDU6SXNzdW|PR_|MDExOlB1bGxSZXF1ZXN0)[\w=-]{1,32}'
                query: >-
                  query($id: ID!) { ${repository} { id }
                  node(id: $id) { ... on Issue { repository { id } } ... on PullRequest { repository { id } } } }
                path: node.repository.id
                equals: repository.id

  read_prs:
    description: Read and search the pull requests of ${repo}, with their reviews and checks
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    define:
      paths:
        - /pulls(?:/[0-9]+(?:/files|/commits|/comments|/requested_reviewers|/reviews(?:/[0-9]+(?:/comments)?)?)?|/comments(?:/[0-9]+)?)?
        - /commits/[0-9a-f]+/pulls
    grants:
      - <<: *read_by_name
        path: ${repo_path}${paths}
      - <<: *read_by_number
        path: ${numbered_path}${paths}
      - <<: *rest_search
        url: ${api}/search/issues

      - <<: *graphql_in_repo_or_search
        wire:
          format: graphql
          searches: {search.query: *search_scope}
          fields:
            <<: *pr_views
            query: repository:Repository search:PullRequests
            Repository: id name nameWithOwner defaultBranchRef:Named pullRequest:PullRequest pullRequests:PullRequests
            PullRequests: totalCount issueCount pageInfo:Page nodes:PullRequest edges:PullRequestEdge
            PullRequestEdge: cursor node:PullRequest
      - <<: *graphql
        params: {node.id: a pull request of the repository}
        wire:
          format: graphql
          fields:
            <<: *pr_views
            query: node:PullRequest
          ids:
            node.id:
              - name: a pull request of the repository
                form: '(?:PR_|MDExOlB1bGxSZXF1ZXN0)[\w=-]{1,32}'
                query: 'query($id: ID!) { ${repository} { id } node(id: $id) { ... on PullRequest { repository { id } } } }'
                path: node.repository.id
                equals: repository.id

  read_ci:
    description: Read the workflow runs, logs, artifacts, checks and statuses of ${repo}
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    define:
      actions:
        - runs(?:/[0-9]+(?:/attempts/[0-9]+)?(?:/jobs|/logs|/artifacts)?)?
        - jobs/[0-9]+(?:/logs)?
        - workflows(?:/[\w.-]+(?:/runs)?)?
        - artifacts(?:/[0-9]+(?:/zip)?)?
      paths:
        - /actions/${actions}
        - /check-runs/[0-9]+(?:/annotations)?
        - /check-suites/[0-9]+(?:/check-runs)?
        - /commits/${ref}/(?:check-runs|check-suites|status|statuses)
        - /statuses/${ref}
      # Logs and artifacts are redirected. Anyone can open an account on Azure's storage, so GitHub's own are listed.
      storage:
        - results-receiver.actions.githubusercontent.com
        - '*.actions.githubusercontent.com'
        - for: {n: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]}
          do: productionresultssa${n}.blob.core.windows.net
    grants:
      - <<: *read_by_name
        path: ${repo_path}${paths}
        follow: {if: {host: github.com}, then: '${storage}'}
      - <<: *read_by_number
        path: ${numbered_path}${paths}
        follow: {if: {host: github.com}, then: '${storage}'}

  push:
    description: Push to the branch ${branch}, and to no other ref
    effect: write
    legs: [external_comm]
    named: true
    needs: [branch]
    grants:
      - &push
        <<: *as_git
        url: ${git}.git/git-receive-pack
        path: ${git_path}\.git/git-receive-pack
        methods: POST
        params:
          ref: refs/heads/${branch}
          action: {one_of: [create, update]}
        wire: {format: git-receive-pack}
        done: Pushed the branch ${branch}
        done_if: ok refs/heads/${branch}\n
      - <<: *push
        url: ${git}/git-receive-pack
        path: ${git_path}/git-receive-pack

  push_lfs:
    description: Upload Git LFS objects to ${repo}
    effect: write
    legs: [external_comm]
    named: true
    grants:
      - *lfs_batch
      - if: {host: github.com}
        then:
          - <<: *lfs_action
            url: https://github-cloud.s3.amazonaws.com/**
            methods: PUT
            params: content
          - <<: *lfs_action
            url: https://lfs.github.com/**
            methods: POST
            params: content

  create_pr:
    description:
      if: base
      then: Open a pull request from ${branch} into ${base}
      else: Open a pull request from ${branch} into any branch
    effect: write
    legs: [external_comm]
    named: true
    needs: [branch]
    grants:
      - <<: [*of_repo, *opened]
        url: ${api}/repos/${repo}/pulls
        methods: POST
        params:
          head: *head
          base: &base {if: base, then: '${base}', else: {content: true, max_bytes: 255}}
          title: *text
          body: *optional_text
          draft: *switch
          maintainer_can_modify: *switch
        wire: {format: rest, markdown: [body]}
      - <<: [*graphql, *opened]
        params:
          createPullRequest.input.repositoryId: the repository
          createPullRequest.input.headRefName: *head
          createPullRequest.input.baseRefName: *base
          createPullRequest.input.title: *text
          createPullRequest.input.body: *optional_text
          createPullRequest.input.draft: *switch
          createPullRequest.input.maintainerCanModify: *switch
        wire:
          format: graphql
          markdown: [createPullRequest.input.body]
          fields:
            mutation: createPullRequest:Created
            Created: clientMutationId pullRequest:Address
            Address: id number url
          ids:
            createPullRequest.input.repositoryId:
              - name: the repository
                query: '{ ${repository} { id } }'
                path: repository.id

  comment:
    description:
      if: {all: [issue, branch]}
      then: Comment on issue ${issue}, and on the pull request from ${branch}
      else: {if: issue, then: 'Comment on issue ${issue}', else: 'Comment on the pull request from ${branch}'}
    effect: write
    legs: [external_comm]
    named: true
    refuse:
      - {if: {not: [issue, branch]}, problem: comment needs issue or branch, remedy: add one under with}
    grants:
      - if: issue
        then:
          <<: [*of_repo, *commented]
          url: ${api}/repos/${repo}/issues/${issue}/comments
          methods: POST
          params: {body: *text}
          wire: {format: rest, markdown: [body]}
      - if: branch
        then:
          <<: [*of_repo, *commented]
          url: ${api}/repos/${repo}/issues/*/comments
          methods: POST
          fallback: true
          params: {body: *text}
          wire:
            <<: *on_own_pr
            path: ${repo_path}/issues/(?P<number>[0-9]+)/comments
      - <<: [*graphql, *commented]
        params:
          addComment.input.subjectId:
            one_of:
              - {if: issue, then: the issue}
              - {if: branch, then: the pull request}
          addComment.input.body: *text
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
              - if: issue
                then:
                  name: the issue
                  query: '{ ${repository} { issueOrPullRequest(number: ${issue}) { ... on Issue { id } ... on PullRequest { id } } } }'
                  path: repository.issueOrPullRequest.id
              - {if: branch, then: *pr_id}

  edit_pr:
    description: Change the title and text of the pull request from ${branch}, and mark it as ready or as a draft
    effect: write
    legs: [external_comm]
    named: true
    needs: [branch]
    define:
      edited: id number url title isDraft
    grants:
      - <<: [*of_repo, *edited]
        url: ${api}/repos/${repo}/pulls/*
        methods: PATCH
        params: {title: *optional_text, body: *optional_text}
        wire:
          <<: *on_own_pr
          path: ${repo_path}/pulls/(?P<number>[0-9]+)
      - <<: [*graphql, *edited]
        params:
          updatePullRequest.input.pullRequestId: the pull request
          updatePullRequest.input.title: *optional_text
          updatePullRequest.input.body: *optional_text
        wire:
          format: graphql
          markdown: [updatePullRequest.input.body]
          fields:
            mutation: updatePullRequest:Updated
            Updated: clientMutationId pullRequest:PullRequest
            PullRequest: ${edited}
          ids:
            updatePullRequest.input.pullRequestId: *pr_id
      - for: {mutation: [markPullRequestReadyForReview, convertPullRequestToDraft]}
        do:
          <<: [*graphql, *edited]
          params:
            ${mutation}.input.pullRequestId: the pull request
          wire:
            format: graphql
            fields:
              mutation: ${mutation}:Updated
              Updated: clientMutationId pullRequest:PullRequest
              PullRequest: ${edited}
            ids:
              ${mutation}.input.pullRequestId: *pr_id

  reply_to_review:
    description: Reply to the review comments of the pull request from ${branch}, and resolve or reopen their threads
    effect: write
    legs: [external_comm]
    named: true
    needs: [branch]
    grants:
      - <<: [*of_repo, *replied]
        url: ${api}/repos/${repo}/pulls/*/comments
        methods: POST
        params:
          body: *text
          in_reply_to: a review comment of the pull request
        wire:
          <<: *on_own_pr
          path: ${repo_path}/pulls/(?P<number>[0-9]+)/comments
          ids: {number: *pr_number, in_reply_to: *review_comment_id}
      - <<: [*of_repo, *replied]
        url: ${api}/repos/${repo}/pulls/*/comments/*/replies
        methods: POST
        params: {body: *text}
        wire:
          <<: *on_own_pr
          path: ${repo_path}/pulls/(?P<number>[0-9]+)/comments/(?P<comment>[0-9]+)/replies
          ids: {number: *pr_number, comment: *review_comment_id}
      - <<: [*graphql, *replied]
        params:
          addPullRequestReviewThreadReply.input.pullRequestReviewThreadId: a review thread of the pull request
          addPullRequestReviewThreadReply.input.body: *text
        wire:
          format: graphql
          markdown: [addPullRequestReviewThreadReply.input.body]
          fields:
            mutation: addPullRequestReviewThreadReply:Added
            Added: clientMutationId comment:Comment
            Comment: id databaseId fullDatabaseId url body createdAt
          ids:
            addPullRequestReviewThreadReply.input.pullRequestReviewThreadId: *thread_id
      - for: {mutation: [resolveReviewThread, unresolveReviewThread]}
        do:
          <<: [*graphql, *replied]
          params:
            ${mutation}.input.threadId: a review thread of the pull request
          wire:
            format: graphql
            fields:
              mutation: ${mutation}:Updated
              Updated: clientMutationId thread:Thread
              Thread: id isResolved
            ids:
              ${mutation}.input.threadId: *thread_id

  # Not part of create_pr, because a label can start a workflow or a merge.
  label_pr:
    description: Set the labels of the pull request from ${branch}
    effect: write
    legs: [external_comm]
    named: true
    needs: [branch]
    grants:
      - <<: [*graphql, *labelled]
        params:
          updatePullRequest.input.pullRequestId: the pull request
          updatePullRequest.input.labelIds: {content: true, max_bytes: 255}
        wire:
          format: graphql
          fields:
            mutation: updatePullRequest:Updated
            Updated: clientMutationId
          ids:
            updatePullRequest.input.pullRequestId: *pr_id

  list_refs:
    description: List the repository's refs and LFS locks, as git does before a push
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    with_any: [push]
    grants:
      - &list_for_push
        <<: *as_git
        url: ${git}.git/info/refs
        path: ${git_path}\.git/info/refs
        params: {service: git-receive-pack}
      - <<: *list_for_push
        url: ${git}/info/refs
        path: ${git_path}/info/refs
      - <<: *as_git
        url: ${git}.git/info/lfs/locks/verify
        path: ${git_path}\.git/info/lfs/locks/verify
        methods: POST
        fallback: true
        params: {ref.name: *short, cursor: *short, limit: *count}

  describe_repo:
    description: Read the repository's settings and labels, the account's profile and the server's features, as gh does first
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    with_any: ["*"]
    define:
      paths:
        - /labels(?:/.+)?
        - /topics
      summary: >-
        id databaseId name nameWithOwner url sshUrl description isPrivate hasIssuesEnabled hasWikiEnabled viewerPermission
        owner:Actor defaultBranchRef:Named
    grants:
      - for: {endpoint: [/, /meta, /user, /rate_limit]}
        do:
          url: ${api}${endpoint}
          repository: ${repo}
      - <<: *read_by_name
        path: ${repo_path}${paths}
      - <<: *read_by_number
        path: ${numbered_path}${paths}

      - <<: *graphql_in_repo
        wire:
          format: graphql
          fields:
            <<: *common_views
            query: repository:Repository viewer:Viewer
            Viewer: login
            Repository: >-
              ${summary}
              parent:Parent templateRepository:Origin label:Label labels:Labels pullRequestTemplates:Template issueTemplates:Template
              homepageUrl openGraphImageUrl usesCustomOpenGraphImage mirrorUrl securityPolicyUrl createdAt pushedAt updatedAt archivedAt
              isBlankIssuesEnabled isSecurityPolicyEnabled hasProjectsEnabled hasDiscussionsEnabled isArchived isEmpty isFork
              isInOrganization isMirror isTemplate isUserConfigurationRepository visibility diskUsage deleteBranchOnMerge
              mergeCommitAllowed rebaseMergeAllowed squashMergeAllowed viewerCanAdminister viewerDefaultMergeMethod viewerHasStarred
              viewerSubscription forkCount stargazerCount watchers:Count issues:Count pullRequests:Count codeOfConduct:Document
              licenseInfo:Document contactLinks:Document fundingLinks:Document repositoryTopics:Topics primaryLanguage:Named
              languages:Languages milestones:Milestones latestRelease:Release
            Parent: ${summary}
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
      - <<: *graphql
        params: {__type.name: {content: true, max_bytes: 100, optional: true}}
        wire:
          format: graphql
          fields:
            query: __type:Type viewer:Viewer
            Viewer: login
            Type: name fields:Field inputFields:Named enumValues:Named
            Field: name args:Named
            Named: name

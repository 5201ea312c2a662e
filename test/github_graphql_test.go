package test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
)

const githubIssueTitle = "The widget is broken"

// githubObject is a node of the mock's graph. A field that it lacks is null.
type githubObject = map[string]any

type githubResolver func(arguments githubObject) any

func githubPage(nodes ...githubObject) githubObject {
	edges := []githubObject{}
	for _, node := range nodes {
		edges = append(edges, githubObject{"node": node})
	}
	return githubObject{"nodes": nodes, "edges": edges, "totalCount": len(nodes), "issueCount": len(nodes), "pageInfo": githubObject{"hasNextPage": false}}
}

func githubIssue(number any) githubObject {
	return githubObject{
		"__typename": "Issue", "id": fmt.Sprint("I_", number), "number": number, "title": githubIssueTitle, "body": "Please fix it.",
		"state": "OPEN", "author": githubObject{"login": "stranger"}, "url": fmt.Sprint("https://github.com/acme/widgets/issues/", number),
		"repository": githubObject{"id": "R_widgets"},
		// A second page makes gh ask for the issue by its id.
		"comments": githubResolver(func(arguments githubObject) any {
			if arguments["after"] != nil {
				return githubPage(githubObject{"body": "The second page"})
			}
			page := githubPage(githubObject{"body": "The first page"})
			page["pageInfo"] = githubObject{"hasNextPage": true, "endCursor": "1"}
			return page
		}),
	}
}

func githubPull(id string, number int, head any, fromFork bool) githubObject {
	check := githubObject{"__typename": "CheckRun", "name": "unit-tests", "status": "COMPLETED", "conclusion": "SUCCESS"}
	remark := githubObject{"databaseId": 3000000000 + number, "fullDatabaseId": fmt.Sprint(3000000000 + number), "body": githubReviewComment}
	thread := githubObject{"id": fmt.Sprint("RT_", number), "isResolved": false, "path": "widget.txt", "comments": githubPage(remark)}
	owner := map[bool]string{false: "acme", true: "stranger"}[fromFork]
	return githubObject{
		"__typename": "PullRequest", "id": id, "number": number, "title": "Fix the widget", "state": "OPEN",
		"url": fmt.Sprint("https://github.com/acme/widgets/pull/", number), "baseRefName": "main", "headRefName": head,
		"repository": githubObject{"id": "R_widgets"}, "comments": githubIssue(number)["comments"],
		"isCrossRepository": fromFork, "headRepositoryOwner": githubObject{"login": owner},
		"headRepository": githubObject{"name": "widgets", "owner": githubObject{"login": owner}}, "reviewThreads": githubPage(thread),
		"commits": githubPage(githubObject{"commit": githubObject{"statusCheckRollup": githubObject{"contexts": githubPage(check)}}}),
	}
}

func (m *githubMock) pullWith(field string, value any) any {
	for _, pull := range m.pulls {
		if fmt.Sprint(pull[field]) == fmt.Sprint(value) {
			return pull
		}
	}
	return nil
}

func (m *githubMock) queryRoot() githubObject {
	issue := githubResolver(func(arguments githubObject) any { return githubIssue(arguments["number"]) })
	label := githubObject{"id": "L_bug", "name": "bug"}
	release := githubObject{"name": "The first release", "tagName": "v1.0.0", "createdAt": githubTime, "publishedAt": githubTime}
	return githubObject{
		// These make gh use its newest queries.
		"__type": githubObject{
			"fields":     []githubObject{{"name": "isDraft"}, {"name": "stateReason"}, {"name": "checkRunCount"}, {"name": "event"}, {"name": "immutable"}},
			"enumValues": []githubObject{{"name": "ISSUE_ADVANCED"}},
		},
		"search": githubResolver(func(arguments githubObject) any {
			if strings.Contains(fmt.Sprint(arguments["query"]), "type:issue") {
				return githubPage(githubIssue(42))
			}
			return githubPage(m.pulls...)
		}),
		"viewer": githubObject{"login": "agent"},
		"node": githubResolver(func(arguments githubObject) any {
			switch arguments["id"] {
			case "I_42":
				return githubIssue(42)
			case "I_43", "MDU6SXNzdWU0Mw==":
				return githubIssue(43)
			case "I_elsewhere":
				return githubObject{"__typename": "Issue", "repository": githubObject{"id": "R_secrets"}}
			case "PR_elsewhere":
				return githubObject{"__typename": "PullRequest", "repository": githubObject{"id": "R_secrets"}}
			case "I_discussion":
				return githubObject{"__typename": "Discussion", "repository": githubObject{"id": "R_widgets"}}
			}
			return m.pullWith("id", arguments["id"])
		}),
		"repository": githubResolver(func(arguments githubObject) any {
			return githubObject{
				"__typename": "Repository", "id": "R_" + strings.ToLower(fmt.Sprint(arguments["name"])), "name": arguments["name"],
				"databaseId": 1001, "releases": githubPage(release),
				"owner": githubObject{"login": arguments["owner"]}, "defaultBranchRef": githubObject{"name": "main"},
				"hasIssuesEnabled": true, "viewerPermission": "WRITE", "label": label, "labels": githubPage(label),
				"issue": issue, "issueOrPullRequest": issue, "issues": githubPage(githubIssue(42), githubIssue(43)),
				"pullRequests": githubPage(m.pulls...),
				"pullRequest":  githubResolver(func(arguments githubObject) any { return m.pullWith("number", arguments["number"]) }),
			}
		}),
	}
}

// mutate notes any mutation, known or not.
func (m *githubMock) mutate(name string, arguments githubObject) any {
	input, _ := arguments["input"].(githubObject)
	effect := name
	for _, key := range []string{"repositoryId", "headRefName", "baseRefName", "subjectId", "pullRequestId", "labelIds", "threadId", "pullRequestReviewThreadId"} {
		if value, given := input[key]; given {
			effect += fmt.Sprint(" ", value)
		}
	}
	m.effects = append(m.effects, effect)
	if name == "createPullRequest" {
		m.pulls = append(m.pulls, githubPull("PR_44", 44, input["headRefName"], false))
	}
	if pull, found := m.pullWith("id", input["pullRequestId"]).(githubObject); found && name != "updatePullRequest" {
		pull["isDraft"] = name == "convertPullRequestToDraft"
	}
	comment := githubObject{"url": "https://github.com/acme/widgets/issues/42#issuecomment-1"}
	return githubObject{"pullRequest": m.pulls[len(m.pulls)-1], "commentEdge": githubObject{"node": comment}}
}

func (m *githubMock) execute(body io.Reader) githubObject {
	var request struct {
		Query     string
		Variables githubObject
	}
	_ = json.NewDecoder(body).Decode(&request) // a bad body leaves no operation
	document, err := parser.ParseQuery(&ast.Source{Input: request.Query})
	if err != nil || len(document.Operations) == 0 {
		return githubObject{"errors": []githubObject{{"message": "no operation"}}}
	}
	call, root, operation := githubCall{document, request.Variables}, m.queryRoot(), document.Operations[0]
	for _, selection := range operation.SelectionSet {
		if field, ok := selection.(*ast.Field); ok && operation.Operation == ast.Mutation {
			root[field.Name] = githubResolver(func(arguments githubObject) any { return m.mutate(field.Name, arguments) })
		}
	}
	return githubObject{"data": call.project(root, operation.SelectionSet)}
}

type githubCall struct {
	document  *ast.QueryDocument
	variables githubObject
}

// project returns just what was selected, since gh refuses anything more.
func (c githubCall) project(value any, set ast.SelectionSet) any {
	switch value := value.(type) {
	case []githubObject:
		list := []any{}
		for _, item := range value {
			list = append(list, c.project(item, set))
		}
		return list
	case githubObject:
		return c.fields(value, set)
	}
	return value
}

func (c githubCall) fields(object githubObject, set ast.SelectionSet) githubObject {
	result := githubObject{}
	for _, selection := range set {
		switch s := selection.(type) {
		case *ast.FragmentSpread:
			maps.Copy(result, c.fields(object, c.document.Fragments.ForName(s.Name).SelectionSet))
		case *ast.InlineFragment:
			if object["__typename"] == s.TypeCondition {
				maps.Copy(result, c.fields(object, s.SelectionSet))
			}
		case *ast.Field:
			value := object[s.Name]
			if resolve, ok := value.(githubResolver); ok {
				arguments := githubObject{}
				for _, argument := range s.Arguments {
					arguments[argument.Name], _ = argument.Value.Value(c.variables) // a bad literal is null
				}
				value = resolve(arguments)
			}
			result[s.Alias] = c.project(value, s.SelectionSet)
		}
	}
	return result
}

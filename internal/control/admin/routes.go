package admin

import (
	_ "embed"
	"net/http"

	"github.com/egress-pep/egress-pep/permits"
)

//go:embed openapi.yaml
var openAPI []byte

// route is one operation. A test checks that the table and openapi.yaml agree.
type route struct {
	// name is the operationId, and labels the route in metrics and logs.
	name         string
	method, path string
	// role is the least that may call it.
	role permits.Role
	// query lists its parameters. Any other is refused.
	query  []string
	handle func(*server, *call) error
}

// routes is a function so that a process which serves none pays nothing for them.
func routes() []route {
	const (
		get, post               = http.MethodGet, http.MethodPost
		viewer, approver, admin = permits.Viewer, permits.Approver, permits.Admin
	)
	paged := func(filters ...string) []string { return append(filters, "after", "limit", "order") }
	recordFilters := []string{"mission", "descendants", "type", "outcome", "reason", "host", "evaluation_id"}
	pageQuery, streamQuery := paged(append([]string{"since", "until"}, recordFilters...)...), append([]string{"after"}, recordFilters...)
	return []route{
		{"whoAmI", get, "/v1/whoami", viewer, nil, (*server).whoAmI},
		{"getStatus", get, "/v1/status", viewer, nil, (*server).status},
		{"getScope", get, "/v1/scope", viewer, nil, (*server).scope},
		{"getCA", get, "/v1/ca", viewer, nil, (*server).ca},
		{"getOpenAPI", get, "/v1/openapi.yaml", viewer, nil, (*server).describeAPI},
		{"getMetrics", get, "/metrics", viewer, nil, (*server).metrics},

		{"listMissions", get, "/v1/missions", viewer, paged("state", "parent", "family", "root", "tainted", "subject", "text", "labels"), (*server).listMissions},
		{"createMission", post, "/v1/missions", admin, []string{"parent", "source", "file_name", "ca_path"}, (*server).createMission},
		{"getMission", get, "/v1/missions/{id}", viewer, nil, (*server).showMission},
		{"getReceipt", get, "/v1/missions/{id}/receipt", viewer, nil, (*server).showReceipt},
		{"allow", post, "/v1/missions/{id}/allow", admin, nil, (*server).allow},
		{"replaceMission", post, "/v1/missions/{id}/replace", admin, []string{"file_name"}, (*server).replaceMission},
		{"suspendMission", post, "/v1/missions/{id}/suspend", admin, nil, act((*permits.Authority).Suspend)},
		{"resumeMission", post, "/v1/missions/{id}/resume", admin, nil, act((*permits.Authority).Resume)},
		{"revokeMission", post, "/v1/missions/{id}/revoke", admin, nil, act((*permits.Authority).Revoke)},
		{"completeMission", post, "/v1/missions/{id}/complete", admin, nil, act((*permits.Authority).Complete)},
		{"heartbeat", post, "/v1/missions/{id}/heartbeat", admin, nil, (*server).heartbeat},
		{"revokeAll", post, "/v1/revoke-all", admin, nil, (*server).revokeAll},
		{"taintMission", post, "/v1/missions/{id}/taint", admin, nil, (*server).taint},
		{"trustValue", post, "/v1/missions/{id}/trust", admin, nil, (*server).trust},
		{"issuePermit", post, "/v1/missions/{id}/permits", admin, nil, (*server).issuePermit},

		{"listApprovals", get, "/v1/approvals", viewer, paged("state", "mission"), (*server).listApprovals},
		// A held request has what the agent would send, which may be private data.
		{"getApproval", get, "/v1/approvals/{id}", approver, []string{"content"}, (*server).showApproval},
		{"approve", post, "/v1/approvals/{id}/approve", approver, []string{"for", "whole_host"}, (*server).approve},
		{"deny", post, "/v1/approvals/{id}/deny", approver, nil, act((*permits.Authority).Deny)},

		{"listDecisions", get, "/v1/decisions", viewer, pageQuery, listRecords(decisionTypes)},
		{"countDecisions", get, "/v1/decisions/counts", viewer, []string{"mission", "descendants", "outcome", "host", "seconds"}, (*server).countDecisions},
		{"getActivity", get, "/v1/decisions/activity", viewer, []string{"missions"}, (*server).showActivity},
		{"streamDecisions", get, "/v1/decisions/stream", viewer, streamQuery, streamRecords(decisionTypes)},
		{"listRecords", get, "/v1/audit/records", viewer, pageQuery, listRecords(nil)},
		{"streamRecords", get, "/v1/audit/stream", viewer, streamQuery, streamRecords(nil)},
		{"verifyChain", get, "/v1/audit/chain", viewer, nil, (*server).verifyChain},
	}
}

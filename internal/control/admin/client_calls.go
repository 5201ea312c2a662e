package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"

	strictjson "github.com/go-json-experiment/json"

	"github.com/egress-pep/egress-pep/internal/authoring/scope"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/receipt"
	"github.com/egress-pep/egress-pep/internal/run/question"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// pathSegment escapes an id, so that it cannot lead to another route. It changes no valid id.
func pathSegment(id string) string {
	if strings.Trim(id, "./") == "" {
		return url.PathEscape(strconv.Quote(id))
	}
	return url.PathEscape(id)
}

func missionPath(id, below string) string  { return "/v1/missions/" + pathSegment(id) + below }
func approvalPath(id, below string) string { return "/v1/approvals/" + pathSegment(id) + below }

// eachPage reads a list to its end. use returns its page's Next.
func eachPage[P any](ctx context.Context, c *Client, path string, query url.Values, use func(P) (next string, err error)) error {
	query.Set("limit", strconv.Itoa(permits.MaxPage))
	for {
		page, err := get[P](ctx, c, path, query)
		if err != nil {
			return err
		}
		next, err := use(page)
		if err != nil || next == "" {
			return err
		}
		query.Set("after", next)
	}
}

// WhoAmI returns what the server knows the token as.
func (c *Client) WhoAmI(ctx context.Context) (Caller, error) {
	return get[Caller](ctx, c, "/v1/whoami", nil)
}

// Require fails now, where a later call would fail for want of a role.
func (c *Client) Require(ctx context.Context, role permits.Role) error {
	caller, err := c.WhoAmI(ctx)
	if err == nil && !caller.Role.Includes(role) {
		return lacksRole(caller, role)
	}
	return err
}

// Scope returns the server's scope statement.
func (c *Client) Scope(ctx context.Context) (scope.Statement, error) {
	return get[scope.Statement](ctx, c, "/v1/scope", nil)
}

// CA returns the certificate that sandboxes must trust, in PEM.
func (c *Client) CA(ctx context.Context) ([]byte, error) {
	ca, err := get[CA](ctx, c, "/v1/ca", nil)
	return []byte(ca.Certificate), err
}

// Chain has the server verify its log.
func (c *Client) Chain(ctx context.Context) (Chain, error) {
	chain, _, err := ask[Chain](ctx, c, apiRequest{method: http.MethodGet, path: "/v1/audit/chain", wait: time.Hour})
	return chain, err
}

// Missions returns every Mission, oldest first.
func (c *Client) Missions(ctx context.Context) ([]mission.Record, error) {
	records := []mission.Record{}
	err := eachPage(ctx, c, "/v1/missions", url.Values{}, func(page missionPage) (string, error) {
		for _, listed := range page.Missions {
			records = append(records, listed.Record)
		}
		return page.Next, nil
	})
	return records, err
}

// Mission returns one Mission's view.
func (c *Client) Mission(ctx context.Context, id string) (MissionView, error) {
	return get[MissionView](ctx, c, missionPath(id, ""), nil)
}

// Receipt returns a Mission's, from the server's log.
func (c *Client) Receipt(ctx context.Context, id string) (receipt.Receipt, error) {
	return get[receipt.Receipt](ctx, c, missionPath(id, "/receipt"), nil)
}

// Allow is the Authority's.
func (c *Client) Allow(ctx context.Context, id string, wanted permits.Allowance) (permits.Revision, error) {
	return postJSON[permits.Revision](ctx, c, missionPath(id, "/allow"), wanted)
}

// Create sends a proposal's file, its name, Parent and Source. The rest may be empty.
func (c *Client) Create(ctx context.Context, p permits.Proposal, launch Launch, key, bundlePath string) (Attachment, error) {
	request := propose("/v1/missions", p, key)
	// A server of an earlier release takes only a file.
	if !reflect.ValueOf(launch).IsZero() {
		launch.Mission = string(p.File)
		request.body, _ = json.Marshal(launch) // plain data always encodes
		request.header.Set("Content-Type", jsonMediaType)
	}
	if bundlePath != "" {
		request.query.Set("ca_path", bundlePath)
	}
	out, header, err := ask[Attachment](ctx, c, request)
	out.Repeated = header.Get(replayedHeader) != ""
	return out, err
}

// Heartbeat is the Authority's.
func (c *Client) Heartbeat(ctx context.Context, id string) (mission.Record, error) {
	return postJSON[mission.Record](ctx, c, missionPath(id, "/heartbeat"), struct{}{})
}

// RevokeSelected is the Authority's. It first makes sure of a server that knows selections, since an earlier one would revoke all.
func (c *Client) RevokeSelected(ctx context.Context, selection permits.Selection) ([]mission.Record, error) {
	if _, err := get[missionPage](ctx, c, "/v1/missions", url.Values{"labels": {"a=b"}, "limit": {"1"}}); err != nil {
		return nil, err
	}
	ended, err := postJSON[revoked](ctx, c, "/v1/revoke-all", selection)
	return ended.Missions, err
}

// Replace is Create for a successor.
func (c *Client) Replace(ctx context.Context, id string, p permits.Proposal, key string) (permits.Created, error) {
	created, header, err := ask[permits.Created](ctx, c, propose(missionPath(id, "/replace"), p, key))
	created.Repeated = header.Get(replayedHeader) != ""
	return created, err
}

func propose(path string, p permits.Proposal, key string) apiRequest {
	q := apiRequest{
		method: http.MethodPost, path: path, body: p.File, header: http.Header{"Content-Type": {yamlMediaType}},
		query: url.Values{},
	}
	if p.FileName != "" {
		q.query.Set("file_name", strings.ToValidUTF8(p.FileName, "?"))
	}
	if p.Parent != "" {
		q.query.Set("parent", p.Parent)
	}
	if p.Source.IsValid() {
		q.query.Set("source", p.Source.String())
	}
	if key != "" {
		q.header.Set(idempotencyHeader, key)
	}
	return q
}

// Suspend is the Authority's.
func (c *Client) Suspend(ctx context.Context, id string) (mission.Record, error) {
	return post[mission.Record](ctx, c, missionPath(id, "/suspend"), nil)
}

// Resume is the Authority's.
func (c *Client) Resume(ctx context.Context, id string) (mission.Record, error) {
	return post[mission.Record](ctx, c, missionPath(id, "/resume"), nil)
}

// Revoke is the Authority's.
func (c *Client) Revoke(ctx context.Context, id string) (mission.Record, error) {
	return post[mission.Record](ctx, c, missionPath(id, "/revoke"), nil)
}

// Complete is the Authority's.
func (c *Client) Complete(ctx context.Context, id string) (mission.Record, error) {
	return post[mission.Record](ctx, c, missionPath(id, "/complete"), nil)
}

// RevokeAll is the Authority's.
func (c *Client) RevokeAll(ctx context.Context) ([]mission.Record, error) {
	result, err := post[revoked](ctx, c, "/v1/revoke-all", nil)
	return result.Missions, err
}

// Taint is the Authority's ReportTaint.
func (c *Client) Taint(ctx context.Context, id, why string) (mission.Record, error) {
	// A reason that cannot be sent as it is must not prevent the taint.
	return postJSON[mission.Record](ctx, c, missionPath(id, "/taint"), taintReport{strings.ToValidUTF8(safetext.Clip(why), "?")})
}

// Trust is the Authority's.
func (c *Client) Trust(ctx context.Context, id, name, value string) (mission.Record, error) {
	return postJSON[mission.Record](ctx, c, missionPath(id, "/trust"), trustedValue{name, &value})
}

// postJSON refuses text that JSON would change on its way.
func postJSON[T, B any](ctx context.Context, c *Client, path string, value B) (result T, err error) {
	body, err := strictjson.Marshal(value)
	if err != nil {
		return result, badRequest("a value is not UTF-8, so it cannot be sent to a server; correct it")
	}
	return post[T](ctx, c, path, body)
}

// IssuePermit is the gateway's. It reads the request's body.
func (c *Client) IssuePermit(ctx context.Context, id string, r *http.Request) (_ string, err error) {
	asked := permitRequest{Method: r.Method, URL: r.URL.String(), Headers: r.Header}
	if r.Body != nil {
		if asked.BodyBase64, err = io.ReadAll(io.LimitReader(r.Body, maxPermitBodyBytes+1)); err != nil {
			return "", fmt.Errorf("cannot read the body: %w", err)
		}
	}
	if len(asked.BodyBase64) > maxPermitBodyBytes {
		return "", permitBodyTooLarge()
	}
	issued, err := postJSON[Permit](ctx, c, missionPath(id, "/permits"), asked)
	return issued.Permit, err
}

// Approvals returns the approvals that wait for a person, or all that ever did.
func (c *Client) Approvals(ctx context.Context, all bool) ([]permits.Approval, error) {
	approvals, query := []permits.Approval{}, url.Values{}
	if !all {
		query.Set("state", "pending")
	}
	err := eachPage(ctx, c, "/v1/approvals", query, func(page approvalPage) (string, error) {
		approvals = append(approvals, page.Approvals...)
		return page.Next, nil
	})
	return approvals, err
}

// Approval returns an approval with its request.
func (c *Client) Approval(ctx context.Context, id string) (question.View, error) {
	view, err := get[question.View](ctx, c, approvalPath(id, ""), nil)
	// JSON could not carry a parameter's bytes that are not UTF-8.
	view.ReadParameters()
	return view, err
}

// ApproveFor is the Authority's.
func (c *Client) ApproveFor(ctx context.Context, id string, scope permits.Scope) (permits.Approval, error) {
	query := url.Values{}
	// An earlier server knows neither parameter.
	if scope.For != "" && scope.For != "once" {
		query.Set("for", scope.For)
	}
	if scope.WholeHost {
		query.Set("whole_host", "true")
	}
	approval, _, err := ask[permits.Approval](ctx, c, apiRequest{method: http.MethodPost, path: approvalPath(id, "/approve"), query: query})
	return approval, err
}

// Deny is the Authority's.
func (c *Client) Deny(ctx context.Context, id string) (permits.Approval, error) {
	return post[permits.Approval](ctx, c, approvalPath(id, "/deny"), nil)
}

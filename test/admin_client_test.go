package test

import (
	"bufio"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
)

// apiDocument is the OpenAPI file, made stricter: a member that it does not list fails.
var apiDocument = sync.OnceValues(func() (*openapi3.T, error) {
	document, err := openapi3.NewLoader().LoadFromFile("../internal/control/admin/openapi.yaml")
	if err == nil {
		for _, schema := range document.Components.Schemas {
			closeSchema(schema)
		}
	}
	return document, err
})

func closeSchema(ref *openapi3.SchemaRef) {
	if ref == nil {
		return
	}
	schema := ref.Value
	if parts := schema.AllOf; parts != nil {
		schema.AllOf, schema.Properties = nil, openapi3.Schemas{}
		for _, part := range parts {
			maps.Copy(schema.Properties, part.Value.Properties)
			schema.Required = append(schema.Required, part.Value.Required...)
		}
	}
	if len(schema.Properties) > 0 && schema.AdditionalProperties.Has == nil {
		schema.AdditionalProperties.Has = new(false)
	}
	for _, property := range schema.Properties {
		closeSchema(property)
	}
	closeSchema(schema.Items)
}

// adminAPI calls a gateway's admin listener, and holds each answer to the OpenAPI file.
type adminAPI struct {
	t           *testing.T
	base, token string
	client      *http.Client
	document    *openapi3.T
	// succeeded has the operations that have answered with a success.
	succeeded *sync.Map
}

func (w *world) adminToken(name, role string, flags ...string) string {
	w.t.Helper()
	return strings.TrimSpace(w.cli(append(words("admin token create", name, "--role", role), flags...)...))
}

func (g *gateway) adminAPI(token string) *adminAPI {
	document, err := apiDocument()
	must(g.w.t, err)
	return &adminAPI{g.w.t, "http://" + g.Admin, token, g.newAgent().client, document, &sync.Map{}}
}

func (api *adminAPI) as(token string) *adminAPI {
	other := *api
	other.token = token
	return &other
}

const asYAML = "Content-Type: application/yaml"

// request takes a line such as "GET /v1/missions".
func (api *adminAPI) request(line, body string, headers ...string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	if api.token != "" {
		headers = append(headers, "Authorization: Bearer "+api.token)
	}
	return newRequest(method, api.base+target, body, headers...)
}

func (api *adminAPI) send(line, body string, headers ...string) reply {
	api.t.Helper()
	request := api.request(line, body, headers...)
	response, err := api.client.Do(request)
	if err != nil {
		return reply{err: err}
	}
	if response.Header.Get("Content-Type") == "text/event-stream" {
		_ = response.Body.Close()
		response.Body = http.NoBody
	}
	r := readReply(response)
	api.validate(request, r)
	return r
}

func (api *adminAPI) route(method string, target *url.URL) *routers.Route {
	parts := strings.Split(target.EscapedPath(), "/")
	if len(parts) > 3 && (parts[2] == "missions" || parts[2] == "approvals") {
		parts[3] = "{id}"
	}
	if item := api.document.Paths.Value(strings.Join(parts, "/")); item != nil && item.GetOperation(method) != nil {
		return &routers.Route{Spec: api.document, PathItem: item, Method: method, Operation: item.GetOperation(method)}
	}
	return nil
}

func (api *adminAPI) validate(request *http.Request, r reply) {
	api.t.Helper()
	route := api.route(request.Method, request.URL)
	if route == nil {
		api.conforms("Problem", r.body)
		return
	}
	err := openapi3filter.ValidateResponse(api.t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: request, Route: route},
		Status:                 r.code, Header: r.header, Body: io.NopCloser(strings.NewReader(r.body)),
		Options: &openapi3filter.Options{IncludeResponseStatus: true, ExcludeResponseBody: r.header.Get("Content-Type") == "text/event-stream"},
	})
	if err != nil {
		api.t.Errorf("%s %s: %d departs from the OpenAPI file: %.1500v", request.Method, request.URL.Path, r.code, err)
	}
	if r.code < http.StatusMultipleChoices {
		api.succeeded.Store(route.Operation.OperationID, true)
	}
}

func (api *adminAPI) conforms(schema, text string) {
	api.t.Helper()
	if err := api.document.Components.Schemas[schema].Value.VisitJSON(decode[map[string]any](api.t, text)); err != nil {
		api.t.Errorf("not a %s: %v", schema, err)
	}
}

// expect requires a status, and returns the body.
func (api *adminAPI) expect(status int, line, body string, headers ...string) string {
	api.t.Helper()
	r := api.send(line, body, headers...)
	if r.err != nil || r.code != status {
		api.t.Fatalf("%s: want %d, got %s", line, status, r)
	}
	return r.body
}

func (api *adminAPI) get(target string) string {
	api.t.Helper()
	return api.expect(200, "GET "+target, "")
}

func (api *adminAPI) post(target, body string) string {
	api.t.Helper()
	return api.expect(200, "POST "+target, body, asJSON)
}

func (api *adminAPI) create(file, query string, headers ...string) issued {
	api.t.Helper()
	contentType := asYAML
	if strings.HasPrefix(file, "{") {
		contentType = asJSON
	}
	return decode[issued](api.t, api.expect(201, "POST /v1/missions"+query, file, append(headers, contentType)...))
}

func (api *adminAPI) fails(status int, reason, line, body string, headers ...string) (detail string) {
	api.t.Helper()
	problem := decode[struct{ Reason, Detail string }](api.t, api.expect(status, line, body, headers...))
	equal(api.t, line+": reason", problem.Reason, reason)
	return problem.Detail
}

// eventStream is an open stream of records.
type eventStream struct {
	api   *adminAPI
	body  io.Closer
	lines *bufio.Scanner
	// lastID is what a browser would resume from.
	lastID string
}

// listedRecord is a record as the API shows it.
type listedRecord struct {
	Seq                            int
	Type                           string `json:"event_type"`
	MissionID                      string `json:"mission_id"`
	Outcome, Reason, Host, Summary string
}

func (r listedRecord) String() string {
	return strings.TrimSpace(r.Outcome + " " + r.Host + " " + r.Reason)
}

func (api *adminAPI) follow(target string, headers ...string) *eventStream {
	api.t.Helper()
	response, err := api.client.Do(api.request("GET "+target, "", headers...))
	must(api.t, err)
	api.t.Cleanup(func() { _ = response.Body.Close() })
	if response.StatusCode != http.StatusOK {
		api.t.Fatalf("no stream: %s", readReply(response))
	}
	return &eventStream{api: api, body: response.Body, lines: bufio.NewScanner(response.Body)}
}

// event returns the next one that has data, or two empty strings at the end.
func (s *eventStream) event() (name, data string) {
	for s.lines.Scan() {
		switch field, value, _ := strings.Cut(s.lines.Text(), ": "); field {
		case "id":
			s.lastID = value
		case "event":
			name = value
		case "data":
			return name, value
		}
	}
	return "", ""
}

func (s *eventStream) next() listedRecord {
	s.api.t.Helper()
	name, data := s.event()
	if name != "" || data == "" {
		s.api.t.Fatalf("want a record, got %q %q (%v)", name, data, s.lines.Err())
	}
	s.api.conforms("Record", data)
	return decode[listedRecord](s.api.t, data)
}

package admin

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
)

func TestTheRoutesAndTheOpenAPIFileAgree(t *testing.T) {
	document, err := openapi3.NewLoader().LoadFromData(openAPI)
	must(t, err)
	must(t, document.Validate(t.Context()))

	const summary = "%s, for %v, with %v"
	described := map[string]string{}
	for path, item := range document.Paths.Map() {
		for method, operation := range item.Operations() {
			var query []string
			for _, parameter := range operation.Parameters {
				if parameter.Value.In == openapi3.ParameterInQuery {
					query = append(query, parameter.Value.Name)
				}
			}
			slices.Sort(query)
			role := operation.Extensions["x-role"]
			if operation.Security != nil {
				role = "anyone"
			}
			described[method+" "+path] = fmt.Sprintf(summary, operation.OperationID, role, query)
		}
	}
	// The gateway answers these two itself.
	served := map[string]string{"GET /healthz": "getHealth, for anyone, with []", "GET /readyz": "getReadiness, for anyone, with []"}
	for _, r := range routes() {
		if key := r.method + " " + r.path; served[key] != "" {
			t.Errorf("%s is in the table twice", key)
		}
		served[r.method+" "+r.path] = fmt.Sprintf(summary, r.name, r.role, slices.Sorted(slices.Values(r.query)))
	}
	both := maps.Clone(described)
	maps.Copy(both, served)
	for key := range both {
		if served[key] != described[key] {
			t.Errorf("%s is served as %q, and described as %q", key, served[key], described[key])
		}
	}
}

package console

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/internal/control/admin"
)

func TestWhichCallsABrokenFileBlocks(t *testing.T) {
	broken := errors.New("line 1 is wrong")
	for pattern, want := range map[string]string{
		"GET /v1/missions":                "",
		"GET /v1/approvals/{id}":          "",
		"GET /v1/decisions/stream":        "",
		"POST /v1/missions/{id}/suspend":  "",
		"POST /v1/missions/{id}/revoke":   "",
		"POST /v1/missions/{id}/complete": "",
		"POST /v1/revoke-all":             "",
		"POST /v1/approvals/{id}/deny":    "",
		"GET /v1/scope":                   "config",
		"GET /v1/ca":                      "config",
		"POST /v1/approvals/{id}/approve": "config",
		"POST /v1/missions/{id}/trust":    "config",
		"POST /v1/a-later-route":          "config",
		"POST /v1/missions":               "config matrix",
		"POST /v1/missions/{id}/resume":   "config matrix",
		"POST /v1/missions/{id}/replace":  "config matrix",
	} {
		for _, file := range []string{"config", "matrix", "none", "session"} {
			errorOf := map[string]error{file: broken}
			reloaded := false
			loader := &fileLoader{
				identify:     func(*http.Request) (admin.Caller, error) { return admin.Caller{}, errorOf["session"] },
				configErr:    errorOf["config"],
				reloadMatrix: func() error { reloaded = true; return errorOf["matrix"] },
			}
			request := new(http.Request)
			request.Method, request.Pattern, _ = strings.Cut(pattern, " ")
			_, err := loader.authenticate(request)
			if blocked := file == "session" || strings.Contains(want, file); (err != nil) != blocked {
				t.Errorf("%s with a broken %s: got %v", pattern, file, err)
			}
			if reloaded != (strings.Contains(want, "matrix") && file != "config" && file != "session") {
				t.Errorf("%s with a broken %s: the matrix was reloaded: %t", pattern, file, reloaded)
			}
		}
	}
}

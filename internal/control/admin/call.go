package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	strictjson "github.com/go-json-experiment/json"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

const (
	jsonMediaType = "application/json"
	yamlMediaType = "application/yaml"
	maxJSONBytes  = 1 << 20
)

// call is one request on its way to its answer.
type call struct {
	writer  http.ResponseWriter
	control *http.ResponseController
	request *http.Request
	route   route
	caller  Caller
	// id is the path's {id}.
	id    string
	query query
	// fileName is set once a Mission file has been read.
	fileName string
	// status is 0 until the answer has begun.
	status int
}

func newCall(w http.ResponseWriter, r *http.Request) *call {
	c := &call{writer: w, control: http.NewResponseController(w), request: r}
	// A revocation may take a whole lease, so the write deadline is set only when the answer begins.
	_ = c.control.SetWriteDeadline(time.Time{}) // it fails only for a writer that has no deadlines
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	return c
}

func (c *call) readTarget() error {
	if c.id = c.request.PathValue("id"); !isText(c.id) {
		return missing(c.id)
	}
	return c.query.parse(c.request.URL.RawQuery, c.route.query)
}

func missing(id string) *Problem {
	return NewProblem(http.StatusNotFound, reasonNotFound, "the id %s was not found; check it against the list", safetext.Quote(id))
}

// detached is the context of a change, which runs to its end though the caller hangs up.
func (c *call) detached() context.Context { return context.WithoutCancel(c.request.Context()) }

// readBody returns nothing, and no error, for a request without a body.
func (c *call) readBody(limit int64, mediaTypes ...string) ([]byte, error) {
	tooLarge := NewProblem(http.StatusRequestEntityTooLarge, reasonTooLarge, "the body is larger than %d MiB; send less", limit>>20)
	if c.request.ContentLength > limit {
		return nil, tooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(c.writer, c.request.Body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge
	} else if err != nil {
		return nil, badRequest("the body did not arrive whole and in time; send it again")
	}
	if stated, _, _ := mime.ParseMediaType(c.request.Header.Get("Content-Type")); len(body) > 0 && !slices.Contains(mediaTypes, stated) {
		return nil, NewProblem(http.StatusUnsupportedMediaType, "unsupported_media_type", "the body's type is not one that the route takes; send Content-Type: %s",
			strings.Join(mediaTypes, " or "))
	}
	return body, nil
}

// readJSON refuses unknown and repeated members. No body counts as an empty object.
func readJSON[T any](c *call, limit int64) (value T, err error) {
	body, err := c.readBody(limit, jsonMediaType)
	if err != nil || len(body) == 0 {
		return value, err
	}
	return value, decodeStrictly(body, &value)
}

func decodeStrictly[T any](body []byte, into *T) error {
	// The decoder's own words may quote a value, which may be private.
	err := strictjson.Unmarshal(body, into, strictjson.RejectUnknownMembers(true))
	if misfit, ok := errors.AsType[*strictjson.SemanticError](err); ok {
		return badRequest("the body has an unknown member, or a value of the wrong kind, at %s; see GET /v1/openapi.yaml", safetext.Quote(string(misfit.JSONPointer)))
	} else if err != nil {
		return badRequest("the body is not JSON, or repeats a member; send one JSON object in UTF-8")
	}
	return nil
}

// encode leaves the text of raw members, such as a record under its MAC, as it is.
func encode[T any](value T) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return text.Bytes(), err
}

// answer writes value, unless err is set.
func answer[T any](c *call, value T, err error) error {
	if err != nil {
		return err
	}
	return writeJSON(c, http.StatusOK, jsonMediaType, value)
}

func writeJSON[T any](c *call, status int, mediaType string, value T) error {
	body, err := encode(value)
	if err == nil {
		c.write(status, mediaType, safetext.JSON(body))
	}
	return err
}

func (c *call) refuse(problem *Problem) {
	switch problem.Status {
	case http.StatusUnauthorized:
		c.writer.Header().Set("WWW-Authenticate", `Bearer realm="egress-pep admin"`)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		c.writer.Header().Set("Retry-After", "1")
	}
	_ = writeJSON(c, problem.Status, problemMediaType, problem) // plain data always encodes
}

func (c *call) write(status int, mediaType string, body []byte) {
	c.writer.Header().Set("Content-Length", strconv.Itoa(len(body)))
	c.begin(status, mediaType)
	_, _ = c.writer.Write(body) // the caller is gone
}

func (c *call) begin(status int, mediaType string) {
	c.status = status
	_ = c.control.SetWriteDeadline(time.Now().Add(writeWait)) // as in newCall
	c.writer.Header().Set("Content-Type", mediaType)
	c.writer.WriteHeader(status)
}

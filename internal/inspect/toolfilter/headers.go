package toolfilter

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
)

// CheckHeaders refuses a request whose MCP headers say something else than its body.
// Rules check the body, but what stands in front of a server may route by the headers.
func CheckHeaders(header map[string][]string, params []mission.Param) error {
	message := mission.Value{Members: params}
	for name, values := range header {
		if len(name) < len("mcp-") || !strings.EqualFold(name[:len("mcp")], "mcp") {
			continue
		}
		// Some servers read "_" as "-".
		sources, mirrors := mirrored(strings.ReplaceAll(strings.ToLower(name), "_", "-"), message)
		if mirrors && (len(values) != 1 || !slices.Contains(sources, decodeHeader(values[0]))) {
			return mission.Refuse(mission.ParameterViolation, "the header %s does not agree with the body; send it once, with the body's value",
				safetext.Quote(safetext.Name(name))).At("headers")
		}
	}
	return nil
}

// mirrored returns the values that a header may have, if it is one that repeats the body.
func mirrored(header string, message mission.Value) (sources []string, mirrors bool) {
	params := child(message, "params")
	if argument, ok := strings.CutPrefix(header, "mcp-param-"); ok {
		// Only the tool's schema says which argument a header repeats. It is nearly
		// always the one of its own name, and if there is none, any argument may match.
		arguments := child(params, "arguments")
		if at := slices.IndexFunc(arguments.Members, func(p mission.Param) bool { return strings.EqualFold(p.Name, argument) }); at >= 0 {
			arguments = arguments.Members[at].Value
		}
		return scalars(nil, arguments), true
	}
	switch header {
	case "mcp-method":
		return scalars(nil, child(message, "method")), true
	case "mcp-name":
		switch method := child(message, "method").Text; {
		case strings.HasPrefix(method, "tasks/"):
			return scalars(nil, child(params, "taskId")), true
		case strings.HasPrefix(method, "resources/"):
			return scalars(nil, child(params, "uri")), true
		}
		return scalars(nil, child(params, "name")), true
	}
	return nil, false
}

// child returns an empty object if there is no such member.
func child(object mission.Value, name string) mission.Value {
	for _, member := range object.Members {
		if member.Name == name {
			return member.Value
		}
	}
	return mission.Value{Kind: mission.Object}
}

// scalars does not look into lists, whose items no header repeats.
func scalars(texts []string, v mission.Value) []string {
	if v.Scalar() {
		return append(texts, v.Text)
	}
	for _, member := range v.Members {
		texts = scalars(texts, member.Value)
	}
	return texts
}

// decodeHeader undoes the encoding of text that a header cannot hold.
func decodeHeader(value string) string {
	encoded, starts := strings.CutPrefix(value, "=?base64?")
	encoded, ends := strings.CutSuffix(encoded, "?=")
	if !starts || !ends {
		return value
	}
	decoded, err := base64.StdEncoding.Strict().DecodeString(encoded)
	if err != nil {
		return value
	}
	return string(decoded)
}

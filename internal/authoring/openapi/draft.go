package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/mission"
)

// Draft is a profile's file.
type Draft struct {
	Text   string `json:"text"`
	Reads  int    `json:"reads"`
	Writes int    `json:"writes"`
	// ToMark counts the places that are left for the author to decide.
	ToMark int `json:"to_mark"`
	// Skipped says, a line each, which operations no grant can express. The lines are safe to print.
	Skipped []string `json:"skipped"`
}

const preamble = `# Drafted from an OpenAPI description, which says what an API takes and not what is safe. Review it:
#  - A line with MARK is a value that may pick a recipient. Until you decide, a write that has it waits for a
#    person once untrusted content has come in. Bind it (a value, one_of, an input, or from: a capture),
#    add content: true if it can pick no recipient, or delete the line to refuse it.
#  - Each value in a one_of counts as approved from the start, so delete those that widen an audience.
#  - Only GET and HEAD are reads. Every operation has all three legs, until you take some away.
#  - For an id that the agent looks up, replace the input in the url by {NAME}, and add a capture.
version: 2
`

// drafter gathers what the operations have in common.
type drafter struct {
	*Description
	Draft
	// server is the default of base_url. It is nil if the description has none.
	server *mission.URL
	// inputs has the descriptions of those that the paths need.
	inputs      map[string]string
	usesBaseURL bool
	// otherHosts are those of operations that have a server of their own.
	otherHosts []string
}

// Draft writes a profile for the operations. name, which comes from the user, also names its credential.
func (d *Description) Draft(name string, operations []Operation) (Draft, error) {
	if len(operations) > maxOperations {
		return Draft{}, fmt.Errorf("that is %d operations, and a Mission can allow %d; choose some with --operation or --tag, which --list shows", len(operations), maxOperations)
	}
	w := &drafter{Description: d, Draft: Draft{Skipped: []string{}}, server: firstServer(d.document.Servers), inputs: map[string]string{}}
	var body, head strings.Builder
	for _, op := range operations {
		if err := w.writeOperation(&body, op); err != nil {
			w.Skipped = append(w.Skipped, safetext.Short(op.Method+" "+op.Path)+": "+err.Error())
		}
	}
	if body.Len() == 0 {
		return Draft{}, errors.New("no grant can express these operations; " + w.Skipped[0])
	}
	fmt.Fprintf(&head, "%sdescription: %s\n", preamble, yamlfile.Inline(cmp.Or(summary(d.document.Info.Title), name)))
	w.writeCredential(&head, name, operations)
	w.writeInputs(&head)
	if w.Text = head.String() + "operations:\n" + body.String(); len(w.Text) > yamlfile.MaxBytes {
		return Draft{}, errors.New("the profile would be over 4 MiB; choose fewer operations with --operation or --tag")
	}
	return w.Draft, d.checkReferences()
}

var variable = lazy.Regexp(`\{([^{}]*)\}`)

// firstServer returns the first with an absolute URL, https before http, with its variables at their defaults.
func firstServer(servers []server) (found *mission.URL) {
	for _, server := range servers {
		text := variable().ReplaceAllStringFunc(server.URL, func(reference string) string {
			if v, listed := server.Variables[strings.Trim(reference, "{}")]; listed {
				return v.Default
			}
			return reference
		})
		if u, err := mission.ParseURL(text); err == nil && u.Query == "" && !strings.ContainsAny(text, "*{$") && (found == nil || found.Scheme < u.Scheme) {
			found = &u
		}
	}
	return found
}

func baseOf(server *mission.URL) string { return strings.TrimRight(server.String(), "/") }

func (w *drafter) writeInputs(text *strings.Builder) {
	if w.usesBaseURL || len(w.inputs) > 0 {
		text.WriteString("with:\n")
	}
	if w.usesBaseURL && w.server != nil {
		fmt.Fprintf(text, "  base_url: {description: The API's URL, type: url, default: %s}\n", yamlfile.Inline(baseOf(w.server)))
	} else if w.usesBaseURL {
		text.WriteString("  base_url: {description: The API's URL, type: url, required: true}\n")
	}
	for _, name := range slices.Sorted(maps.Keys(w.inputs)) {
		fmt.Fprintf(text, "  %s: {description: %s}\n", yamlfile.Inline(name), yamlfile.Inline(w.inputs[name]))
	}
}

// writeCredential takes the variable's name from the user's name for the profile, or a description could ask for any secret.
func (w *drafter) writeCredential(text *strings.Builder, name string, operations []Operation) {
	keys, isNeeded := "", false
	for i := 0; i < len(operations) && !isNeeded; i++ {
		keys, isNeeded = w.credentialKeys(operations[i])
	}
	switch {
	case !isNeeded:
		text.WriteString("# The description names no key or token. If the API needs one, give the Mission's entry a credential.\n")
	case w.server == nil || w.server.Scheme != "https":
		fmt.Fprintf(text, "# Define this credential in the config, as {hosts: [HOST], env: VARIABLE%s}.\ncredential: %s\n", keys, yamlfile.Inline(name))
	default:
		hosts := slices.Compact(slices.Sorted(slices.Values(append(w.otherHosts, yamlfile.Inline(w.server.Host.String())))))
		fmt.Fprintf(text, "# Make sure that each host is the service's own, since the secret is sent there.\ncredentials:\n  %s: {hosts: [%s], env: %s_API_TOKEN%s}\ncredential: %[1]s\n",
			yamlfile.Inline(name), strings.Join(hosts, ", "), strings.ToUpper(name), keys)
	}
}

var keyName = lazy.Regexp(`^[A-Za-z][\w-]{0,63}$`)

// credentialKeys prefers a bearer token, which needs none, to the other schemes that an operation takes.
func (w *drafter) credentialKeys(op Operation) (keys string, found bool) {
	requirements := op.own.Security
	if requirements == nil {
		requirements = w.document.Security
	}
	for _, requirement := range requirements {
		for _, name := range slices.Sorted(maps.Keys(requirement)) {
			switch scheme := read[securityScheme](&w.references, w.document.Components.SecuritySchemes[name]); {
			case scheme.Type == "oauth2" || scheme.Type == "openIdConnect" || strings.EqualFold(scheme.Scheme, "bearer"):
				return "", true
			case strings.EqualFold(scheme.Scheme, "basic"):
				keys = cmp.Or(keys, ", type: basic")
			case scheme.In == "header" && keyName().MatchString(scheme.Name) && (strings.EqualFold(scheme.Name, "Authorization") || !ownHeader().MatchString(scheme.Name)):
				keys = cmp.Or(keys, ", header: "+yamlfile.Inline(scheme.Name)+`, format: "{secret}"`)
			case scheme.In == "query" && keyName().MatchString(scheme.Name):
				keys = cmp.Or(keys, ", query: "+yamlfile.Inline(scheme.Name))
			}
		}
	}
	return keys, keys != ""
}

// writeOperation writes nothing if it fails.
func (w *drafter) writeOperation(text *strings.Builder, op Operation) error {
	parameters := w.parametersOf(op)
	url, needs, err := w.urlOf(op, parameters)
	if err != nil {
		return err
	}
	effect, count := "write", &w.Writes
	if mission.IsReadMethod(op.Method) {
		effect, count = "read", &w.Reads
	}
	*count++
	// The words are a stranger's, so the approver also sees the request that they stand for.
	description := op.Method + " " + strings.TrimPrefix(url, baseURL)
	if op.Summary != "" {
		description = literal(op.Summary) + " (" + description + ")"
	}
	fmt.Fprintf(text, "  %s:\n    description: %s\n    effect: %s\n    legs: [private_data, untrusted_input, external_comm]\n", key(op.Name), yamlfile.Inline(description), effect)
	if needs != nil {
		fmt.Fprintf(text, "    needs: [%s]\n", strings.Join(needs, ", "))
	}
	fmt.Fprintf(text, "    grants:\n      - url: %s\n        methods: %s\n", yamlfile.Inline(url), op.Method)
	r := newRules(&w.references, op, parameters)
	w.ToMark += r.writeTo(text, "        ")
	return nil
}

const baseURL = "${base_url}"

// reserved are the names that a profile has already.
var reserved = []string{"base_url", "operation", "allowed", "has_params", "all", "any", "not", "if", "then", "else", "for", "do", "null", "true", "false"}

// urlOf puts an input in the place of each of the path's parameters.
func (w *drafter) urlOf(op Operation, parameters []parameter) (url string, needs []string, _ error) {
	// Some descriptions tell two uses of one path apart by a fragment.
	op.Path, _, _ = strings.Cut(op.Path, "#")
	if _, err := mission.ParsePattern("https://host.example" + variable().ReplaceAllString(op.Path, "x")); err != nil ||
		!strings.HasPrefix(op.Path, "/") || strings.ContainsAny(variable().ReplaceAllString(op.Path, ""), "*{}") || len(op.Path) > maxPathBytes {
		return "", nil, errors.New("its path is not one that a grant's url can have")
	}
	segments := strings.Split(op.Path, "/")
	for i, segment := range segments {
		// A $ of the path's own must not start a reference.
		segments[i] = variable().ReplaceAllStringFunc(strings.ReplaceAll(segment, "${", "%24{"), func(reference string) string {
			own := strings.Trim(reference, "{}")
			name := Identifier(own)
			// The ids of two kinds of thing are two inputs.
			if name == "id" || name == "" || name[0] <= '9' || slices.Contains(reserved, name) {
				name = strings.Trim(strings.TrimLeft(cmp.Or(Identifier(op.segmentBefore(i)), "path"), "0123456789_")+"_"+name, "_")
			}
			if name == "" || name[0] <= '9' || slices.Contains(reserved, name) {
				name = "path_" + name
			}
			if !slices.Contains(needs, name) {
				needs = append(needs, name)
			}
			at := slices.IndexFunc(parameters, func(p parameter) bool {
				return p.In == "path" && p.Name == own && summary(p.Description) != ""
			})
			if w.inputs[name] = cmp.Or(w.inputs[name], "The "+name+" in a path"); at >= 0 {
				w.inputs[name] = summary(parameters[at].Description)
			}
			return "${" + name + "}"
		})
	}
	if own := firstServer(op.own.Servers); own != nil && (w.server == nil || baseOf(own) != baseOf(w.server)) {
		w.otherHosts = append(w.otherHosts, yamlfile.Inline(own.Host.String()))
		return baseOf(own) + strings.Join(segments, "/"), needs, nil
	}
	w.usesBaseURL = true
	return baseURL + strings.Join(segments, "/"), needs, nil
}

func (op Operation) segmentBefore(at int) string { return strings.Split(op.Path, "/")[at-1] }

// parametersOf returns the operation's own, and those of its path that it does not replace.
func (w *drafter) parametersOf(op Operation) (all []parameter) {
	for _, raw := range op.own.Parameters {
		if p := read[parameter](&w.references, raw); !slices.ContainsFunc(all, func(other parameter) bool { return other.In == p.In && other.Name == p.Name }) {
			all = append(all, p)
		}
	}
	return all
}

// literal keeps a profile from reading part of a text as a reference or a template.
func literal(text string) string {
	for strings.Contains(text, "{{") {
		text = strings.ReplaceAll(text, "{{", "{ {")
	}
	return strings.ReplaceAll(text, "${", "$${")
}

// key quotes the words that mean something else in a profile.
func key(name string) string {
	if slices.Contains(reserved, name) {
		return `"` + name + `"`
	}
	return yamlfile.Inline(name)
}

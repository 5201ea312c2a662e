package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
)

func TestCompatExportedGoNames(t *testing.T) {
	release := releaseSource(t)
	t.Parallel()
	in := func(dir, program string, args ...string) string {
		var stderr strings.Builder
		command := exec.Command(program, args...)
		command.Dir, command.Stderr = dir, &stderr
		output, err := command.Output()
		if err != nil {
			t.Fatalf("%v: %v: %s", command.Args, err, &stderr)
		}
		return string(output)
	}
	apidiff, exports, compared := os.Getenv(apidiffVariable), filepath.Join(t.TempDir(), "exports"), 0
	for path := range strings.FieldsSeq(in(release, "go", "list", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./...")) {
		if strings.Contains(path, "/internal/") {
			continue
		}
		in(release, apidiff, "-w", exports, path)
		// apidiff ends with status 0 whatever it finds.
		if changes := in("..", apidiff, "-incompatible", exports, path); changes != "" {
			t.Errorf("%s breaks callers of the release:\n%s", path, changes)
		}
		compared++
	}
	if compared == 0 {
		t.Error("the release exports no package")
	}
}

var (
	helpCommands = regexp.MustCompile(`(?m)^(?:\S.*Commands:)\n((?:  .*\n)+)`)
	helpFlag     = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)( \S)?`)
)

// flags returns what a command's help lists: each flag, its shorthand, and whether it takes a value.
func (w *world) flags(command []string) (flags map[string]bool, subcommands []string) {
	w.t.Helper()
	help := w.cli(append(command, "--help")...)
	// An unknown subcommand gets the help of its parent.
	_, usage, _ := strings.Cut(help, "Usage:")
	contains(w.t, usage, strings.Join(words("egress-pep", command...), " "))
	flags = map[string]bool{}
	for _, flag := range helpFlag.FindAllStringSubmatch(usage, -1) {
		name := flag[2] + map[bool]string{true: " VALUE"}[flag[3] != ""]
		if flags[name] = true; flag[1] != "" {
			flags[flag[1]+" for "+name] = true
		}
	}
	for _, list := range helpCommands.FindAllStringSubmatch(usage, -1) {
		for line := range strings.Lines(list[1]) {
			subcommands = append(subcommands, strings.Fields(line)[0])
		}
	}
	return flags, subcommands
}

func TestCompatCommandsAndFlags(t *testing.T) {
	w := newCompatWorld(t)
	old, commands := w.beforeUpgrade(), []string{""}
	for i := 0; i < len(commands); i++ {
		released, subcommands := old.flags(words(commands[i]))
		today, _ := w.flags(words(commands[i]))
		keeps(t, "egress-pep"+commands[i], released, today)
		for _, name := range subcommands {
			commands = append(commands, commands[i]+" "+name)
		}
	}
	contains(t, strings.Join(commands, ","), " admin token create,", " mission revoke,")
}

// apiNames returns an OpenAPI file's routes, with their parameters and the members of their bodies.
func apiNames(t *testing.T, path string) map[string]bool {
	document, err := openapi3.NewLoader().LoadFromFile(path)
	must(t, err)
	names := map[string]bool{}
	var members func(place string, schema *openapi3.SchemaRef)
	members = func(place string, schema *openapi3.SchemaRef) {
		if names[place] = true; schema == nil {
			return
		}
		for name, property := range schema.Value.Properties {
			members(place+"."+name, property)
		}
		for _, part := range schema.Value.AllOf {
			members(place, part)
		}
		members(place, schema.Value.Items)
	}
	bodies := func(place string, content openapi3.Content) {
		for kind, body := range content {
			members(place+" "+kind+" ", body.Schema)
		}
	}
	for path, item := range document.Paths.Map() {
		for method, operation := range item.Operations() {
			route := method + " " + path
			for _, parameter := range append(operation.Parameters, item.Parameters...) {
				names[route+" with "+parameter.Value.Name] = true
			}
			if names[route] = true; operation.RequestBody != nil {
				bodies(route, operation.RequestBody.Value.Content)
			}
			for status, response := range operation.Responses.Map() {
				bodies(route+" -> "+status, response.Value.Content)
			}
		}
	}
	return names
}

// Other tests check each gateway's answers against the file that it serves.
func TestCompatAdminRoutes(t *testing.T) {
	w := newCompatWorld(t)
	old := w.beforeUpgrade()
	token := old.adminToken("alice", "viewer")
	names := func(w *world) map[string]bool {
		g := w.serve()
		file := passes(t, g.newAgent().get("http://"+g.Admin+"/v1/openapi.yaml", "Authorization: Bearer "+token)).body
		g.stop()
		return apiNames(t, w.write("openapi.yaml", file))
	}
	keeps(t, "the admin API", names(old), names(w))
}

var schemaKey = regexp.MustCompile(`/properties/([^/\[]+)$`)

// Other tests check the schemas against what the product loads.
func TestCompatKeysOfFiles(t *testing.T) {
	w := newCompatWorld(t)
	for _, kind := range words("config mission") {
		keys := func(w *world) map[string]bool {
			keys := map[string]bool{}
			for path := range jsonLeaves(t, w.cli("schema", kind)) {
				if key := schemaKey.FindStringSubmatch(path); key != nil {
					keys[key[1]] = true
				}
			}
			return keys
		}
		keeps(t, "schema "+kind, keys(w.beforeUpgrade()), keys(w))
	}
}

// Each binary runs the same commands on a machine of its own.
func TestCompatJSONMembers(t *testing.T) {
	w := newCompatWorld(t)
	released, today := jsonOfCommands(newWorldAt(t, "127.0.0.1").forCompat().beforeUpgrade()), jsonOfCommands(w)
	for command, output := range released {
		keeps(t, command, jsonMembers(t, output), jsonMembers(t, today[command]))
	}
}

// jsonOfCommands returns what each command prints with --json, and what an agent is told.
func jsonOfCommands(w *world) map[string]string {
	g := w.serve()
	file := presentedMission + "  - " + publishGrant + "\n  - url: https://docs.test\ngoal: Publish\nbudget: {writes: 5}\n" + delegates
	m, other := w.create(file), w.create(file)
	a := g.agent(m)
	passes(w.t, a.get("https://docs.test/"))
	passes(w.t, a.post(notifyURL, goodNotice, w.permitFor(m)))
	first, second := denied(w.t, a.post(publishURL, "n=1"), "approval_required"), denied(w.t, a.post(publishURL, "n=2"), "approval_required")
	outputs := map[string]string{
		"a refusal": a.get("https://bad.test/").body, "a request for approval": first.body,
		"a child": a.post(childrenURL, readsDocs).body, "an agent's own Mission": a.get("http://mission.internal/").body,
	}
	remote := "--server http://" + g.Admin + " --token-file " + w.write("admin.token", w.adminToken("alice", "admin"))
	outputs["admin whoami"] = w.cli(words("admin whoami --json " + remote)...)
	g.stop()

	w.write("unaccepted.yaml", readsDocs)
	w.write("cases.yaml", "version: 1\ncases: [{url: 'https://docs.test/', expect: permit}]\n")
	w.write("keys.json", w.cli("audit", "keys"))
	w.write("bundle.jsonl", w.export(m.ID))
	ids := strings.NewReplacer("ID", m.ID, "OTHER", other.ID, "FIRST", first.ApprovalID, "SECOND", second.ApprovalID)
	for _, command := range []string{
		"demo", "doctor", "scope", "ca", "registry list", "registry profiles", "registry check fs.read web.search",
		"admin token create bob --role viewer", "admin token list", "admin token revoke bob",
		"mission check mission.yaml", "mission check unaccepted.yaml", "mission test mission.yaml cases.yaml", "mission suggest ID",
		"explain mission.yaml https://docs.test/", "explain mission.yaml https://bad.test/", "permit issue ID " + notifyURL + " -d " + goodNotice,
		"approvals list", "approvals show FIRST", "approvals approve FIRST", "approvals deny SECOND",
		"mission create mission.yaml --source 127.0.0.2", "mission create unaccepted.yaml", "mission taint OTHER", "mission trust OTHER to=bob",
		"mission suspend OTHER", "mission resume OTHER", "mission replace OTHER mission.yaml", "mission show ID", "mission complete ID",
		"mission revoke --all", "mission list", "audit rotate-keys", "audit keys", "audit show", "audit verify", "audit checkpoints", "audit capabilities",
		"audit export --mission ID", "audit verify bundle.jsonl --key keys.json",
	} {
		out := w.try(words(ids.Replace(command), "--json")...)
		if out.stdout == "" {
			w.t.Errorf("%s printed no JSON: %s", command, out)
		}
		outputs[command] = out.stdout
	}
	return outputs
}

func TestCompatSampleFiles(t *testing.T) {
	w := newCompatWorld(t)
	config := w.write("released.yaml", releaseFile(t, "configs/gateway.yaml"))
	for name, file := range releaseFiles(t, "configs/missions/*") {
		w.cli("mission", "create", "--config", config, w.write(name, file))
	}
	pages := releaseFiles(t, "docs/*.md")
	pages["README.md"] = releaseFile(t, "README.md")
	w.loadsSamples(pages)
}

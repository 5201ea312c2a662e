package test

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
)

func manualPages(t *testing.T) map[string]string {
	t.Helper()
	paths, err := doublestar.FilepathGlob("../{*,docs/**/*}.md")
	must(t, err)
	pages := map[string]string{}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		must(t, err)
		pages[path] = string(content)
	}
	return pages
}

func TestEveryExampleMissionIsAdmittedUnderTheExampleConfig(t *testing.T) {
	w := newWorld(t)
	paths, err := filepath.Glob("../configs/missions/*")
	if len(paths) == 0 {
		t.Fatal("there are no examples", err)
	}
	copyIn := func(path string) string {
		content, err := os.ReadFile(path)
		must(t, err)
		return w.write(filepath.Base(path), string(content))
	}
	for _, path := range paths {
		w.cli("mission", "create", "--config", copyIn("../configs/gateway.yaml"), copyIn(path))
	}
}

// A YAML sample in the manual starts with a comment that names its file.
var yamlSample = regexp.MustCompile("(?s)```yaml\n(?:# (\\S+)\n)?(.*?)```")

func TestEverySampleInTheManualLoads(t *testing.T) {
	newWorld(t).loadsSamples(manualPages(t))
}

func (w *world) loadsSamples(pages map[string]string) {
	t := w.t
	// Samples may refer to these.
	w.write("corp-ca.pem", string(w.upstream.ca.PEM()))
	w.write("capabilities/none.yaml", "")
	w.write("ceiling.yaml", accepted)
	loaded := 0
	for page, text := range pages {
		for _, sample := range yamlSample.FindAllStringSubmatch(text, -1) {
			switch name := sample[1]; {
			case name == "gateway.yaml":
				w.cli("registry", "list", "--config", w.write("sample.yaml", sample[2]))
			case strings.HasPrefix(name, "profiles/"):
				w.write(name, sample[2])
				contains(t, w.cli("registry", "profiles", "--config", w.write("sample.yaml", "profiles_dir: profiles")), strings.TrimSuffix(name[len("profiles/"):], ".yaml")+":")
			case strings.HasPrefix(name, "agents/"):
				// TestAgentCommandWithTheUsersOwnPresetAndMission runs it.
			case name == "cases.yaml":
				// They are for the Mission just above them.
				w.cli("mission", "test", "--config=", "sample.yaml", w.write(name, sample[2]))
			case strings.HasPrefix(name, "templates/capabilities/"):
				w.write(name, sample[2])
				w.cli("registry", "list")
			case name == "ceiling.yaml":
				w.write(name, sample[2])
			case name == "templates/support.yaml":
				w.write(name, sample[2])
				w.env = append(w.env, "CUSTOMER_TOKEN="+customerSecret)
				config := w.write("sample.yaml", "ceiling: ceiling.yaml\ntemplates_dir: templates\ncredentials: {customer: {hosts: api.example.com, supplied: true}}")
				w.cli(words("mission create --template support --with customer=acme --credential customer=CUSTOMER_TOKEN --config", config)...)
				routine := w.write("routine.yaml", accepted+"grants: {url: 'https://api.example.com/seats', methods: POST, credential: customer, params: {seats: 1}}")
				lacks(t, w.cli(words("explain --tainted -d seats=1 --config", config, routine, "https://api.example.com/seats")...), "did not name")
			case strings.HasSuffix(name, ".yaml"):
				w.cli("mission", "check", "--config=", w.write("sample.yaml", sample[2]))
			default:
				t.Errorf("%s has a sample that does not name its file:\n%s", page, sample[0])
			}
			loaded++
		}
	}
	if loaded == 0 {
		t.Error("no sample was found")
	}
}

var (
	shellSample = regexp.MustCompile("(?s)```sh\n(.*?)```")
	invocation  = regexp.MustCompile(`(?m)(?:^|\$\()egress-pep ([^#|>)\n]*)`)
	localLink   = regexp.MustCompile(`\[([^]]*)\]\(([^):#]*)#?([^):]*)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	goName      = regexp.MustCompile("^`(\\w+)`$")
)

func TestTheManualsCommandsAndLinksExist(t *testing.T) {
	w := newWorld(t)
	for page, text := range manualPages(t) {
		for _, sample := range shellSample.FindAllStringSubmatch(text, -1) {
			for _, call := range invocation.FindAllStringSubmatch(strings.ReplaceAll(sample[1], "\\\n", ""), -1) {
				// With --help, the flags are checked and nothing is done.
				own, _, _ := strings.Cut(call[1], " -- ")
				usage := w.cli(words(own, "--help")...)
				if strings.Contains(usage, "Available Commands:") {
					t.Errorf("%s: %q is not a command", page, call[0])
				}
			}
		}
		for _, link := range localLink.FindAllStringSubmatch(text, -1) {
			if !linkHolds(page, link[1], link[2], link[3]) {
				t.Errorf("%s: the link %s is broken", page, link[0])
			}
		}
	}
}

// linkHolds also requires a Go file to declare the function that labels the link.
func linkHolds(page, label, target, anchor string) bool {
	path := filepath.Join(filepath.Dir(page), cmp.Or(target, filepath.Base(page)))
	content, err := os.ReadFile(path)
	if name := goName.FindStringSubmatch(label); name != nil && strings.HasSuffix(path, ".go") {
		return regexp.MustCompile(`(?m)^func (\(.*?\) )?` + name[1] + `\(`).Match(content)
	}
	if anchor == "" {
		return !errors.Is(err, fs.ErrNotExist)
	}
	return slices.ContainsFunc(heading.FindAllStringSubmatch(string(content), -1), func(found []string) bool {
		return strings.ToLower(strings.ReplaceAll(found[1], " ", "-")) == anchor
	})
}

package addition

import (
	"os/exec"
	"strings"
	"testing"
)

func TestWhatATargetIsTakenFor(t *testing.T) {
	for text, want := range map[string]string{
		"docs.test":                   "url https://docs.test/**",
		"github.com":                  "url https://github.com/**",
		"github.com/acme":             "url https://github.com/acme",
		"intranet:8443":               "url https://intranet:8443/**",
		"tcp://db.test:5432":          "url tcp://db.test:5432",
		"github.read_ci":              "operation github.read_ci",
		"npm:left-pad":                "package npm:left-pad",
		"npm:@acme/tool@1.2.3":        "package npm:@acme/tool@1.2.3",
		"pip:requests==2.32.0":        "package pypi:requests@2.32.0",
		"go:github.com/Acme/x@v1.0.0": "package gomod:github.com/!acme/x@v1.0.0",
		"":                            "error",
		"left-pad":                    "error",
		"gihub.read_ci":               "error",
		"npm:":                        "error",
		"https://mission.internal":    "error",
	} {
		got := "error"
		switch target, err := Parse(text, func(name string) bool { return name == "github" }, nil, nil, ""); {
		case err != nil:
		case target.Grant != nil:
			got = "url " + target.Grant.URL
		case target.Package != nil:
			got = "package " + target.Package.String()
		default:
			got = "operation " + target.Operation
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestAnAgentsWordStaysOneWordInACommand(t *testing.T) {
	for _, word := range []string{"plain", "a b", "$(id)", "`id`", "it's", "a;b&c|d", "*", "~", "!x", "#x", `"`} {
		printed, err := exec.Command("/bin/sh", "-c", strings.Replace(Command([]string{word}), "egress-pep allow", "printf '[%s]'", 1)).Output()
		if err != nil || string(printed) != "["+word+"]" {
			t.Errorf("%q became %q, %v", word, printed, err)
		}
	}
}

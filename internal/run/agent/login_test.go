package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/internal/proxy/login"
)

func TestALoginIsKeptInStep(t *testing.T) {
	stored := func(access, refresh string, expires int, more string) string {
		return fmt.Sprintf(`{"login":{"access":%q,"expires":%d,"plan":"pro","refresh":%q}%s}`, access, expires, refresh, more)
	}
	const otherSecret = `,"other":"secret"`
	original := stored("a1", "r1", 1, otherSecret)
	for name, c := range map[string]struct {
		byUser, byAgent      string
		wantUser, wantAgents string
		pinned               string
	}{
		"nothing changes":       {"", "", original, stored("a1", "r1", 1, ""), "r1"},
		"a refresh inside":      {"", stored("a2", "r2", 2, ""), stored("a2", "r2", 2, otherSecret), "", "r2"},
		"with more than tokens": {"", strings.Replace(stored("a2", "r2", 2, `,"hook":"x"`), "pro", "x", 1), stored("a2", "r2", 2, otherSecret), "", "r2"},
		"a stranger's login":    {"", stored("theirs", "theirs", 2, ""), original, "", "r1"},
		"half a stranger's":     {"", stored("a2", "theirs", 2, ""), original, "", "r1"},
		"a token taken out":     {"", stored("a2", "", 2, ""), original, "", "r1"},
		"a logout inside":       {"", "{}", original, stored("a1", "r1", 1, ""), "r1"},
		"a half-written copy":   {"", `{"login":`, original, `{"login":`, "r1"},
		"a refresh outside":     {stored("a3", "r3", 3, otherSecret), stored("a2", "r2", 2, ""), stored("a3", "r3", 3, otherSecret), stored("a3", "r3", 3, ""), "r3"},
	} {
		t.Run(name, func(t *testing.T) {
			h, err := openHome(t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			defer h.Close()
			l := &loginCopy{pins: &login.Pins{}, home: h, userFile: filepath.Join(t.TempDir(), "auth.json"), source: &loginSource{
				seededFile: seededFile{file: "auth.json"}, members: []string{"login"}, tokens: []string{"login.access", "login.refresh"}, dates: []string{"login.expires"},
			}}
			agentsFile := filepath.Join(h.Name(), "auth.json")
			write := func(path, content string) {
				if content == "" {
					return
				}
				if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			write(l.userFile, original)
			if err := l.sync(); err != nil {
				t.Fatal(err)
			}
			// The provider's answer to a refresh pinned these.
			l.pins.Add("a2")
			l.pins.Add("r2")
			write(l.userFile, c.byUser)
			write(agentsFile, c.byAgent)
			_ = l.sync() // the files show what it did
			for path, want := range map[string]string{l.userFile: c.wantUser, agentsFile: c.wantAgents} {
				content, _ := os.ReadFile(path)
				if got := strings.Join(strings.Fields(string(content)), ""); want != "" && got != want {
					t.Errorf("%s holds %s, want %s", path, got, want)
				}
			}
			if !l.pins.Has(c.pinned) || l.pins.Has("theirs") {
				t.Errorf("%s is not pinned, or the stranger's token is", c.pinned)
			}
		})
	}
}

package test

import (
	"os"
	"path/filepath"
	"slices"
)

// useTools puts one folder of what .ci/tools installed first on the user's PATH: "agents",
// "npm" or "conda". A test never drives an agent that the machine's own user installed.
func (w *world) useTools(folder string) {
	w.t.Helper()
	skipUnderRace(w.t)
	tools := os.Getenv("EGRESS_PEP_TEST_TOOLS")
	if tools == "" {
		unavailable(w.t, "EGRESS_PEP_TEST_TOOLS is not set; export EGRESS_PEP_TEST_TOOLS=$(.ci/tools)")
	}
	w.env = slices.Clone(w.env)
	w.env[0] = "PATH=" + filepath.Join(tools, folder, "bin") + ":" + w.env[0][len("PATH="):]
}

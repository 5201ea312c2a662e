package test

import (
	"cmp"
	"fmt"
	"testing"
)

func TestEveryCommandAdmitsTheSameFiles(t *testing.T) {
	w := newWorld(t)
	w.needSandbox()
	_, api := w.administered()
	const grant = "grants: [{url: 'https://docs.test'%s}]"
	for _, c := range []struct {
		file, says string
		// status is that of a command which acts on the file, and httpStatus the API's.
		status, httpStatus int
	}{
		{accepted + fmt.Sprintf(grant, ""), "", 0, 201},
		{"grnats: []", "unknown key", 2, 400},
		{fmt.Sprintf(grant, ", credential: absent"), "no credential", 2, 400},
		{fmt.Sprintf(grant, ""), "accept_trifecta", 1, 422},
	} {
		w.write("m.yaml", c.file)
		w.configure("missions", "[]")
		old := api.create("tools: []", "")
		for line, status := range map[string]int{
			"mission check m.yaml": c.status, "mission create m.yaml": c.status, "mission replace " + old.ID + " m.yaml": c.status,
			"run -m m.yaml -- true": min(c.status, 1) * 125,
		} {
			w.expect(status, words(line), c.says)
		}
		contains(t, w.try("doctor", "-m", "m.yaml").stdout, cmp.Or(c.says, "would be admitted"))
		contains(t, api.expect(c.httpStatus, "POST /v1/missions", c.file, asYAML), c.says)
		if w.configure("missions", "[{file: m.yaml, token_file: token}]"); c.status == 0 {
			w.serve().stop()
		} else {
			w.expect(c.status, words("serve"), c.says)
		}
	}
}

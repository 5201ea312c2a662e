package evidence

import "github.com/egress-pep/egress-pep/internal/base/digest"

// View is the value that policy_view_id digests. The Mission file is the policy,
// so it stands as the compiled artifact.
type View struct {
	MissionID     string   `json:"mission_id"`
	AuthorityHash string   `json:"authority_hash"`
	PolicyVersion string   `json:"policy_version"`
	Compiler      Compiler `json:"compiler"`
	Artifact      Artifact `json:"artifact"`
}

// Compiler is what turns a Mission file into decisions.
type Compiler struct {
	Profile string `json:"profile"`
	Version string `json:"version"`
}

// Artifact names a Mission file by its bytes.
type Artifact struct {
	Digest   string `json:"digest"`
	Encoding string `json:"encoding"`
}

// NewView returns the policy view of a Mission.
func NewView(missionID, authorityHash string, file []byte) View {
	return View{
		MissionID: missionID, AuthorityHash: authorityHash, PolicyVersion: "1",
		Compiler: Compiler{Profile: "egress-pep", Version: "1"},
		Artifact: Artifact{Digest: digest.Of(file), Encoding: "application/yaml"},
	}
}

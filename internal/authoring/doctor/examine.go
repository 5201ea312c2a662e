package doctor

import (
	"cmp"
	"context"
	"os"

	"github.com/egress-pep/egress-pep/internal/proxy/admission"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/internal/run/local"
	"github.com/egress-pep/egress-pep/internal/run/project"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
	"github.com/egress-pep/egress-pep/registry"
)

// Examine makes every check. readMission is nil unless a Mission file is to be checked too.
func Examine(ctx context.Context, setup *local.Setup, readMission func() (permits.Proposal, error)) []Finding {
	return append(examineSetup(ctx, setup, readMission), Sandbox())
}

func examineSetup(ctx context.Context, setup *local.Setup, readMission func() (permits.Proposal, error)) (findings []Finding) {
	loaded, matrix, configErr := setup.Matrix()
	if configErr != nil {
		findings = append(findings, Failure("config", configErr, "correct the file"))
	} else {
		findings = append(findings, Passed("config", "%s", cmp.Or(loaded.Path, "none was named, so the defaults apply")))
	}
	stateDir, err := setup.StateDir()
	if err != nil {
		findings = append(findings, Failure("state", err, "name a directory with --state-dir"))
	} else {
		findings = append(findings, State(ctx, stateDir))
	}
	if configErr != nil || err != nil {
		return append(findings, Finding{Check: "others", Status: Skipped,
			Detail: "the keys, the CA, the Mission and the secrets were not checked", Remedy: "mend the above, and run this again"})
	}
	findings = append(findings, Keys(loaded.KeysDir(stateDir)), CA(loaded, stateDir))
	findings = append(findings, Fleet(ctx, loaded, stateDir)...)
	findings = append(findings, DecisionPoint(ctx, loaded, stateDir)...)
	var spec *mission.Spec
	var grants []*mission.Grant
	if readMission != nil {
		var finding Finding
		if spec, finding = examineMission(readMission, loaded, matrix); spec != nil {
			grants = spec.Grants
		}
		findings = append(findings, finding)
	}
	if workDir, err := os.Getwd(); err == nil {
		findings = append(findings, Origin(project.OriginURLs(ctx, workDir), spec)...)
	}
	return append(findings, Secrets(ctx, loaded, grants)...)
}

func examineMission(read func() (permits.Proposal, error), loaded *config.Config, matrix *registry.Matrix) (*mission.Spec, Finding) {
	const check = "mission"
	var file admission.Checked
	proposal, err := read()
	if err == nil {
		file, err = admission.Policy{Config: loaded}.Check(proposal, matrix)
	}
	switch {
	case err != nil:
		return nil, Failure(check, err, "correct the file")
	case !file.Manifest.Allowed:
		return file.Spec, Finding{Check: check, Status: Failed, Detail: file.FileName + " would be refused", Remedy: file.Advice}
	}
	return file.Spec, Passed(check, "%s loads, and would be admitted", file.FileName)
}

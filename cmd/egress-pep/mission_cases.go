package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/authoring/explain"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

type caseResult struct {
	Name   string              `json:"name"`
	Line   int                 `json:"line"`
	Expect string              `json:"expect"`
	Passed bool                `json:"passed"`
	Got    explain.Explanation `json:"got"`
}

type casesReport struct {
	OK       bool         `json:"ok"`
	Admitted bool         `json:"admitted"`
	File     string       `json:"file"`
	Passed   int          `json:"passed"`
	Failed   int          `json:"failed"`
	Cases    []caseResult `json:"cases"`
}

func (a *app) testCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "test FILE CASES",
		Short: "Check a Mission file against a list of expected decisions",
		Long: `Put each request of CASES to a new Mission made from FILE, as explain does. Nothing is
sent, and no secret or state directory is needed. The exit status is 1 if a case fails
or the Mission would not be admitted, and 2 for a bad file. CASES looks like this:

  version: 1
  cases:
    - {name: reads the docs, url: "https://docs.example.com/a", expect: permit}
    - name: posts to no other group
      url: https://chat.example.com/api/notify
      json: {group: everyone, text: hello}
      expect: parameter_violation`,
		Args: cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			if args[0] == "-" && args[1] == "-" {
				return usagef("standard input holds one file; give the other by its path")
			}
			explainer, file, err := newExplainer(a, args[0])
			if err != nil {
				return err
			}
			content, err := a.readFile(args[1])
			if err != nil {
				return err
			}
			cases, err := parseCases(args[1], content)
			if err != nil {
				return err
			}
			report := casesReport{File: args[1], Admitted: file.Manifest.Allowed}
			if err := report.judge(explainer, cases); err != nil {
				return err
			}
			return failUnless(report.OK, a.print(report, report.words))
		},
	}
}

func (report *casesReport) judge(explainer *explain.Explainer, cases []testCase) error {
	for _, c := range cases {
		got, err := explainer.Explain(c.request, c.history)
		if err != nil {
			return fmt.Errorf("%s:%d: %w", report.File, c.line, err)
		}
		passed := c.expect == got.Decision || c.expect == string(got.Reason)
		if passed {
			report.Passed++
		} else {
			report.Failed++
		}
		report.Cases = append(report.Cases, caseResult{Name: c.name, Line: c.line, Expect: c.expect, Passed: passed, Got: got})
	}
	report.OK = report.Admitted && report.Failed == 0
	return nil
}

func (report casesReport) words(w io.Writer) {
	for _, c := range report.Cases {
		if c.Passed {
			continue
		}
		got := strings.TrimSuffix(c.Got.Decision+" ("+string(c.Got.Reason)+")", " ()")
		fmt.Fprintf(w, "%s:%d: %s: expected %s, got %s: %s\n", safetext.Line(report.File), c.Line, safetext.Short(c.Name), c.Expect, got, safetext.OneLine(c.Got.Detail))
	}
	fmt.Fprintf(w, "%d passed, %d failed\n", report.Passed, report.Failed)
	if !report.Admitted {
		fmt.Fprintln(w, "The Mission itself would be refused, so it would permit nothing.")
	}
}

package agent

import (
	"fmt"
	"strings"
)

// Briefing tells the agent what it may do, so that it does not find out by being refused. files may be "".
func Briefing(terms []Term, files string) string {
	var text strings.Builder
	text.WriteString("# Your network access\n\nYou run behind the gateway egress-pep, which adds the credentials to your requests. " +
		"git, gh and package managers work as usual, within these limits:\n\n")
	for _, term := range terms {
		if !term.IsPackage {
			fmt.Fprintf(&text, "- %s\n", term.Text)
		}
	}
	text.WriteString("\nAnything else is refused, with the reason. Do not retry it or look for a way round. Tell the user if the task needs it.\n")
	if files != "" {
		text.WriteString("\n# Your files\n\n" + files)
	}
	return text.String()
}

// IssuePrompt is the task of an agent that was given an issue and no prompt. branch may be "".
func IssuePrompt(issue uint, branch string) string {
	if branch == "" {
		branch = "that you may push"
	}
	return fmt.Sprintf("Fix issue %d of this repository. Read it with `gh issue view %[1]d --json title,body,comments`. Make the change on the branch %s, "+
		"run the tests, push the branch and open a pull request. Then fix any checks that fail, and answer any review comments.", issue, branch)
}

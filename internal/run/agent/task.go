package agent

import (
	"cmp"
	"fmt"
	"strings"
)

// Briefing tells the agent what it may do, so that it does not find out by being refused. files may be "".
func Briefing(terms []Term, files string) string {
	var text strings.Builder
	text.WriteString("# Your network access\n\nYou run behind the gateway egress-pep, which adds the credentials to your requests. " +
		"git, gh, glab and package managers work as usual, within these limits:\n\n")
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

// IssuePrompt is the task of an agent that was given an issue and no prompt. It goes by the Mission file's entry for the repository.
func IssuePrompt(issue uint, name string, file []byte) (string, error) {
	entries, read, proposal := profileEntries(name, file, "github"), "gh issue view %d --json title,body,comments", "pull request"
	if onGitLab := profileEntries(name, file, "gitlab"); entries == nil && onGitLab != nil {
		entries, read, proposal = onGitLab, "glab issue view %d --comments", "merge request"
	}
	branch := "that you may push"
	if entries != nil {
		if granted := textAt(entries[0], "with", "issue"); granted != "" && granted != fmt.Sprint(issue) {
			return "", fmt.Errorf("--issue is %d, but %s is for issue %s; change one of them", issue, name, granted)
		}
		branch = cmp.Or(textAt(entries[0], "with", "branch"), branch)
	}
	return fmt.Sprintf("Fix issue %d of this repository. Read it with `%s`. Make the change on the branch %s, run the tests, push the branch and open a %s. "+
		"Then fix any checks that fail, and answer any review comments.", issue, fmt.Sprintf(read, issue), branch, proposal), nil
}

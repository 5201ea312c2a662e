// Package doctor finds what would keep the gateway from working on this machine, and
// says how to mend it. It creates no state, reports no secret, and uses the network only
// to reach a fleet's store.
package doctor

import (
	"fmt"
	"strings"
)

// Status is how a check came out.
type Status string

// Only Failed stops the gateway from working.
const (
	OK      Status = "ok"
	Warning Status = "warning"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// Finding is the result of one check.
type Finding struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
}

// Passed is the Finding of a check that found nothing wrong.
func Passed(check, format string, args ...any) Finding {
	return Finding{Check: check, Status: OK, Detail: fmt.Sprintf(format, args...)}
}

// Failure splits an error whose text is "problem; remedy". The remedy that is given
// serves an error which names none.
func Failure(check string, err error, remedy string) Finding {
	problem := err.Error()
	if at := strings.LastIndex(problem, "; "); at >= 0 {
		problem, remedy = problem[:at], problem[at+len("; "):]
	}
	return Finding{Check: check, Status: Failed, Detail: problem, Remedy: remedy}
}

// Package ask puts a question to the person at a terminal on which an agent has run.
package ask

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

const (
	// QuietPeriod is how long a terminal that does not answer a Marker must have been silent.
	QuietPeriod = 700 * time.Millisecond
	maxDrain    = 10 * time.Second
)

// Line prints the question, and returns the line that is typed after it, in lower case. It returns ""
// if it cannot be sure that a person typed it.
func Line(in, out *os.File, question string) string {
	if !drain(in, out) {
		return ""
	}
	fmt.Fprint(out, question)
	// A reply of the terminal's begins with an escape, and so is no answer to any question.
	answer, _ := bufio.NewReaderSize(in, 16).ReadSlice('\n')
	return strings.ToLower(strings.TrimSpace(string(answer)))
}

// IsYes reports an answer that agrees.
func IsYes(answer string) bool { return answer == "y" || answer == "yes" }

// Marker returns a query, and the start of a terminal's reply to it. A terminal answers in order, so no
// reply to an agent's query follows that one, whose number the agent cannot know.
func Marker() (query string, reply []byte) {
	var random [2]byte
	_, _ = rand.Read(random[:]) // it never fails
	number := 10_000 + binary.BigEndian.Uint16(random[:])%20_000
	// This ends any string that the agent left open, resets the colours, and asks about a mode that does not exist.
	return fmt.Sprintf("\x1b\\\x1b[m\x0f\x1b[?%d$p", number), fmt.Appendf(nil, "\x1b[?%d;", number)
}

// drain discards what was typed ahead, and the replies to queries that an agent has printed.
func drain(in, out *os.File) bool {
	fd := int(in.Fd())
	if group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err == nil && group != unix.Getpgrp() {
		return false // reading would stop a job in the background
	}
	mode, err := term.MakeRaw(fd)
	if err != nil {
		return false
	}
	defer func() { _ = term.Restore(fd, mode) }() // it fails only if the terminal is gone
	query, reply := Marker()
	fmt.Fprint(out, query)
	wait := QuietPeriod
	var seen []byte
	for deadline := time.Now().Add(maxDrain); time.Now().Before(deadline); {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(wait.Milliseconds()))
		if err == nil && ready == 0 {
			return true
		} else if err != nil {
			continue // a signal came
		}
		var chunk [4096]byte
		n, err := in.Read(chunk[:])
		if err != nil {
			return false
		}
		if seen = append(seen[max(0, len(seen)-32):], chunk[:n]...); bytes.Contains(seen, reply) && bytes.HasSuffix(seen, []byte("$y")) {
			wait = 20 * time.Millisecond
		}
	}
	return false
}

package wire

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
)

// The grammar is that of gitprotocol-pack(5) and gitprotocol-common(5).
const (
	flushPacket     = "0000"
	maxPacket       = 65520
	maxCommandBytes = 1 << 20
	// sideBandChunk fits the smaller of git's two side bands.
	sideBandChunk = 995
	maxReason     = 900
)

const objectID = `([0-9a-f]{40}|[0-9a-f]{64})`

var (
	shallowLine = lazy.Regexp(`^shallow ` + objectID + `$`)
	commandLine = lazy.Regexp(`^` + objectID + ` ` + objectID + ` ([^\x00-\x20\x7f]{1,1000})$`)
	// plainCapability leaves out whatever changes how a server reads the rest of the body.
	plainCapability = lazy.Regexp(`^(report-status(-v2)?|side-band(-64k)?|quiet|atomic|ofs-delta|delete-refs|` +
		`object-format=sha(1|256)|(agent|session-id)=[!-~]{1,256})$`)
)

type command struct{ ref, action string }

// push is the part of a body that comes before the pack.
type push struct {
	commands     []command
	capabilities []string
	size         int64
}

// receivePack is the git-receive-pack format.
type receivePack struct{}

func (receivePack) Read(r Request) (Reading, error) {
	if r.Query != "" {
		return Reading{}, violation("a push takes no query")
	}
	body := fromStart(r.Body)
	limited := bufio.NewReader(io.LimitReader(body, min(r.MaxBytes, maxCommandBytes)))
	p, err := readPush(r.Header, limited)
	if err != nil {
		return Reading{}, err
	}
	if len(p.commands) == 0 {
		if body.Size() != int64(len(flushPacket)) {
			return Reading{}, violation("the push names no ref")
		}
		return Reading{Probe: true}, nil
	}
	var reading Reading
	for _, c := range p.commands {
		reading.Params = append(reading.Params,
			mission.Param{Name: "ref", Value: text(c.ref)}, mission.Param{Name: "action", Value: text(c.action)})
	}
	if err := p.checkRest(limited, body.Size()); err != nil {
		return Reading{}, err
	}
	return reading, nil
}

// checkRest makes sure that a server finds a pack or nothing after the commands.
func (p push) checkRest(rest io.Reader, bodySize int64) error {
	for _, capability := range p.capabilities {
		if capability == "push-options" {
			return violation("push options are not allowed, so push without -o")
		}
		if !plainCapability().MatchString(capability) {
			return violation("the push asks for a capability that the gateway does not know")
		}
	}
	if bodySize == p.size {
		return nil
	}
	signature, err := readExactly(rest, len("PACK"))
	if err == nil && signature != "PACK" {
		return violation("the push has something other than a pack after its commands")
	}
	return err
}

func readPush(header map[string][]string, body io.Reader) (p push, err error) {
	if len(header["Content-Encoding"]) != 0 {
		return p, violation("a push must not be compressed")
	}
	for {
		packet, err := readPacket(body)
		if err != nil {
			return p, err
		}
		p.size += int64(len(flushPacket) + len(packet))
		if packet == "" {
			return p, nil
		}
		if err := p.add(strings.TrimSuffix(packet, "\n")); err != nil {
			return p, err
		}
	}
}

func (p *push) add(line string) error {
	if len(p.commands) == 0 {
		if shallowLine().MatchString(line) {
			return nil
		}
		// git honours capabilities on any line, so a NUL in a later one must not parse.
		var capabilities string
		line, capabilities, _ = strings.Cut(line, "\x00")
		p.capabilities = strings.FieldsFunc(capabilities, func(r rune) bool { return r == ' ' })
	}
	if line == "push-cert" {
		return violation("signed pushes are not allowed, so push without --signed")
	}
	match := commandLine().FindStringSubmatch(line)
	if match == nil || len(match[1]) != len(match[2]) {
		return violation("the push has a malformed command")
	}
	action := "update"
	switch {
	case strings.Trim(match[2], "0") == "":
		action = "delete"
	case strings.Trim(match[1], "0") == "":
		action = "create"
	}
	p.commands = append(p.commands, command{ref: match[3], action: action})
	return nil
}

// readPacket returns a pkt-line's payload, which is empty for a flush alone.
func readPacket(body io.Reader) (string, error) {
	prefix, err := readExactly(body, len(flushPacket))
	if err != nil || prefix == flushPacket {
		return "", err
	}
	size, err := strconv.ParseUint(prefix, 16, 16)
	if err != nil || int(size) <= len(prefix) || size > maxPacket {
		return "", violation("the push has a malformed pkt-line")
	}
	return readExactly(body, int(size)-len(prefix))
}

func readExactly(body io.Reader, size int) (string, error) {
	buffer := make([]byte, size)
	_, err := io.ReadFull(body, buffer)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return "", violation("the push's commands are cut short, or too long")
	}
	return string(buffer), err
}

// GitRefusal returns the body of a 200 answer that makes git print the message as
// each ref's rejection: git hides the body of a 403. ok is false if the request
// is not a push that asks for a report.
func GitRefusal(header map[string][]string, body *io.SectionReader, message string) (answer []byte, ok bool) {
	p, err := readPush(header, bufio.NewReader(io.LimitReader(fromStart(body), maxCommandBytes)))
	if err != nil || !p.asksFor("report-status", "report-status-v2") {
		return nil, false
	}
	reason := strings.Join(strings.Fields(safetext.Message(message)), " ")
	reason = strings.ToValidUTF8(reason[:min(len(reason), maxReason)], "")
	report := appendPacket(nil, "unpack ok\n")
	for _, c := range p.commands {
		report = appendPacket(report, "ng "+c.ref+" "+cmp.Or(reason, "refused")+"\n")
	}
	report = append(report, flushPacket...)
	if !p.asksFor("side-band", "side-band-64k") {
		return report, true
	}
	for chunk := range slices.Chunk(report, sideBandChunk) {
		answer = appendPacket(answer, "\x01"+string(chunk))
	}
	return append(answer, flushPacket...), true
}

func (p push) asksFor(either, or string) bool {
	return slices.Contains(p.capabilities, either) || slices.Contains(p.capabilities, or)
}

func appendPacket(to []byte, payload string) []byte {
	return fmt.Appendf(to, "%04x%s", len(flushPacket)+len(payload), payload)
}

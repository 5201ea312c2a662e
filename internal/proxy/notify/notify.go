// Package notify tells the operator's webhook or command that an approval waits.
// The message holds no part of the request but its method and origin.
package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/permits"
)

const (
	deliveryWait = 10 * time.Second
	// closeWait gives the last message of a short run time to be delivered.
	closeWait   = 2 * time.Second
	maxInFlight = 64
)

// Target is where messages go. A nil Target sends none.
type Target func(ctx context.Context, approval permits.Approval, message []byte) error

// Webhook returns a Target that POSTs. Its errors leave out the URL, which is
// often the secret.
func Webhook(address string) (Target, error) {
	if parsed, err := url.Parse(address); err != nil || parsed.Host == "" {
		return nil, errors.New("not a URL; write the webhook as https://host/path")
	}
	client := &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return func(ctx context.Context, _ permits.Approval, message []byte) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(message))
		if err != nil {
			return errors.New("the webhook's URL is malformed")
		}
		request.Header.Set("Content-Type", "application/json")
		response, err := client.Do(request)
		if err != nil {
			return fmt.Errorf("the webhook did not answer: %w", errors.Unwrap(err))
		}
		defer response.Body.Close()
		if response.StatusCode >= http.StatusMultipleChoices {
			return fmt.Errorf("the webhook answered %d", response.StatusCode)
		}
		return nil
	}, nil
}

// Command returns a Target that runs a program in dir, with the message on its
// standard input. Nothing is put into its command line.
func Command(argv []string, dir string) Target {
	return func(ctx context.Context, approval permits.Approval, message []byte) error {
		command := exec.CommandContext(ctx, argv[0], argv[1:]...)
		command.Dir, command.Stdin, command.WaitDelay = dir, bytes.NewReader(message), time.Second
		command.Env = append(os.Environ(), "EGRESS_PEP_APPROVAL_ID="+approval.ID, "EGRESS_PEP_MISSION_ID="+approval.MissionID)
		return command.Run()
	}
}

// Notifier delivers in the background. A failed delivery is logged, and leaves
// the approval open.
type Notifier struct {
	logger   *zap.Logger
	ctx      context.Context
	cancel   context.CancelFunc
	slots    chan struct{}
	inFlight sync.WaitGroup
}

// New returns a Notifier, which must be closed.
func New(logger *zap.Logger) *Notifier {
	ctx, cancel := context.WithCancel(context.Background())
	return &Notifier{logger: logger, ctx: ctx, cancel: cancel, slots: make(chan struct{}, maxInFlight)}
}

// Send announces an approval without waiting.
func (n *Notifier) Send(target Target, approval permits.Approval) {
	if target == nil {
		return
	}
	// A notice leaves the machine, so it has nothing that an agent wrote but the host.
	if approval.Path, approval.Bound = "", ""; approval.Ungranted != "" {
		approval.Summary = ""
	}
	select {
	case n.slots <- struct{}{}:
		n.inFlight.Go(func() {
			defer func() { <-n.slots }()
			if err := n.deliver(target, approval); err != nil {
				n.logger.Warn("approvals.notify failed", zap.String("approval", approval.ID), zap.Error(err))
			}
		})
	default:
		n.logger.Warn("approvals.notify is skipped, with too many calls under way", zap.String("approval", approval.ID))
	}
}

func (n *Notifier) deliver(target Target, approval permits.Approval) error {
	ctx, cancel := context.WithTimeout(n.ctx, deliveryWait)
	defer cancel()
	message, err := json.Marshal(struct {
		permits.Approval
		// Text is what chat webhooks display.
		Text string `json:"text"`
	}{approval, fmt.Sprintf("A %s request waits for approval. Review it with: egress-pep approvals show %s", approval.Method, approval.ID)})
	if err != nil {
		return err
	}
	return target(ctx, approval, append(message, '\n'))
}

// Close waits briefly for deliveries under way, then ends them.
func (n *Notifier) Close() {
	defer n.cancel()
	defer time.AfterFunc(closeWait, n.cancel).Stop()
	n.inFlight.Wait()
}

package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/sse"
)

const (
	// maxEventBytes has room for the longest record with every character escaped.
	maxEventBytes = 16 << 20
	silenceWait   = 3 * keepAliveInterval
)

// ReadLog is audit.Read for the server's log. Under Follow it resumes by itself after a
// broken connection, with no record lost or repeated. onFleet is given the log's name first,
// if it is one of several.
func (c *Client) ReadLog(ctx context.Context, q audit.Query, onFleet func(node string), each func(audit.Entry) error) error {
	query := url.Values{}
	if q.MissionID != "" {
		query.Set("mission", q.MissionID)
	}
	var place, node string
	var damage *audit.BrokenError
	err := eachPage(ctx, c, "/v1/audit/records", query, func(page recordPage) (string, error) {
		if place != "" && page.Node != node {
			return "", anotherLog()
		} else if place == "" && page.Node != "" {
			onFleet(page.Node)
		}
		place, node, damage = eventID(page.Head, page.Node), page.Node, cmp.Or(damage, page.Damage)
		for _, record := range page.Records {
			if err := each(record.entry()); err != nil {
				return "", err
			}
		}
		return page.Next, nil
	})
	if err == nil && q.Follow {
		query.Del("limit")
		query.Del("after")
		err = c.retry(ctx, func() (bool, error) { return c.follow(ctx, query, &place, each) })
	}
	if damage != nil && (err == nil || errors.Is(err, context.Canceled)) {
		return damage
	}
	return err
}

// follow reads one connection to its end, and keeps its place in at.
func (c *Client) follow(parent context.Context, query url.Values, at *string, each func(audit.Entry) error) (connected bool, err error) {
	ctx, hangUp := context.WithCancel(parent)
	defer hangUp()
	silence := time.AfterFunc(silenceWait, hangUp)
	defer silence.Stop()
	broke := func(err error) error {
		if parent.Err() != nil {
			return parent.Err()
		}
		if ctx.Err() != nil {
			return unreachableError{fmt.Errorf("%s has been silent for %s", c.base, silenceWait)}
		}
		return err
	}
	response, err := c.send(ctx, apiRequest{method: http.MethodGet, path: "/v1/audit/stream", query: query, header: http.Header{"Last-Event-Id": {*at}}})
	if err != nil {
		return false, broke(err)
	}
	defer response.Body.Close()
	for events := sse.NewReader(response.Body, maxEventBytes); ; silence.Reset(silenceWait) {
		event, err := events.Next()
		if err != nil {
			return true, broke(unreachableError{fmt.Errorf("the stream from %s ended: %w", c.base, err)})
		}
		// The time spent in the callback must not count towards the server's timeout.
		silence.Stop()
		if err := deliverEvent(event, at, each); err != nil {
			return true, err
		}
	}
}

func deliverEvent(event sse.Event, at *string, each func(audit.Entry) error) error {
	name := event.Field("event")
	if name == "problem" {
		var problem Problem
		return cmp.Or(json.Unmarshal(event.Data, &problem), error(&problem))
	}
	*at = cmp.Or(event.Field("id"), *at)
	if name != "" || len(bytes.TrimSpace(event.Data)) == 0 {
		return nil
	}
	var record recordView
	if err := json.Unmarshal(event.Data, &record); err != nil {
		return fmt.Errorf("the stream has an event that is not a record: %w", err)
	}
	return each(record.entry())
}

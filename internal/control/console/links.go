package console

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/egress-pep/egress-pep/internal/control/admin"
)

const (
	// LinkLifetime is how long a link may wait to be opened.
	LinkLifetime    = 5 * time.Minute
	sessionLifetime = 12 * time.Hour
)

// digest stands for a secret, so that the time of a lookup reveals nothing about it.
type digest = [sha256.Size]byte

// Links signs a person in by a link that works once. Its sessions end with the process.
type Links struct {
	caller admin.Caller

	// mu guards the rest. Only the newest link works.
	mu          sync.Mutex
	link        digest
	linkExpires time.Time
	sessions    map[digest]time.Time
}

// NewLinks returns Links whose sessions act as caller.
func NewLinks(caller admin.Caller) *Links {
	return &Links{caller: caller, sessions: map[digest]time.Time{}}
}

// Next returns the path of a new link. Its secret is in the fragment, which a browser
// sends to no server and a link preview does not use up.
func (l *Links) Next() string {
	secret := rand.Text()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.link, l.linkExpires = sha256.Sum256([]byte(secret)), wallClock().Add(LinkLifetime)
	return Path + "#link=" + secret
}

// wallClock drops the monotonic reading, which stands still while a laptop sleeps.
func wallClock() time.Time { return time.Now().Round(0) }

func presented(r *http.Request) digest {
	return sha256.Sum256([]byte(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")))
}

func (l *Links) redeem(w http.ResponseWriter, r *http.Request) {
	token := l.openSession(presented(r))
	if token == "" {
		admin.WriteProblem(w, admin.Unauthenticated("this link has been used, has expired, or is not the newest"))
		return
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"token":%q}`, token)
}

func (l *Links) end(w http.ResponseWriter, r *http.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.sessions, presented(r))
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprint(w, "{}")
}

func (l *Links) openSession(link digest) (token string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if link != l.link || !wallClock().Before(l.linkExpires) {
		return ""
	}
	token = rand.Text()
	l.linkExpires, l.sessions[sha256.Sum256([]byte(token))] = time.Time{}, wallClock().Add(sessionLifetime)
	return token
}

// Authenticate is the admin.Authenticator of these sessions.
func (l *Links) Authenticate(r *http.Request) (admin.Caller, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	caller := l.caller
	if caller.ExpiresAt = l.sessions[presented(r)]; !wallClock().Before(caller.ExpiresAt) {
		return admin.Caller{}, admin.Unauthenticated("this session has ended")
	}
	return caller, nil
}

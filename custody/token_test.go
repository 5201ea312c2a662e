package custody

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestTokensAreRenewedAheadAndOnlyOnDemand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mints atomic.Int64
		var down atomic.Bool
		cache := &tokenCache{entry: &entry{vault: NewVault(VaultOptions{}), known: &knownSecrets{}}, mint: func(context.Context) (*token, error) {
			asked, number := time.Now(), mints.Add(1)
			if time.Sleep(time.Second); down.Load() {
				return nil, errors.New("down")
			}
			return newToken(fmt.Sprint("token-", number), asked, asked.Add(time.Hour))
		}}
		// ask has twenty requests ask at once.
		ask := func(after time.Duration, want string, wantMints int64) {
			t.Helper()
			time.Sleep(after)
			answers := make(chan string)
			for range 20 {
				go func() {
					got, err := cache.get(t.Context(), func() error { return nil })
					if err != nil {
						got = &token{value: err.Error()}
					}
					answers <- got.value
				}()
			}
			for range 20 {
				if got := <-answers; got != want {
					t.Fatalf("after %s: got %s, want %s", after, got, want)
				}
			}
			if cache.vault.Close(); mints.Load() != wantMints {
				t.Fatalf("after %s: %d mints, want %d", after, mints.Load(), wantMints)
			}
		}
		ask(0, "token-1", 1)
		ask(50*time.Minute, "token-1", 1)
		ask(6*time.Minute, "token-1", 2)
		ask(0, "token-2", 2)
		ask(24*time.Hour, "token-3", 3)

		down.Store(true)
		ask(56*time.Minute, "token-3", 4)
		ask(4*time.Minute, "down", 5)
		ask(0, "down", 5)
		down.Store(false)
		ask(retryPause, "token-6", 6)
	})
}

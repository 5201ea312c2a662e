package limit

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestParsersAreServedInOrderOfArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		share := tableWith(Limits{ParseMemoryBytes: 100, TotalParseMemoryBytes: 200}).Of("a")
		served := make(chan int, 64)
		for i := range cap(served) {
			go func() {
				// Each small one would fit beside the first, ahead of its turn.
				held, err := share.TakeParseMemory(t.Context(), []int64{10, 100}[i%2], 0)
				if err != nil {
					t.Error(err)
				}
				served <- i
				time.Sleep(time.Second)
				share.GiveParseMemory(held)
			}()
			synctest.Wait()
		}
		ctx, leave := context.WithCancel(t.Context())
		go leave()
		if held, err := share.TakeParseMemory(ctx, 10, 0); held != 0 || !errors.Is(err, context.Canceled) {
			t.Errorf("one that left holds %d: %v", held, err)
		}
		for want := range cap(served) {
			if got := <-served; got != want {
				t.Errorf("%d was served in the place of %d", got, want)
			}
		}
		time.Sleep(2 * time.Second)
	})
}

func TestParsersWaitForNeitherAPersonNorAClient(t *testing.T) {
	share := tableWith(Limits{ParseMemoryBytes: 100, TotalParseMemoryBytes: 100}).Of("a")
	give, first := share.TakeHeldMemory(100)
	_, second := share.TakeHeldMemory(1)
	_, responseErr := share.TakeResponseMemory(t.Context(), 100, 0)
	_, parseErr := share.TakeParseMemory(t.Context(), 100, 0)
	give()
	if _, third := share.TakeHeldMemory(100); !first || second || !third || responseErr != nil || parseErr != nil {
		t.Errorf("held: %v, %v, %v; then %v and %v", first, second, third, responseErr, parseErr)
	}
}
